"""Consistent lists, in pages of a bounded size."""

import math
from collections.abc import AsyncGenerator

import msgspec

from kubekin._client.bodies import decode
from kubekin._client.paths import collection_path, with_query
from kubekin._client.transport import Transport
from kubekin._model.kinds import ApiResource

FIRST_PAGE_ITEMS = 16
MAX_PAGE_ITEMS = 500
PAGE_BYTES = 4 * 2**20
MAX_PAGE_BYTES = 12 * 2**20
_STEP = 8


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(default="", name="resourceVersion")
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None


_PAGE = msgspec.json.Decoder(_Page)


async def pages(
    transport: Transport, resource: ApiResource, namespace: str, labels: str, fields: str
) -> AsyncGenerator[tuple[list[msgspec.Raw], str], None]:
    path = collection_path(resource, namespace, across=True)
    limit, token, version = FIRST_PAGE_ITEMS, "", ""
    while True:
        target = with_query(
            path, limit=limit, labelSelector=labels, fieldSelector=fields, **{"continue": token}
        )
        body = await transport.read_at_most(target, MAX_PAGE_BYTES if limit > 1 else math.inf)
        if body is None:
            # Large objects followed small ones. The same token serves a shorter page.
            limit = max(1, limit // _STEP)
            continue
        page = decode(_PAGE, body, f"the list of {resource.plural}")
        items, token = page.items or [], page.metadata.token
        version = version or page.metadata.version
        if items:
            fitting = PAGE_BYTES * len(items) // len(body)
            limit = max(1, min(fitting, limit * _STEP, MAX_PAGE_ITEMS))
        yield items, version
        if not token:
            return
        del body, page, items  # before the next page is read


async def latest_version(
    transport: Transport, resource: ApiResource, namespace: str, fields: str
) -> str:
    """The store's present version, for the price of one object."""
    # A selector could make the server scan everything, but a role may grant just one name.
    by_name = fields if "metadata.name=" in fields else ""
    path = collection_path(resource, namespace, across=True)
    body = await transport.send("GET", with_query(path, limit=1, fieldSelector=by_name))
    return decode(_PAGE, body, f"the list of {resource.plural}").metadata.version
