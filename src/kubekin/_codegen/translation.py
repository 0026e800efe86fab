"""Schemas to records: each field's type, and what it reads as when it is absent."""

from collections import defaultdict
from collections.abc import Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec.structs import replace

from kubekin._codegen.records import Absent, Field, Keying, Place, Record, Type
from kubekin._codegen.sources import Source, custom_name
from kubekin._codegen.words import class_name, singular
from kubekin._errors import KubekinError
from kubekin._model.schema import Node

META = "io.k8s.apimachinery.pkg.apis.meta.v1."
HANDWRITTEN = {
    name: Record(name, module="meta_v1")
    for name in (
        "Condition",
        "LabelSelector",
        "LabelSelectorRequirement",
        "ObjectMeta",
        "OwnerReference",
    )
}
_ANY = Type("Any")
_OBJECT = Type("dict[str, Any]")
_QUANTITY = Type("str | int | float")
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_STRING_FORMATS = {"date-time": "datetime", "byte": "bytes"}
_TYPE_META = ("apiVersion", "kind")
_CONDITION = {
    "type": "string",
    "status": "string",
    "reason": "string",
    "message": "string",
    "observedGeneration": "integer",
    "lastTransitionTime": "string",
}


class Role(Enum):
    PLAIN = auto()
    KIND = auto()
    SPEC = auto()
    """Reads as empty, so no field may be required."""
    STATUS = auto()
    """Is claimed in parts, so every field may be left out."""


class _Owner(NamedTuple):
    """The object whose properties are being translated."""

    node: Node
    place: Place
    role: Role
    # Go cannot tell an empty list or string from an absent one; a CRD's validation can.
    from_go: bool


class Translation:
    """The records for a source's kinds.

    Inline objects share a record if they have one shape and one property name. `given` names
    those whose dotted place matches a pattern; the first match counts.
    """

    def __init__(
        self, source: Source, kind_names: Mapping[str, str], given: Mapping[str, str]
    ) -> None:
        self._source = source
        self._kind_names = kind_names
        self._given = given
        self._roles = _roles(source)
        self.defined: dict[str, Record] = {}
        self.inline: dict[tuple[Any, ...], Record] = {}
        for name in sorted(source.kinds):
            self._definition(name)

    def _definition(self, name: str) -> Type:
        if name in self.defined:
            return Type("{}", self.defined[name])
        if name.startswith(META) and (record := HANDWRITTEN.get(name.removeprefix(META))):
            return Type("{}", record)
        node = self._source.definitions.get(name, Node())
        served = self._source.kinds.get(name)
        place = (self._kind_names.get(name) or class_name(name.rpartition(".")[2]),)
        if not served and not node.properties:
            if node.type != "object" or node.values:
                return self._type(node, place, Role.PLAIN, from_go=True)
            if name.startswith("io.k8s.apimachinery."):
                return _ANY
        record = self.defined[name] = Record(place[0], served=served)
        role = Role.KIND if served else self._roles.get(name, Role.PLAIN)
        from_go = served is None or name != custom_name(served)
        record.fields = self._fields(_Owner(node, place, role, from_go))
        return Type("{}", record)

    def _type(self, node: Node, place: Place, role: Role, *, from_go: bool) -> Type:
        if node.target:
            return self._definition(node.target)
        if node.int_or_string or node.format == "int-or-string":
            return Type("int | str")
        if {option.type for option in node.one_of} == {"string", "number"}:
            return _QUANTITY
        if node.type == "string":
            return Type(_STRING_FORMATS.get(node.format or "", "str"))
        if node.type in _SCALARS:
            return Type(_SCALARS[node.type])
        if node.type == "array":
            return self._entry(node.items, place, from_go).within("list[%s]")
        if node.type != "object":
            return _ANY
        if isinstance(node.values, Node):
            return self._entry(node.values, place, from_go).within("dict[str, %s]")
        if _is_free_form(node):
            return _OBJECT
        return Type("{}", _handwritten(node) or self._inline(_Owner(node, place, role, from_go)))

    def _entry(self, node: Node | None, place: Place, from_go: bool) -> Type:
        if node is None:
            return _ANY
        entry = self._type(node, (*place[:-1], singular(place[-1])), Role.PLAIN, from_go=from_go)
        return entry.or_none() if node.nullable else entry

    def _inline(self, owner: _Owner) -> Record:
        fields = self._fields(owner)
        dotted = ".".join(owner.place)
        name = next((self._given[glob] for glob in self._given if fnmatchcase(dotted, glob)), "")
        if owner.place[1:] in (("spec",), ("status",)):
            name = owner.place[0] + class_name(owner.place[1])
        record = self.inline.setdefault((name or owner.place[-1], *fields), Record(name, fields))
        record.places.append(owner.place)
        return record

    def _fields(self, owner: _Owner) -> tuple[Field, ...]:
        properties = dict(owner.node.properties or {})
        if owner.role is Role.KIND:
            for name in (*_TYPE_META, "metadata"):
                properties.pop(name, None)
            if owner.node.open and not properties:
                properties = dict.fromkeys(("spec", "status"), Node(type="object", open=True))
            if odd := next((name for name in properties if not _can_be_field(name)), None):
                raise KubekinError(
                    f"{owner.place[0]} has a field {odd!r} that no model can hold:"
                    " use kubekin.Kind for it"
                )
        elif owner.node.embedded:
            properties |= dict.fromkeys(_TYPE_META, Node(type="string"))
            properties["metadata"] = Node(ref=f"{META}ObjectMeta")
            required = (*owner.node.required, *_TYPE_META)
            owner = owner._replace(node=replace(owner.node, required=required))
        return tuple(self._field(name, properties[name], owner) for name in sorted(properties))

    def _field(self, name: str, node: Node, owner: _Owner) -> Field:
        role = _role_of(name, owner.node, owner.role)
        if node.map_type == "atomic" and owner.role is Role.STATUS:
            role = Role.PLAIN
        type_ = self._type(node, (*owner.place, name), role, from_go=owner.from_go)
        absent = self._absent(name, node, type_, owner)
        if absent is Absent.NONE:
            type_ = type_.or_none()
        # Only a custom resource's model can be made into a CRD again.
        keying = None if owner.from_go else _keying(node, type_.record)
        return Field(name, type_, absent, node.target == f"{META}MicroTime", keying)

    def _absent(self, name: str, node: Node, type_: Type, owner: _Owner) -> Absent:
        required = _is_required(name, node, owner)
        record = type_.record if type_.template == "{}" else None
        # An empty part is not sent, which a CRD that requires the part would refuse.
        needed = required and not owner.from_go and owner.role in (Role.PLAIN, Role.KIND)

        if name in ("spec", "status") and _has_parts(owner.node, owner.role):
            if needed and not node.required:
                return Absent.REQUIRED
            if record and _can_be_empty(record):
                return Absent.RECORD
            if type_.template.startswith("dict["):
                return Absent.MAP
        if not needed and record and name == "metadata" and _can_be_empty(record):
            return Absent.RECORD
        if not required and name in ("labels", "annotations") and type_ == Type("dict[str, str]"):
            return Absent.MAP
        if not required or owner.role is Role.STATUS:
            return Absent.NONE

        if type_.template.startswith("list[") and (
            owner.from_go or (owner.role is Role.SPEC and node.min_items)
        ):
            return Absent.LIST
        if owner.from_go and type_.template.startswith("dict["):
            return Absent.MAP
        if owner.role is not Role.SPEC:
            # Go writes a time that was never set as null.
            unset = owner.from_go and type_.template == "datetime"
            return Absent.NONE if unset else Absent.REQUIRED
        if type_.template == "str" and (node.default == "" or node.min_length):
            return Absent.TEXT
        if record and _is_template(record):
            return Absent.RECORD
        return Absent.NONE


