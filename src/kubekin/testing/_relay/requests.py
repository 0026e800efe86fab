"""The requests that pass a relay."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")
VERBS = ("get", "list", "watch", *WRITE_VERBS)


@dataclass(eq=False, kw_only=True, slots=True)
class Request:
    """A request that came to a `Relay`, as the API server would name it. Do not construct one.

    `verb` is as in RBAC, and `resource` is the plural; discovery is a `get` with no `resource`.
    `subresource`, `namespace` and `name` are `""` where there is none; a generated name comes with
    the answer. `path` and `query` are the URL's. `code` is the HTTP status of the answer, even of
    one that the client never saw, and `None` while there is none. `time` is that of its arrival, by
    `time.monotonic`.
    """

    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    code: int | None = None
    query: dict[str, str]
    path: str = field(repr=False)
    _body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic, repr=False)

    @property
    def labels(self) -> str:
        """The label selector."""
        return self.query.get("labelSelector", "")

    @property
    def is_write(self) -> bool:
        """Whether it asks for a change. A dry run does not."""
        return self.verb in WRITE_VERBS and "dryRun" not in self.query

    def json(self) -> Any:
        """The body, decoded."""
        return msgspec.json.decode(self._body)


def name_in(body: bytes) -> str:
    with suppress(msgspec.DecodeError, LookupError, TypeError):
        return str(msgspec.json.decode(body)["metadata"]["name"])
    return ""


def parse(method: str, path: str, query: Mapping[str, str], body: bytes) -> Request:
    parts = path.strip("/").split("/")
    parts = {"api": parts[2:], "apis": parts[3:]}.get(parts[0], [])
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces" and parts[2:] not in (["status"], ["finalize"]):
        namespace, parts = parts[1], parts[2:]
    resource, name, subresource = (*parts, "", "", "")[:3]
    verb = {"POST": "create", "PUT": "update", "HEAD": "get"}.get(method, method.lower())
    if resource and not name:
        if verb == "get":
            verb = "watch" if query.get("watch", "0").lower() not in ("0", "false") else "list"
            terms = query.get("fieldSelector", "").replace("==", "=").split(",")
            name = dict(term.partition("=")[::2] for term in terms).get("metadata.name", "")
        elif verb == "delete":
            verb = "deletecollection"
        elif verb == "create":
            name = name_in(body)
    return Request(
        verb=verb,
        resource=resource,
        subresource=subresource,
        namespace=namespace,
        name=name,
        query=dict(query),
        path=path,
        _body=body,
    )
