"""An end that reads a real cluster and changes nothing in it.

Each write is a server-side dry run, whose answer is then treated as stored. The server knows
nothing of earlier dry runs, so a write that builds on one is worked out here instead.
"""

import asyncio
import contextlib
import uuid
from collections.abc import Iterator
from itertools import count
from typing import Self
from urllib.parse import parse_qs, urlsplit

import msgspec

from kubekin._cache.entry import Key, identify
from kubekin._cache.source import Source
from kubekin._client.client import Client
from kubekin._client.discovery import Discovery
from kubekin._client.settings import ClusterConfig
from kubekin._client.transport import Transport
from kubekin._engine.output import Address
from kubekin._engine.status.values import merge_patch
from kubekin._engine.target import Request
from kubekin._errors import ApiError
from kubekin._inspection import ownership
from kubekin._inspection.catalogue import ANYTHING
from kubekin._inspection.objects import NAMESPACE
from kubekin._model.kinds import ApiResource, Json, Kind
from kubekin._model.schema import Schema

_FIRST_VERSION = 2**63  # later than any that a server gives


class WouldChangeError(RuntimeError):
    """A fault of kubekin's own: not a `KubekinError`, which the engine would take for a refusal."""


class _HarmlessTransport(Transport):
    """The one place that keeps `plan` and `graph` from changing anything.

    Its other methods can only GET.
    """

    async def send(
        self,
        method: str,
        target: str,
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        # A DELETE takes its options from its body, and would ignore this parameter.
        dry = parse_qs(urlsplit(target).query).get("dryRun") == ["All"]
        if method != "GET" and not (dry and method in ("PATCH", "POST")):
            raise WouldChangeError(f"refused to send {method} {target}, which is not a dry run")
        return await super().send(method, target, body, content_type)


class _HarmlessClient(Client):
    async def __aenter__(self) -> Self:
        self.transport = _HarmlessTransport(
            self.config, timeout=self._timeout, before_write=self.before_write
        )
        self._discovery = Discovery(self.transport)
        return self


@contextlib.contextmanager
def connect(config: ClusterConfig) -> Iterator["DryRun"]:
    client = _HarmlessClient(config)
    with asyncio.Runner() as runner:
        runner.run(client.__aenter__())
        try:
            runner.run(client.check())
            yield DryRun(client, runner)
        finally:
            runner.run(client.__aexit__())


class DryRun:
    def __init__(self, client: Client, runner: asyncio.Runner) -> None:
        self.client = client
        self.wait = runner.run
        self.unchecked: set[Address] = set()  # planned, but never shown to the server
        self._planned: dict[Address, Json | None] = {}  # None once deleted
        self._unreal: set[Address] = set()  # what the plan holds there is not on the server
        self._schemas: dict[Kind, Schema] = {}
        self._versions = count(_FIRST_VERSION)

    def describe(self, kind: Kind, *, with_schema: bool) -> tuple[ApiResource, Schema | None]:
        resource = self.wait(self.client.resolve(kind))
        document = self.wait(self.client.openapi(kind.api_version)) if with_schema else None
        if document is not None and (schema := Schema.of_kind(document, kind)) is not None:
            self._schemas[kind] = schema
        return resource, self._schemas.get(kind)

    def fill(self, source: Source) -> None:
        self.wait(self._list(source))

    def perform(self, request: Request) -> bytes | None:
        address = Kind(request.resource.api_version, request.resource.kind), request.key
        place = (request.resource, *request.key)
        if request.verb == "get" and address not in self._planned:
            return self.wait(self.client.get(*place))
        if request.verb == "rehearse":
            return self.wait(
                self.client.create(*place[:2], request.body, manager=request.manager, dry_run=True)
            )
        if request.verb == "delete":
            self._planned[address] = None
            self._unreal.add(address)
            return b'{"metadata": {}}'
        if request.writes:
            written = (self._status if request.subresource else self._child)(request, address)
            written["metadata"]["resourceVersion"] = str(next(self._versions))
            self._planned[address] = written
        planned = self._planned[address]
        return None if planned is None else msgspec.json.encode(planned)

    async def _list(self, source: Source) -> None:
        source.list_started()
        version = ""
        async for items, version in self.client.pages(  # noqa: B007
            source.resource,
            namespace=source.namespace,
            labels=str(source.labels),
            fields=source.fields,
        ):
            for item in items:
                source.list_item(item)
        source.list_finished(version)
        for (kind, key), planned in self._planned.items():  # if a dynamic watch begins late
            if kind == source.kind and planned is not None:
                raw = msgspec.json.encode(planned)
                source.observe(raw, identify(raw))
            elif kind == source.kind and key in source.entries:
                source.vanish(key, source.entries[key].meta.uid)

    def _child(self, request: Request, address: Address) -> Json:
        earlier = self._planned.get(address)
        body = request.body | {"metadata": dict(request.body["metadata"])}
        creates = "uid" not in body["metadata"]
        if creates and earlier is not None:
            raise ApiError(409, "it is already in this plan", reason="Conflict")
        replaces = creates and address in self._planned
        in_new_namespace = self._is_new(NAMESPACE, ("", request.key[0]))
        if replaces or in_new_namespace or address in self.unchecked:
            self.unchecked.add(address)
            written = self._as_given(request, earlier)
        else:
            if address in self._unreal:
                del body["metadata"]["uid"]
            if earlier is not None:
                del body["metadata"]["resourceVersion"]
            answer = self.client.apply(
                request.resource, *request.key, body, manager=request.manager, dry_run=True
            )
            written = msgspec.json.decode(self.wait(answer))
            if earlier is not None:
                _carry_over(earlier, written)
        if creates:
            self._unreal.add(address)
        return written

    def _status(self, request: Request, address: Address) -> Json:
        earlier = self._planned.get(address)
        if earlier is None:
            return self._try_status(request, request.verb, request.body)
        write = ownership.applied if request.verb == "apply" else ownership.patched
        schema = self._schemas.get(address[0], Schema.OPEN)
        written = write(earlier, request.body, schema, request.manager, "status")
        real = None
        if address not in self._unreal:
            real = self.wait(self.client.get(request.resource, *request.key))
        if real is not None:
            # The server is asked about the sum of our writes, so that it still has its say.
            stored = {"status": msgspec.json.decode(real).get("status", {})}
            patch = merge_patch(stored, {"status": written.get("status", {})})
            written["status"] = self._try_status(request, "patch", patch).get("status", {})
        return written

    def _try_status(self, request: Request, verb: str, body: Json) -> Json:
        place = (request.resource, *request.key)
        send = self.client.apply if verb == "apply" else self.client.merge_patch
        answer = send(*place, body, manager=request.manager, subresource="status", dry_run=True)
        document: Json = msgspec.json.decode(self.wait(answer))
        return document

    def _as_given(self, request: Request, earlier: Json | None) -> Json:
        given = request.body["metadata"]
        identity = {name: given[name] for name in ("name", "namespace") if name in given}
        blank = {name: request.body[name] for name in ("apiVersion", "kind")}
        blank["metadata"] = identity | {"uid": str(uuid.uuid4()), "generation": 1}
        return ownership.applied(earlier or blank, request.body, ANYTHING, request.manager)

    def _is_new(self, kind: Kind, key: Key) -> bool:
        return (kind, key) in self._unreal and self._planned[kind, key] is not None


def _carry_over(earlier: Json, written: Json) -> None:
    """Keep the identity, and the status, that earlier dry runs gave an object."""
    metadata = written["metadata"]
    metadata["uid"] = earlier["metadata"]["uid"]
    if "status" in earlier:
        written["status"] = earlier["status"]
    metadata["managedFields"] = [
        *(e for e in metadata.get("managedFields", ()) if not e.get("subresource")),
        *(e for e in earlier["metadata"].get("managedFields", ()) if e.get("subresource")),
    ]
