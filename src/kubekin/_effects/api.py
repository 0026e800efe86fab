"""The client that effects and lifespans are given."""

import builtins
from typing import TYPE_CHECKING, Any, TypeVar, overload

import msgspec

from kubekin._cache.entry import SECRET
from kubekin._engine.declaring import identity_of, model_of
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import ApiResource, Json, Kind, Model, R, Resource, kind_of
from kubekin._model.selectors import Labels, refuse_wildcard, require_valid, selector_of
from kubekin._model.wire import from_wire, to_wire

if TYPE_CHECKING:
    from kubekin._client.client import Client as Connection

_Object = TypeVar("_Object", bound=Resource | Json)
_MOST_SECRETS = 10_000  # a daemon's run never ends


class Client:
    """Direct, untracked calls to the API server.

    A refusal raises `ApiError`, no answer `UnreachableError`, and a kind that the server lacks
    `KindNotServedError`.

    What it creates is not a child: it bears no marks and is never pruned. The namespace
    defaults to the subject's.
    """

    def __init__(
        self,
        connection: "Connection",
        manager: str,
        namespace: str = "",
        secrets: builtins.list[Any] | None = None,
    ) -> None:
        self._secrets = secrets  # told of each Secret that passes, so that its values are masked
        self._connection = connection
        self._manager = manager
        self._namespace = namespace

    @overload
    async def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None: ...
    @overload
    async def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Json | None: ...
    async def get(self, kind: Model, name: str, *, namespace: str | None = None) -> Any:
        """The object, or None."""
        raw = await self._connection.get(*await self._place(kind, namespace), name)
        return None if raw is None else self._decoded(raw, kind)

    @overload
    async def list(
        self, kind: type[R], *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[R]: ...
    @overload
    async def list(
        self, kind: Kind, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Json]: ...
    async def list(
        self, kind: Model, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Any]:
        """The objects in one namespace, or in all if none is given."""
        refuse_wildcard(namespace)
        pages = self._connection.pages(
            await self._connection.resolve(kind_of(kind)),
            namespace=namespace or "",
            labels=str(require_valid(selector_of(labels))),
        )
        return [self._decoded(bytes(item), kind) async for items, _ in pages for item in items]

    async def create(self, obj: _Object) -> _Object:
        """Create an object; it fails if the name is taken."""
        model, body = _body(self._noted(obj))
        resource, namespace = await self._place(model, body["metadata"].get("namespace"))
        raw = await self._connection.create(resource, namespace, body, manager=self._manager)
        created: _Object = self._decoded(raw, model)
        return created

    async def apply(self, obj: _Object, *, force: bool = False) -> _Object:
        """Create or update an object by server-side apply."""
        model, body = _body(self._noted(obj))
        metadata = body["metadata"]
        place = await self._place(model, metadata.get("namespace"))
        raw = await self._connection.apply(
            *place, metadata.get("name", ""), body, manager=self._manager, force=force
        )
        applied: _Object = self._decoded(raw, model)
        return applied

    async def patch(self, obj: _Object, patch: Json) -> _Object:
        """Merge-patch an object that was read; in `patch`, None removes a field."""
        ref, model = identity_of(obj, "patch")[0], model_of(obj)
        # The UID cannot change, so this fails on a newcomer with the same name.
        body = {**patch, "metadata": {**patch.get("metadata", {}), "uid": ref.uid}}
        place = await self._place(model, ref.namespace)
        raw = await self._connection.merge_patch(*place, ref.name, body, manager=self._manager)
        patched: _Object = self._decoded(raw, model)
        return patched

    async def delete(self, obj: Resource | Json) -> None:
        """Delete an object that was read, and never a newcomer with its name. Gone is fine."""
        ref = identity_of(obj, "delete")[0]
        place = await self._place(ref.kind, ref.namespace)
        try:
            await self._connection.delete(*place, ref.name, uid=ref.uid, resource_version=None)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def request(self, method: str, path: str, *, body: Any = None) -> bytes:
        """Any other call, such as to a subresource. A body is sent as JSON."""
        data = None if body is None else msgspec.json.encode(body)
        merge = method.upper() == "PATCH"
        content_type = "application/merge-patch+json" if merge else "application/json"
        return await self._connection.request(method, path, body=data, content_type=content_type)

    def _decoded(self, raw: bytes, model: Model) -> Any:
        if not isinstance(model, Kind):
            return self._noted(from_wire(raw, model))
        identity = {"apiVersion": model.api_version, "kind": model.kind}
        return self._noted(msgspec.json.decode(raw) | identity)

    def _noted(self, obj: Any) -> Any:
        if self._secrets is not None and kind_of(model_of(obj)) == SECRET:
            self._secrets.append(obj)
            del self._secrets[:-_MOST_SECRETS]
        return obj

    async def _place(self, model: Model, namespace: str | None) -> tuple[ApiResource, str]:
        resource = await self._connection.resolve(kind_of(model))
        namespace = (namespace or self._namespace) if resource.namespaced else ""
        if resource.namespaced and not namespace:
            raise KubekinError(f"a {resource.kind} needs a namespace here: give one")
        return resource, namespace


def _body(obj: Any) -> tuple[Model, Json]:
    model = model_of(obj)
    kind = kind_of(model)
    return model, {
        "metadata": {},
        **to_wire(obj),
        "apiVersion": kind.api_version,
        "kind": kind.kind,
    }
