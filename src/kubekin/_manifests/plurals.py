"""How a kind is served, as far as that can be told without a cluster."""

import importlib
import importlib.util
from typing import NamedTuple

from kubekin._model.kinds import Kind, Model, Resource, info_of, plural_of


class Served(NamedTuple):
    plural: str
    namespaced: bool


def guess(model: Model) -> tuple[Served, bool]:
    """The plural and scope, and whether a model vouches for them."""
    kind = model if isinstance(model, Kind) else info_of(model).kind
    # A projection of a built-in kind need not say its scope: on a cluster, discovery does.
    known = _shipped(kind) or (None if isinstance(model, Kind) else model)
    if known is None:
        return Served(plural_of(kind.kind), True), False
    info = info_of(known)
    return Served(info.plural, info.namespaced), True


def is_cluster_scoped(group: str, plural: str) -> bool:
    """False too for a resource that is not built in."""
    infos = map(info_of, _shipped_in(group, "v1"))
    return any(info.plural == plural and not info.namespaced for info in infos)


def _shipped(kind: Kind) -> type[Resource] | None:
    for version in (kind.api_version.rpartition("/")[2], "v1"):
        for model in _shipped_in(kind.group, version):
            if info_of(model).kind.kind == kind.kind:
                return model
    return None


def _shipped_in(group: str, version: str) -> list[type[Resource]]:
    name = f"kubekin.models.{group.partition('.')[0] or 'core'}_{version}"
    if importlib.util.find_spec(name) is None:
        return []
    members = vars(importlib.import_module(name)).values()
    return [m for m in members if hasattr(m, "__kubekin__") and info_of(m).kind.group == group]