def _is_required(name: str, node: Node, owner: _Owner) -> bool:
    """Whether a sender must give it. In a Go type, a zero default only marks a non-pointer."""
    defaulted = bool(node.default) if owner.from_go else node.default is not None
    return name in owner.node.required and not defaulted and not node.nullable


def _keying(node: Node, entry: Record | None) -> Keying | None:
    """None too if a key may be left out: a CRD needs its default, which a model does not keep."""
    if node.list_type != "map" or not node.map_keys or entry is None:
        return None
    required = {field.wire_name for field in entry.fields if field.absent is Absent.REQUIRED}
    if entry is HANDWRITTEN["Condition"]:
        required = {"type"}
    return Keying(node.map_keys, node.max_items) if required.issuperset(node.map_keys) else None


def _has_parts(node: Node, role: Role) -> bool:
    """Whether it is a kind or a template, whose spec and status read as empty."""
    return role is Role.KIND or node.embedded or "metadata" in (node.properties or ())


def _role_of(name: str, owner: Node, owner_role: Role) -> Role:
    if owner_role is Role.STATUS:
        return Role.STATUS
    if _has_parts(owner, owner_role):
        return {"spec": Role.SPEC, "status": Role.STATUS}.get(name, Role.PLAIN)
    return Role.PLAIN


def _roles(source: Source) -> dict[str, Role]:
    """The role of each named definition that has one, wherever else it is used."""
    roles: dict[str, Role] = {}
    users: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    for owner, node in source.definitions.items():
        for name, child in (node.properties or {}).items():
            role = _role_of(name, node, Role.KIND if owner in source.kinds else Role.PLAIN)
            if child.target and role is not Role.PLAIN:
                roles[child.target] = role
            for target in child.targets():
                users[target].append((owner, target == child.target))
    # What only a status holds, and not in a list, can be claimed in parts as well.
    while parts := [
        name
        for name, uses in users.items()
        if name not in roles
        and all(direct and roles.get(owner) is Role.STATUS for owner, direct in uses)
    ]:
        roles |= dict.fromkeys(parts, Role.STATUS)
    return roles


def _can_be_empty(record: Record) -> bool:
    if record in HANDWRITTEN.values():
        return record.name == "ObjectMeta"
    return all(field.absent is not Absent.REQUIRED for field in record.fields)


def _is_template(record: Record) -> bool:
    parts = {field.wire_name for field in record.fields if field.absent is Absent.RECORD}
    return {"metadata", "spec"} <= parts and _can_be_empty(record)


def _can_be_field(name: str) -> bool:
    return name.isprintable() and not set(name) & set('"\\') and name != ""


def _is_free_form(node: Node) -> bool:
    if node.values or (node.open and node.embedded):
        return True
    return not node.properties or not all(map(_can_be_field, node.properties))


def _handwritten(node: Node) -> Record | None:
    """The class in `meta_v1` of which this is an inline copy."""
    properties = node.properties or {}
    types = {name: child.type for name, child in properties.items()}
    # The standard condition requires these; a lookalike's status may be any word.
    if types == _CONDITION and {"type", "status", "reason"} <= set(node.required):
        return HANDWRITTEN["Condition"]
    if types == {"matchExpressions": "array", "matchLabels": "object"}:
        requirement = properties["matchExpressions"].items or Node()
        if set(requirement.properties or ()) == {"key", "operator", "values"}:
            return HANDWRITTEN["LabelSelector"]
    return None
