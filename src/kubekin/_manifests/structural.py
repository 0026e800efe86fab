"""A model's structural schema. Whatever it accepts decodes in the model."""

from copy import deepcopy
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeAlias, get_origin

import msgspec
from msgspec import inspect as types

from kubekin._errors import KubekinError
from kubekin._manifests import docstrings
from kubekin._manifests.scalars import InexpressibleError, given, scalar_schema, union_schema
from kubekin._model.kinds import Json, Resource, kind_of
from kubekin._model.meta import Condition
from kubekin._model.replicas import ReplicaStatus, uid_field
from kubekin._model.wire import to_wire

_Record: TypeAlias = types.StructType | types.DataclassType | types.TypedDictType

_OPEN = "x-kubernetes-preserve-unknown-fields"
_LIST_TYPE = "x-kubernetes-list-type"
_MAP_KEYS = "x-kubernetes-list-map-keys"
_MAP_TYPE = "x-kubernetes-map-type"
_KEYWORDS = (
    *("type", "format", "title", "description", "default", "example", "externalDocs", "nullable"),
    *("enum", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems", "items", "required"),
    *("minProperties", "maxProperties", "properties", "additionalProperties"),
    *("allOf", "anyOf", "oneOf", "not", _OPEN, _LIST_TYPE, _MAP_KEYS, _MAP_TYPE),
    *("x-kubernetes-validations", "x-kubernetes-int-or-string", "x-kubernetes-embedded-resource"),
)
_CONDITION_LIMITS: dict[str, Json] = {
    "type": {
        "maxLength": 316,
        "pattern": r"^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$",
    },
    "reason": {"minLength": 1, "maxLength": 1024, "pattern": r"^[A-Za-z]([\w,:]*\w)?$"},
    "message": {"maxLength": 32768},
    "observedGeneration": {"minimum": 0},
}


class _Place(NamedTuple):
    """The model's name, the path to a field, and the classes around that field."""

    model: str
    path: tuple[str, ...] = ()
    within: tuple[type, ...] = ()

    @property
    def in_status(self) -> bool:
        return self.path[:1] == ("status",)

    def error(self, reason: str) -> KubekinError:
        return KubekinError(f"{'.'.join((self.model, *self.path))} {reason}")


def structural_schema(model: type[Resource]) -> Json:
    """The `openAPIV3Schema` of a model's CRD."""
    try:
        declared = types.type_info(model)
    except (NameError, TypeError) as error:
        reason = " ".join(str(error).split())
        raise KubekinError(f"{model.__name__} has a type that cannot be read: {reason}") from None
    return _schema(declared, _Place(model.__name__))


def _schema(declared: types.Type, place: _Place) -> Json:
    try:
        return _unguarded_schema(declared, place)
    except InexpressibleError as error:
        raise place.error(str(error)) from None


def _unguarded_schema(declared: types.Type, place: _Place) -> Json:
    match declared:
        case types.Metadata():
            schema = _with_extras(_schema(declared.type, place), declared.extra_json_schema or {})
            if schema.get(_LIST_TYPE) == "map":
                _settle_map_keys(_bare(declared), schema)
            return schema
        case types.AnyType() | types.RawType():
            return {_OPEN: True}
        case types.UnionType():
            members = [_schema(member, place) for member in _members(declared)]
            return members[0] if len(members) == 1 else union_schema(members)
        case types.CollectionType():
            return _list(declared, place)
        case types.TupleType():
            return _fixed_list(declared.item_types, place)
        case types.NamedTupleType():
            return _fixed_list(tuple(field.type for field in declared.fields), place)
        case types.DictType():
            return _map(declared, place)
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            return _record(declared, place)
    if scalar := scalar_schema(declared):
        return scalar
    name = getattr(getattr(declared, "cls", None), "__name__", None) or type(declared).__name__
    raise InexpressibleError(f"is a {name}, which has no JSON form: use a Struct or a plain type")


def _members(declared: types.Type) -> list[types.Type]:
    """The types other than None that a value may have."""
    members = declared.types if isinstance(declared, types.UnionType) else (declared,)
    return [member for member in members if not isinstance(member, types.NoneType)]


def _bare(declared: types.Type) -> types.Type:
    """The type without `Annotated` and `| None`."""
    if isinstance(declared, types.Metadata):
        return _bare(declared.type)
    if isinstance(declared, types.UnionType) and len(members := _members(declared)) == 1:
        return _bare(members[0])
    return declared


def _nullable(declared: types.Type, place: _Place) -> Json:
    """The schema of a value that is always there, so that None has to be `null`."""
    inner = declared.type if isinstance(declared, types.Metadata) else declared
    takes_none = isinstance(inner, types.AnyType) or (
        isinstance(inner, types.UnionType) and inner.includes_none
    )
    return {**_schema(declared, place), **given(nullable=takes_none or None)}


def _list(declared: types.CollectionType, place: _Place) -> Json:
    items = _nullable(declared.item_type, place)
    schema = {"type": "array", "items": items}
    schema |= given(minItems=declared.min_length, maxItems=declared.max_length)
    if isinstance(declared, types.SetType | types.FrozenSetType):
        if _OPEN in items or "nullable" in items:
            raise InexpressibleError("is a set of anything or of None: name a type, or use a list")
        schema[_LIST_TYPE] = "set"
        if items.get("type") == "object":
            items[_MAP_TYPE] = "atomic"
        elif items.get("type") == "array":
            items[_LIST_TYPE] = "atomic"
    elif _is_condition(_bare(declared.item_type)):
        schema |= {_LIST_TYPE: "map", _MAP_KEYS: ["type"]}
    return schema


def _is_condition(declared: types.Type) -> bool:
    return isinstance(declared, types.StructType) and issubclass(_class_of(declared), Condition)


def _class_of(declared: _Record) -> type:
    return get_origin(declared.cls) or declared.cls


def _fixed_list(members: tuple[types.Type, ...], place: _Place) -> Json:
    schemas = [_nullable(member, place) for member in members]
    if not schemas or any(schema != schemas[0] for schema in schemas):
        raise InexpressibleError("is a tuple of unlike types, which Kubernetes lacks: use a Struct")
    count = len(members)
    return {"type": "array", "items": schemas[0], "minItems": count, "maxItems": count}


def _map(declared: types.DictType, place: _Place) -> Json:
    schema: Json = {"type": "object"}
    schema |= given(minProperties=declared.min_length, maxProperties=declared.max_length)
    keys = _schema(_bare(declared.key_type), place)
    values = _nullable(declared.value_type, place)
    if keys.get("type") == "string" and "enum" in keys:
        return {**schema, "properties": {key: deepcopy(values) for key in keys["enum"]}}
    if keys not in ({"type": "string"}, {_OPEN: True}):
        raise InexpressibleError(
            "has keys that a schema cannot check: make them plain str, a Literal or an Enum of str"
        )
    if isinstance(declared.value_type, types.AnyType):
        return {**schema, _OPEN: True}
    return {**schema, "additionalProperties": values}


def _record(declared: _Record, place: _Place) -> Json:
    cls = _class_of(declared)
    if declared.cls in place.within:
        raise InexpressibleError(
            f"holds a {cls.__name__} inside a {cls.__name__}, and a CRD cannot be recursive:"
            " type it as dict[str, Any]"
        )
    if isinstance(declared, types.StructType) and (declared.array_like or declared.tag is not None):
        raise InexpressibleError(f"is a {cls.__name__}: drop its `tag` or `array_like` option")

    properties: Json = {}
    required = []
    if not place.path:
        # The server owns these, and refuses a schema that says more of them.
        properties = {name: {"type": "string"} for name in ("apiVersion", "kind")}
        properties["metadata"] = {"type": "object"}
    descriptions = docstrings.of_fields(cls)
    for field in declared.fields:
        name = field.encode_name
        if name in properties:
            continue
        here = _Place(place.model, (*place.path, name), (*place.within, declared.cls))
        schema = _field(field, declared, here)
        if field.name in descriptions:
            schema = {"description": None, **schema} | {"description": descriptions[field.name]}
        if _is_condition(declared):
            schema = {**schema, **_CONDITION_LIMITS.get(name, {})}
        properties[name] = schema
        if field.required:
            required.append(name)
    if cls is ReplicaStatus:  # one of its fields is named after the kind that it is in
        properties[uid_field(kind_of(place.within[0]))] = {"type": "string"}
    return {
        **given(description=docstrings.of_class(cls) or None),
        "type": "object",
        **given(required=required or None, properties=properties or None),
    }


def _field(field: types.Field, owner: _Record, place: _Place) -> Json:
    # A new object has no status, each writer sends only its own part, and a claim can end.
    claimed_alone = place.in_status and len(place.path) <= 2
    if field.required:
        if claimed_alone:
            raise place.error(
                "needs a default, such as `| None = None`: status starts empty, and is written"
                " and withdrawn a field at a time"
            )
        return _nullable(field.type, place)
    schema = _schema(field.type, place)
    # A default stored under status would look like a claim that nobody made.
    if not place.in_status and (default := _default(field, owner, schema)) is not None:
        schema.setdefault("default", default)
    return schema


def _default(field: types.Field, owner: _Record, schema: Json) -> Any:
    """The default to store, or None where the model's own is enough or the server would balk."""
    if field.default_factory is not msgspec.NODEFAULT:
        value = to_wire(field.default_factory())
        # A clock's or a generator's value belongs to one object, not to the CRD.
        if value != to_wire(field.default_factory()) or "date" in schema.get("format", ""):
            return None
    elif field.default is msgspec.NODEFAULT or field.default is msgspec.UNSET:
        return None
    else:
        value = to_wire(field.default)

    if value == {}:
        # The defaults inside an object apply only if the object is there.
        inner = schema.get("properties", {}).values()
        return value if any("default" in child for child in inner) else None
    unsent = isinstance(owner, types.StructType) and owner.cls.__struct_config__.omit_defaults
    if value == [] or (value == "" and unsent):
        return None
    return value if _fits(value, field, owner) else None


def _fits(value: Any, field: types.Field, owner: _Record) -> bool:
    """msgspec does not hold a default to its field's constraints, but the server does."""
    if not isinstance(owner, types.StructType):
        return True
    annotations = {info.name: info.type for info in msgspec.structs.fields(owner.cls)}
    try:
        msgspec.convert(value, annotations[field.name])
    except msgspec.ValidationError:
        return False
    return True


def _with_extras(schema: Json, extras: Json) -> Json:
    extras = deepcopy(extras)
    if examples := extras.pop("examples", None):
        extras["example"] = to_wire(examples[0])
    for keyword in extras:
        if keyword not in _KEYWORDS:
            nearest = get_close_matches(keyword, _KEYWORDS, n=1)
            hint = f"the nearest is {nearest[0]}" if nearest else "leave it out"
            raise InexpressibleError(f"has {keyword!r}, which is no keyword of a CRD: {hint}")
    if _LIST_TYPE in extras:
        schema.pop(_MAP_KEYS, None)
    elif _MAP_KEYS in extras:
        extras[_LIST_TYPE] = "map"
    return {**schema, **extras}


def _settle_map_keys(declared: types.Type, schema: Json) -> None:
    """Every entry of a map list must have its keys: each is required, or has a default."""
    items = schema.get("items", {})
    entry = _bare(declared.item_type) if isinstance(declared, types.CollectionType) else None
    if not isinstance(entry, _Record) or not schema.get(_MAP_KEYS):
        raise InexpressibleError(f"is a map list, which needs a list of Structs and {_MAP_KEYS}")
    fields = {field.encode_name: field for field in entry.fields}
    for key in schema[_MAP_KEYS]:
        if key not in fields:
            raise InexpressibleError(f"is keyed by {key!r}, but its entries have {list(fields)}")
        field, described = fields[key], items["properties"][key]
        if described.get("type") in ("object", "array"):
            raise InexpressibleError(f"is keyed by {key!r}, which is no scalar: choose another key")
        if field.required and "nullable" not in described:
            continue
        if field.default in (None, msgspec.NODEFAULT, msgspec.UNSET):
            raise InexpressibleError(
                f"is keyed by {key!r}, which may be None: make it required, or give it a default"
            )
        described["default"] = to_wire(field.default)
