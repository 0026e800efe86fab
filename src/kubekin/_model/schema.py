"""What an OpenAPI v3 schema says of a kind's fields."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

import msgspec

from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind

_WIRE_NAMES = {
    "ref": "$ref",
    "all_of": "allOf",
    "one_of": "oneOf",
    "values": "additionalProperties",
    "min_items": "minItems",
    "max_items": "maxItems",
    "min_length": "minLength",
    "max_length": "maxLength",
    "list_type": "x-kubernetes-list-type",
    "map_keys": "x-kubernetes-list-map-keys",
    "map_type": "x-kubernetes-map-type",
    "patch_strategy": "x-kubernetes-patch-strategy",
    "patch_key": "x-kubernetes-patch-merge-key",
    "open": "x-kubernetes-preserve-unknown-fields",
    "embedded": "x-kubernetes-embedded-resource",
    "int_or_string": "x-kubernetes-int-or-string",
}


class Node(msgspec.Struct, frozen=True, gc=False, rename=_WIRE_NAMES):
    """One node as it is written. What is not named here, descriptions above all, is skipped."""

    ref: str | None = None
    all_of: tuple[Node, ...] = ()
    one_of: tuple[Node, ...] = ()
    type: str | None = None
    format: str | None = None
    nullable: bool = False
    default: Any = None
    properties: dict[str, Node] | None = None
    required: tuple[str, ...] = ()
    values: Node | bool = False
    items: Node | None = None
    min_items: int | None = None
    max_items: int | None = None
    min_length: int | None = None
    max_length: int | None = None
    list_type: Literal["atomic", "set", "map"] | None = None
    map_keys: tuple[str, ...] = ()
    map_type: str | None = None
    patch_strategy: str = ""
    patch_key: str | None = None
    open: bool = False
    embedded: bool = False
    int_or_string: bool = False

    @property
    def target(self) -> str | None:
        """The name of the definition that this node stands for."""
        ref = self.ref or next((part.ref for part in self.all_of if part.ref), None)
        return ref and ref.rpartition("/")[2].replace("~1", "/").replace("~0", "~")

    def targets(self) -> Iterator[str]:
        """The definitions named here or below."""
        if self.target:
            yield self.target
        for child in (*(self.properties or {}).values(), self.items, self.values):
            if isinstance(child, Node):
                yield from child.targets()


class GroupVersionKind(msgspec.Struct, frozen=True):
    group: str = ""
    version: str = ""
    kind: str = ""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version


class _Tagged(msgspec.Struct, rename={"kinds": "x-kubernetes-group-version-kind"}):
    kinds: tuple[GroupVersionKind, ...] = ()


class _Components(msgspec.Struct):
    schemas: dict[str, msgspec.Raw] = {}


class _Document(msgspec.Struct):
    components: _Components = msgspec.field(default_factory=_Components)


def read_definitions(
    document: bytes, kinds: frozenset[Kind]
) -> tuple[dict[Kind, str], dict[str, Node]]:
    """The name of each kind's definition, and every definition that those reach."""
    wanted = {(kind.api_version, kind.kind): kind for kind in kinds}
    roots: dict[Kind, str] = {}
    definitions: dict[str, Node] = {}
    try:
        schemas = msgspec.json.decode(document, type=_Document).components.schemas
        for name, raw in schemas.items():
            for tag in msgspec.json.decode(raw, type=_Tagged).kinds:
                if kind := wanted.get((tag.api_version, tag.kind)):
                    roots[kind] = name
        pending = list(roots.values())
        while pending:
            name = pending.pop()
            if name in schemas and name not in definitions:
                definitions[name] = msgspec.json.decode(schemas[name], type=Node)
                pending.extend(definitions[name].targets())
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise KubekinError(f"the server's OpenAPI document cannot be read: {error}") from None
    return roots, definitions


_ANYTHING = Node(open=True)
_STRING = Node(type="string")
_STRING_MAP = Node(type="object", values=_STRING)
# A CRD leaves these out, and the server supplies them to each object and embedded resource.
_IMPLICIT = {
    "apiVersion": _STRING,
    "kind": _STRING,
    "metadata": Node(
        type="object",
        properties={
            **dict.fromkeys(("name", "generateName", "namespace", "uid", "selfLink"), _STRING),
            **dict.fromkeys(("resourceVersion", "creationTimestamp", "deletionTimestamp"), _STRING),
            **dict.fromkeys(("generation", "deletionGracePeriodSeconds"), Node(type="integer")),
            "labels": _STRING_MAP,
            "annotations": _STRING_MAP,
            "finalizers": Node(type="array", items=_STRING, list_type="set"),
            "managedFields": Node(type="array", items=_ANYTHING),
            "ownerReferences": Node(
                type="array",
                list_type="map",
                map_keys=("uid",),
                items=Node(
                    type="object",
                    map_type="atomic",
                    required=("apiVersion", "kind", "name", "uid"),
                    properties={
                        **dict.fromkeys(("apiVersion", "kind", "name", "uid"), _STRING),
                        **dict.fromkeys(("controller", "blockOwnerDeletion"), Node(type="boolean")),
                    },
                ),
            ),
        },
    ),
}


