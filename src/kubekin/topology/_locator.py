"""The identity of a node."""

import re
from collections.abc import Iterable
from typing import TypeAlias
from urllib.parse import unquote

import msgspec

from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, Resource, info_of, kind_of
from kubekin.topology._fields import text

_FORM = re.compile(r"([a-z0-9.-]+):(?:([^/#]+)/)?([^/#]+)(?:#(.+))?", re.DOTALL)
_SEPARATORS = str.maketrans({"%": "%25", "/": "%2F", "#": "%23"})


class Locator(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True, gc=False):
    """Names an object, or a section of one, apart from its API version and UID.

    Its text is `kind.group:namespace/name#section`, and locators sort by that text. Make one with
    `Locator.of` or `Locator.named`.
    """

    kind: str
    """The kind and its group in lower case, such as `service` or `dnsrecord.kuadrant.io`."""
    namespace: str
    """Empty for a cluster-scoped object."""
    name: str
    """The object's name, for a section too."""
    section: str | None = None
    """The name of a listener, rule, port or other part; None for a whole object."""

    @staticmethod
    def of(node: "NodeLike") -> "Locator":
        """The locator of an object, or the one that a text spells."""
        if isinstance(node, Locator):
            return node
        if not isinstance(node, str):
            return locate(kind_key(kind_of_object(node)), node)
        if (parts := _FORM.fullmatch(node)) is None:
            raise KubekinError(f"{node!r} is not a locator: write it as 'service:shop/web#http'")
        kind, namespace, name, section = parts.groups()
        return Locator(
            kind=kind, namespace=unquote(namespace or ""), name=unquote(name), section=section
        )

    @staticmethod
    def named(
        kind: Model, name: str, *, namespace: str | None = None, section: str | None = None
    ) -> "Locator":
        """The locator of an object that need not exist. `namespace` counts if its kind has one."""
        named = kind_of(kind)
        if not isinstance(kind, Kind):
            if not info_of(kind).namespaced:
                namespace = ""
            elif namespace is None:
                raise KubekinError(f"{named.kind} {name!r} needs a namespace: give namespace=...")
        return Locator(kind=kind_key(named), namespace=namespace or "", name=name, section=section)

    @property
    def whole(self) -> "Locator":
        """The object that this section is in; for an object, itself."""
        if self.section is None:
            return self
        return Locator(kind=self.kind, namespace=self.namespace, name=self.name)

    def part(self, section: str) -> "Locator":
        """A section of this object."""
        return Locator(kind=self.kind, namespace=self.namespace, name=self.name, section=section)

    def __str__(self) -> str:
        # Escaped, so that a reference to a Gateway named "gw#api" cannot spell a listener.
        namespace, name = (word.translate(_SEPARATORS) for word in (self.namespace, self.name))
        return f"{self.kind}:{_joined(namespace, name, self.section)}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def __lt__(self, other: "Locator") -> bool:
        return str(self) < str(other)


NodeLike: TypeAlias = Locator | str | Resource | Json


def locators(nodes: Iterable[NodeLike], parameter: str) -> list[Locator]:
    if isinstance(nodes, Locator | str | Resource | dict):
        raise KubekinError(f"{parameter} takes a list of nodes, not a single one")
    return [Locator.of(node) for node in nodes]


def in_order(nodes: Iterable[Locator]) -> tuple[Locator, ...]:
    return tuple(sorted(set(nodes), key=str))


def listed(nodes: Iterable[Locator]) -> str:
    return ", ".join(map(short_name, in_order(nodes)))


def short_name(node: Locator) -> str:
    """`namespace/name#section`, for people."""
    return _joined(node.namespace, node.name, node.section)


def kind_key(kind: Kind) -> str:
    return f"{kind.kind}.{kind.group}".rstrip(".").lower()


def locate(kind: str, obj: object) -> Locator:
    namespace, name = text(obj, "metadata", "namespace"), text(obj, "metadata", "name")
    return Locator(kind=kind, namespace=namespace, name=name)


def kind_of_object(obj: object) -> Kind:
    if isinstance(obj, Resource):
        return kind_of(type(obj))
    if not isinstance(obj, dict):
        shown = f"the class {obj.__name__}" if isinstance(obj, type) else f"a {type(obj).__name__}"
        raise KubekinError(f"a node is an object or a locator, not {shown}")
    if not (text(obj, "apiVersion") and text(obj, "kind")):
        raise KubekinError("an object given as a dict needs 'apiVersion' and 'kind'")
    return Kind(obj["apiVersion"], obj["kind"])


def _joined(namespace: str, name: str, section: str | None) -> str:
    place = f"{namespace}/{name}" if namespace else name
    return place if section is None else f"{place}#{section}"
