"""A blocking admin client for tests and demos.

It shares no code with the operator's client, so that each is a check on the other.
"""

import builtins
import secrets
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, overload
from urllib.parse import quote, urlencode

import msgspec

from kubekin._controlplane import crds as definitions
from kubekin._controlplane import waiting
from kubekin._controlplane.accounts import Account
from kubekin._controlplane.audit import AuditLog
from kubekin._controlplane.connection import Connection
from kubekin._controlplane.mistakes import MissingError, refuse_wrapped_status
from kubekin._controlplane.plane import ControlPlane
from kubekin._controlplane.records import Event, Write
from kubekin._errors import ApiError, KindNotServedError, KubekinError
from kubekin._model.kinds import Json, Kind, Model, R, Resource, kind_of
from kubekin._model.selectors import Labels, selector_of
from kubekin._model.wire import from_wire, to_wire

T = TypeVar("T")
Object = TypeVar("Object", bound=Resource | Json)

APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"

_BUSY_PATIENCE = 20.0


class Cluster:
    """The admin's view of a running `ControlPlane`. Safe to share between threads.

    A kind is a model class, which gives models, or a `Kind`, which gives whole dicts as the
    server sent them. `manager` is the field manager of a write. A refusal raises `ApiError`.
    """

    namespace: str
    """The default for every call."""
    kubeconfig: Path
    """The admin's, for an operator or for kubectl."""

    def __init__(self, plane: ControlPlane, *, namespace: str = "default") -> None:
        if not isinstance(plane, ControlPlane):
            raise KubekinError(f"a Cluster needs a ControlPlane, not a {type(plane).__name__}")
        plane._require_running()
        self.namespace = namespace
        self.kubeconfig = plane.kubeconfig
        self._plane = plane
        self._connection = Connection(plane._access)
        weakref.finalize(self, self._connection.close)
        self._audit = AuditLog(plane._files.logs / "audit.log") if plane._audit else None
        self._served: dict[Kind, tuple[str, bool]] = {}
        self._namespaces: builtins.list[str] = []

    def apply(self, obj: Object, *, manager: str = "test", force: bool = True) -> Object:
        """Server-side apply a model or dict, and return what the server made of it."""
        kind, body = _manifest(obj)
        return self._like(obj, self._apply(kind, body, "", manager, force))

    def apply_status(self, obj: Object, *, manager: str = "test", force: bool = True) -> Object:
        """Server-side apply the object's status."""
        kind, body = _manifest(obj)
        body["metadata"].pop("managedFields", None)
        return self._like(obj, self._apply(kind, body, "/status", manager, force))

    def create(self, obj: Object, *, manager: str = "test") -> Object:
        """POST a model or dict."""
        kind, body = _manifest(obj)
        path = self._collection(kind, body["metadata"].get("namespace"))
        return self._like(obj, self.request("POST", path, body, params={"fieldManager": manager}))

    @overload
    def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None: ...
    @overload
    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Json | None: ...
    def get(self, kind: Model, name: str, *, namespace: str | None = None) -> Any:
        """The object, or `None`."""
        try:
            return _read(kind, self.request("GET", self._path(kind, namespace, name)))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    @overload
    def require(self, kind: type[R], name: str, *, namespace: str | None = None) -> R: ...
    @overload
    def require(self, kind: Kind, name: str, *, namespace: str | None = None) -> Json: ...
    def require(self, kind: Model, name: str, *, namespace: str | None = None) -> Any:
        """The object. A miss raises a `LookupError`, which `wait` takes for "not yet"."""
        __tracebackhide__ = True
        if (found := self.get(kind, name, namespace=namespace)) is not None:
            return found
        known = kind_of(kind)
        _, namespaced = self._discover(known)
        raise MissingError(known.kind, (namespace or self.namespace) if namespaced else "", name)

    @overload
    def list(
        self, kind: type[R], *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[R]: ...
    @overload
    def list(
        self, kind: Kind, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Json]: ...
    def list(
        self, kind: Model, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Any]:
        """The objects in the default namespace, in another, or in all with `"*"`.

        `labels` is a dict, a selector string or a `LabelSelector`.
        """
        params = {"labelSelector": str(selector_of(labels))} if labels else {}
        items = self.request("GET", self._collection(kind, namespace), params=params)["items"]
        # The items of a built-in kind's list do not say what they are.
        named = {"apiVersion": kind_of(kind).api_version, "kind": kind_of(kind).kind}
        return [_read(kind, named | item) for item in items or ()]

    @overload
    def patch(
        self,
        kind: type[R],
        name: str,
        patch: Json,
        *,
        namespace: str | None = None,
        manager: str = "test",
    ) -> R: ...
    @overload
    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Json,
        *,
        namespace: str | None = None,
        manager: str = "test",
    ) -> Json: ...
    def patch(
        self,
        kind: Model,
        name: str,
        patch: Json,
        *,
        namespace: str | None = None,
        manager: str = "test",
    ) -> Any:
        """Merge-patch an object. `None` removes a field. A status takes `patch_status`."""
        path = self._path(kind, namespace, name)
        if isinstance(patch, Mapping) and "status" in patch and self._has_status(kind_of(kind)):
            raise KubekinError(
                f'the server ignores "status" in a patch of a {kind_of(kind).kind}: '
                "give what goes under it to patch_status(kind, name, {...})"
            )
        return _read(kind, self.request("PATCH", path, patch, params={"fieldManager": manager}))

    @overload
    def patch_status(
        self,
        kind: type[R],
        name: str,
        patch: Json,
        *,
        namespace: str | None = None,
        manager: str = "test",
    ) -> R: ...
    @overload
    def patch_status(
        self,
        kind: Kind,
        name: str,
        patch: Json,
        *,
        namespace: str | None = None,
        manager: str = "test",
    ) -> Json: ...
    def patch_status(
        self,
        kind: Model,
        name: str,
        patch: Json,
        *,
        namespace: str | None = None,
        manager: str = "test",
    ) -> Any:
        """Merge-patch an object's status. `patch` is what goes under `status`."""
        path = self._path(kind, namespace, name) + "/status"
        body = {"status": _plain(patch)}
        refuse_wrapped_status(body["status"])
        return _read(kind, self.request("PATCH", path, body, params={"fieldManager": manager}))

    def delete(
        self,
        kind: Model,
        name: str,
        *,
        namespace: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> None:
        """Ask for deletion, without waiting for finalizers. An absent object is fine."""
        path = self._path(kind, namespace, name)
        try:
            self.request("DELETE", path, {"propagationPolicy": propagation})
        except ApiError as error:
            if error.status != 404:
                raise

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Any request. Returns the answer as JSON, or else as text, and retries a 429.

        A body is sent as JSON (for `PATCH`, as a merge patch) unless it is `bytes`. A
        `Content-Type` among the headers replaces that type.
        """
        if params:
            path += ("&" if "?" in path else "?") + urlencode(params)
        sent = {}
        if body is not None:
            sent["Content-Type"] = MERGE if method == "PATCH" else "application/json"
            body = body if isinstance(body, bytes) else msgspec.json.encode(_plain(body))
        deadline = time.monotonic() + _BUSY_PATIENCE
        while True:
            response = self._connection.send(method, path, body, sent | dict(headers or {}))
            if response.status != 429 or time.monotonic() > deadline:
                response.raise_for_status()
                return response.value()
            time.sleep(0.1)

    def install_crds(self, *crds: Json) -> None:
        """Apply CRDs, and return once discovery and `/openapi/v3` serve them."""
        for crd in crds:
            if not isinstance(crd, Mapping) or crd.get("kind") != definitions.CRD.kind:
                raise KubekinError(
                    "each argument must be a CustomResourceDefinition as a dict, "
                    "as in install_crds(*crds_of(operator))"
                )
        new = definitions.install(self, crds)
        self._served = {}
        if new:
            self._plane._rediscover()

    def new_namespace(self, *, prefix: str = "test") -> str:
        """Create a namespace with a fresh name, and return the name."""
        return self._make_namespace(f"{prefix}-{secrets.token_hex(4)}")

    def wait(self, check: Callable[[], T | None], *, timeout: float = 30) -> T:
        """Poll until `check()` is truthy, and return its value. Raises `TimeoutError`.

        `AttributeError`, `LookupError`, `TypeError` and `AssertionError` count as "not yet", so
        that `lambda: cluster.require(Deployment, "a").status.ready_replicas` needs no guards.
        """
        __tracebackhide__ = True
        return waiting.wait(check, timeout=timeout)

    def events(
        self, name: str | None = None, *, namespace: str | None = None
    ) -> builtins.list[Event]:
        """The Events in a namespace, the latest last: all, or those about objects of that name."""
        stored = self.list(Kind("v1", "Event"), namespace=namespace)
        stored.sort(key=lambda each: int(each["metadata"]["resourceVersion"]))
        return [event for event in map(_event, stored) if name in (None, event.name)]

    def new_account(self, rules: Sequence[Json]) -> Account:
        """Create a ServiceAccount that may do only what these RBAC rules allow, cluster-wide."""
        account = Account(self, self._plane._access, self._plane._files.credentials)
        account.grant(rules)
        return account

    def writes(self) -> builtins.list[Write]:
        """What kubekin operators asked to change since this was made, by the server's audit log.

        Refused writes are included; dry runs, and the test's own writes, are not.
        """
        if self._audit is None:
            raise KubekinError("writes() needs the audit log: use ControlPlane(audit=True)")
        entries = self._audit.entries()
        return [each.as_write() for each in entries if each.user_agent.startswith("kubekin/")]

    def _make_namespace(self, name: str) -> str:
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        self._namespaces.append(name)
        return name

    def _apply(self, kind: Kind, body: Json, subresource: str, manager: str, force: bool) -> Any:
        metadata = body["metadata"]
        path = self._path(kind, metadata.get("namespace"), metadata.get("name", "")) + subresource
        params = {"fieldManager": manager, "force": str(force).lower()}
        return self.request("PATCH", path, body, params=params, headers={"Content-Type": APPLY})

    @staticmethod
    def _like(obj: Object, answer: Json) -> Object:
        result: Object = _read(type(obj), answer) if isinstance(obj, Resource) else answer  # type: ignore[assignment]
        return result

    def _path(self, model: Model, namespace: str | None, name: str) -> str:
        # Deleting a path without its last part would delete the whole collection.
        if not isinstance(name, str) or name in ("", ".", "..") or "/" in name:
            raise KubekinError(f"{name!r} is not the name of a {kind_of(model).kind}")
        if namespace == "*":
            raise KubekinError('only list() and events() take the namespace "*"')
        return f"{self._collection(model, namespace)}/{quote(name)}"

    def _collection(self, model: Model, namespace: str | None) -> str:
        kind = kind_of(model)
        path = _api_path(kind)
        plural, namespaced = self._discover(kind)
        if namespaced and namespace != "*":
            path += f"/namespaces/{quote(namespace or self.namespace, safe='')}"
        return f"{path}/{plural}"

    def _has_status(self, kind: Kind) -> bool:
        # Asked each time, since a CRD can gain or lose the subresource.
        resources = self.request("GET", _api_path(kind))["resources"]
        return any(r["kind"] == kind.kind and r["name"].endswith("/status") for r in resources)

    def _discover(self, kind: Kind) -> tuple[str, bool]:
        """Its plural, and whether it is namespaced."""
        if served := self._served.get(kind):
            return served
        try:
            resources = self.request("GET", _api_path(kind))["resources"]
        except ApiError as error:
            if error.status != 404:
                raise
            resources = []
        for each in resources:
            if each["kind"] == kind.kind and "/" not in each["name"]:
                served = self._served[kind] = (each["name"], each["namespaced"])
                return served
        raise KindNotServedError(f"the server has no {kind}: install its CRD first")


def _api_path(kind: Kind) -> str:
    return f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.api_version}"


def _read(kind: Model, value: Json) -> Any:
    return value if isinstance(kind, Kind) else from_wire(msgspec.json.encode(value), kind)


def _event(stored: Json) -> Event:
    about = stored["involvedObject"]
    return Event(
        reason=stored.get("reason", ""),
        message=stored.get("message", ""),
        warning=stored.get("type") == "Warning",
        kind=about.get("kind", ""),
        namespace=about.get("namespace", ""),
        name=about.get("name", ""),
        count=stored.get("count", 1),
    )


def _manifest(obj: Resource | Json) -> tuple[Kind, Json]:
    body: Json = _plain(obj)
    if not (isinstance(body, dict) and body.get("apiVersion") and body.get("kind")):
        raise KubekinError("an object must be a model, or a dict with apiVersion and kind")
    body["metadata"] = body.get("metadata") or {}
    return Kind(body["apiVersion"], body["kind"]), body


def _plain(value: Any) -> Any:
    """A copy with models in their wire form. A dict keeps its `None`s, which patches need."""
    if isinstance(value, Resource):
        kind = kind_of(type(value))
        return {"apiVersion": kind.api_version, "kind": kind.kind} | to_wire(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return to_wire(value)