class Schema:
    """A lazy, read-only view of one node of a schema, with references followed.

    Values that it returns are shared: copy a default before changing it.
    """

    OPEN: ClassVar[Schema]
    """Accepts anything; its lists are atomic."""

    def __init__(self, node: Node, definitions: Mapping[str, Node]) -> None:
        # `_use` is the node where it is used, whose markers win over its definition's.
        self._use = node
        self._definitions = definitions
        self._fields: dict[str, Schema] = {}
        self._open = node.open
        if name := node.target:
            node = definitions.get(name, _ANYTHING)
            # Go types that read their own JSON, such as RawExtension, are defined with no fields.
            shapeless = not (node.properties or node.values or node.one_of)
            self._open |= node.open or (shapeless and node.type in (None, "object"))
        self._node = node
        self._properties = node.properties or {}
        if node.embedded:
            self._properties = {**self._properties, **_IMPLICIT}

    @staticmethod
    def of_kind(document: bytes, kind: Kind) -> Schema | None:
        """A kind's schema, if the `/openapi/v3` document of its group and version has it."""
        roots, definitions = read_definitions(document, frozenset({kind}))
        if kind not in roots:
            return None
        return Schema(msgspec.structs.replace(definitions[roots[kind]], embedded=True), definitions)

    @staticmethod
    def of_crd(schema: Json) -> Schema:
        """The schema of a CRD's version, from its `openAPIV3Schema`."""
        try:
            node = msgspec.convert(schema, Node)
        except (msgspec.ValidationError, RecursionError) as error:
            raise KubekinError(f"the CRD's openAPIV3Schema cannot be read: {error}") from None
        return Schema(msgspec.structs.replace(node, embedded=True), {})

    def field(self, name: str) -> Schema | None:
        """A property, or a map's value. None if the server would drop or refuse it."""
        if name not in self._properties:
            return self._other_fields
        if name not in self._fields:
            self._fields[name] = Schema(self._properties[name], self._definitions)
        return self._fields[name]

    @cached_property
    def _other_fields(self) -> Schema | None:
        if isinstance(self._node.values, Node):
            return Schema(self._node.values, self._definitions)
        return Schema.OPEN if self._open or self._node.values else None

    @property
    def field_names(self) -> tuple[str, ...]:
        """The properties that it names."""
        return tuple(self._properties)

    @cached_property
    def items(self) -> Schema:
        """A list's entries; open if it says nothing of them."""
        items = self._node.items
        if items is None:
            return Schema.OPEN
        if self._open:
            items = msgspec.structs.replace(items, open=True)
        return Schema(items, self._definitions)

    @cached_property
    def list_type(self) -> Literal["atomic", "set", "map"]:
        """How server-side apply merges this list."""
        if declared := self._use.list_type or self._node.list_type:
            return declared
        if "merge" in self._use.patch_strategy.split(","):
            return "map" if self._use.patch_key else "set"
        return "atomic"

    @cached_property
    def map_keys(self) -> tuple[str, ...]:
        """The fields that tell the entries of a map list apart; none for other lists."""
        if self.list_type != "map":
            return ()
        patch_keys = (self._use.patch_key,) if self._use.patch_key else ()
        return self._use.map_keys or self._node.map_keys or patch_keys

    @property
    def atomic(self) -> bool:
        """Whether server-side apply replaces this object or map as a whole."""
        return (self._use.map_type or self._node.map_type) == "atomic"

    @property
    def default(self) -> Any:
        """The default, or None. Built-in kinds give Go's zero values here: `""`, `0` and `{}`."""
        return self._node.default if self._use.default is None else self._use.default

    @cached_property
    def defaults(self) -> Json:
        """The default of each property that has one."""
        return {
            name: field.default
            for name in self._properties
            if (field := self.field(name)) and field.default is not None
        }

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(self._node.required)

    @property
    def max_items(self) -> int | None:
        return self._node.max_items

    @property
    def max_length(self) -> int | None:
        return self._node.max_length


Schema.OPEN = Schema(_ANYTHING, {})
