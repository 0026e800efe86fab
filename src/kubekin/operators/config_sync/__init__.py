"""Every replica caches the kinds that a Config lists, and reports for itself how that went."""

from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Meta, field

from kubekin import (
    Kind,
    KubekinError,
    Lifespan,
    LoadContext,
    Operator,
    ReplicaStatus,
    Resource,
    Struct,
    resource,
)
from kubekin.operators.config_sync._synced import Synced

__all__ = ["Config", "ConfigSpec", "ConfigStatus", "Sync", "SyncEntry", "operator"]

_NAME = "config"
_ERROR_TYPES = {"NotServed": "UnknownKind", "Forbidden": "Forbidden"}


class SyncEntry(Struct):
    """A kind to cache. No group means the core group."""

    group: str | None = None
    version: Annotated[str, Meta(min_length=1)]
    kind: Annotated[str, Meta(min_length=1)]


class Sync(Struct):
    """The kinds to cache."""

    sync_only: list[SyncEntry] | None = None


class ConfigSpec(Struct):
    """What every replica should do."""

    sync: Sync = field(default_factory=Sync)


class ConfigStatus(Struct):
    """What each replica reports."""

    by_pod: list[ReplicaStatus] | None = None


@resource("examples.kubekin.dev/v1", define=True)
class Config(Resource):
    """The kinds that every replica caches. Only `config` in the operator's namespace counts."""

    spec: ConfigSpec = field(default_factory=ConfigSpec)
    status: ConfigStatus = field(default_factory=ConfigStatus)


operator = Operator("config-sync")


@operator.lifespan
async def export(app: Lifespan) -> AsyncIterator[None]:
    synced = Synced()
    app.provide(synced)
    labels = ["group", "version", "kind", "status"]
    app.gauge("kubekin_sync", "Objects cached, or not stored", synced.objects, labels=labels)
    app.gauge("kubekin_watch_manager_intended_watch_gvk", "Kinds requested", synced.intended)
    app.gauge("kubekin_watch_manager_watched_gvk", "Kinds watched", synced.watched)
    yield


@operator.load(Config, operation="sync", dynamic=True)
async def sync(config: Config, ctx: LoadContext) -> None:
    if (config.metadata.namespace, config.metadata.name) != (ctx.replica_namespace, _NAME):
        ctx.log.info("ignored: only %s/%s counts", ctx.replica_namespace, _NAME)
        ctx.ignore()
        return
    names = {(e.group or "", e.version, e.kind) for e in config.spec.sync.sync_only or ()}
    kinds = {}
    for name in names:
        group, version, kind = name
        try:
            kinds[Kind(f"{group}/{version}" if group else version, kind)] = name
        except KubekinError as error:
            ctx.fail(f"{_described(*name)}: {error}", type="UnknownKind")
    mirrors = ctx.mirror(kinds)
    ctx.resource(Synced).replace(len(names), {kinds[k]: mirror for k, mirror in mirrors.items()})
    for watched, mirror in mirrors.items():
        if (problem := mirror.problem) is not None:
            message = f"{_described(*kinds[watched])}: {problem.message}"
            ctx.fail(message, type=_ERROR_TYPES.get(problem.reason, "WatchFailed"))


@sync.unload
async def drop(config: Config, app: Lifespan) -> None:
    app.resource(Synced).replace(0, {})


def _described(group: str, version: str, kind: str) -> str:
    return f"group {group!r}, version {version!r}, kind {kind!r}"
