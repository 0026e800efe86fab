"""Requests to one cluster. Objects go in as JSON values and come back as undecoded bytes."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Self

import msgspec

from kubekin._client import lists
from kubekin._client.bodies import encode, encode_for_apply, with_explicit_keys
from kubekin._client.discovery import Discovery
from kubekin._client.paths import (
    apply_query,
    collection_path,
    group_path,
    object_path,
    raw_target,
    write_query,
)
from kubekin._client.refusals import Refusal, one_line, unreachable
from kubekin._client.settings import ClusterConfig
from kubekin._client.transport import Transport
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import ApiResource, Json, Kind

_CHECK_SECONDS = 15.0
_APPLY = "application/apply-patch+yaml"
_MERGE = "application/merge-patch+json"


class Client:
    """Use as `async with Client(config) as client`.

    A refusal raises `ApiError`, no answer within `timeout` seconds `UnreachableError`, and any
    other fault `KubekinError`. A write is repeated only when the server asked for that with 429
    or `Retry-After`, or once with new credentials after a 401.

    `before_write` is called just before each attempt at a write is sent; by raising, it stops it.
    """

    transport: Transport
    _discovery: Discovery

    def __init__(self, config: ClusterConfig, *, timeout: float = 60.0) -> None:
        self.config = config
        self.before_write: Callable[[], None] = lambda: None
        self._timeout = timeout

    async def __aenter__(self) -> Self:
        self.transport = Transport(
            self.config, timeout=self._timeout, before_write=lambda: self.before_write()
        )
        self._discovery = Discovery(self.transport)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._discovery.close()
        await self.transport.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        return await self.transport.send(
            method.upper(), raw_target(path, query), body, content_type
        )

    async def check(self) -> None:
        """Reach the server once, or say in one line why not."""
        server = self.config.server
        await self.transport.sign_in()  # a login may take longer than a server should
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                await self._discovery.greet()
        except TimeoutError as error:
            raise unreachable(server, error) from None
        except ApiError as error:
            mend = {
                401: "the credentials are wrong or expired: log in again, or renew the kubeconfig",
                403: "check the context's user and its roles",
            }.get(error.status, "check the server's address and health")
            message = f"{server} refused the request ({one_line(str(error), 300)}); {mend}"
            raise ApiError(error.status, message, reason=error.reason) from None

    async def resolve(self, kind: Kind, *, refresh: bool = False) -> ApiResource:
        """How the kind is served. `KindNotServedError` means that it certainly is not."""
        return await self._discovery.resolve(kind, refresh=refresh)

    async def resources(self, api_version: str, *, refresh: bool = False) -> list[ApiResource]:
        """The kinds of a group-version; none if it is certainly not served."""
        return await self._discovery.resources(api_version, refresh=refresh)

    async def openapi(self, api_version: str) -> bytes | None:
        """The group-version's OpenAPI v3 document, unless it is absent or forbidden."""
        try:
            return await self.transport.send("GET", "/openapi/v3" + group_path(api_version))
        except ApiError as error:
            if error.status in (403, 404):
                return None
            raise

    async def get(self, resource: ApiResource, namespace: str, name: str) -> bytes | None:
        """The object, or None if the server says that this very object is absent.

        Any other 404, such as for a kind that is no longer served, raises.
        """
        try:
            return await self.transport.send("GET", object_path(resource, namespace, name))
        except Refusal as error:
            about_it = error.details.name == name and error.details.kind == resource.plural
            if error.status == 404 and error.reason == "NotFound" and about_it:
                return None
            raise

    async def apply(
        self,
        resource: ApiResource,
        namespace: str,
        name: str,
        body: Json,
        *,
        manager: str,
        force: bool = True,
        subresource: str = "",
        dry_run: bool = False,
    ) -> bytes:
        target = object_path(resource, namespace, name, subresource)
        target += apply_query(manager, force, dry_run)
        data = encode_for_apply(body)
        try:
            return await self.transport.send("PATCH", target, data, _APPLY)
        except ApiError as error:
            # Very long keys are too rare to look for before the server fails to parse one.
            if error.status != 400 or (explicit := with_explicit_keys(data)) == data:
                raise
        return await self.transport.send("PATCH", target, explicit, _APPLY)

    async def merge_patch(
        self,
        resource: ApiResource,
        namespace: str,
        name: str,
        body: Json,
        *,
        manager: str,
        subresource: str = "",
        dry_run: bool = False,
    ) -> bytes:
        target = object_path(resource, namespace, name, subresource)
        target += write_query(manager, dry_run=dry_run)
        return await self.transport.send("PATCH", target, encode(body), _MERGE)

    async def create(
        self,
        resource: ApiResource,
        namespace: str,
        body: Json,
        *,
        manager: str,
        dry_run: bool = False,
    ) -> bytes:
        target = collection_path(resource, namespace) + write_query(manager, dry_run=dry_run)
        return await self.transport.send("POST", target, encode(body))

    async def replace(
        self,
        resource: ApiResource,
        namespace: str,
        name: str,
        body: Json,
        *,
        manager: str,
        subresource: str = "",
    ) -> bytes:
        target = object_path(resource, namespace, name, subresource) + write_query(manager)
        return await self.transport.send("PUT", target, encode(body))

    async def delete(
        self,
        resource: ApiResource,
        namespace: str,
        name: str,
        *,
        uid: str,
        resource_version: str | None,
        propagation: str = "Background",
    ) -> bytes:
        """Delete the object only if it has this UID, and this version unless that is None."""
        path = object_path(resource, namespace, name)
        if not uid:
            raise KubekinError(f"cannot delete {resource.kind} {name!r} without its UID")
        options = {
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "preconditions": {"uid": uid, "resourceVersion": resource_version},
            "propagationPolicy": propagation,
        }
        return await self.transport.send("DELETE", path, encode(options))

    def pages(
        self, resource: ApiResource, *, namespace: str = "", labels: str = "", fields: str = ""
    ) -> AsyncGenerator[tuple[list[msgspec.Raw], str], None]:
        """One snapshot of a collection, as pages of items with the snapshot's version.

        An item is a view that keeps its whole page alive: copy what is to be kept. Items of
        built-in kinds have no `apiVersion` or `kind`. A snapshot that expires raises 410.
        """
        return lists.pages(self.transport, resource, namespace, labels, fields)
