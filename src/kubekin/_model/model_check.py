"""A model held against the server's schema, since a misspelt field reads as absent for ever."""

from collections.abc import Iterator
from difflib import get_close_matches

from msgspec import inspect as types

from kubekin._model.kinds import Resource
from kubekin._model.meta import Condition, ObjectMeta
from kubekin._model.schema import Schema

# An author cannot mend these, and CRDs often declare only a part of them.
_OUR_OWN = (ObjectMeta, Condition)


def unknown_fields(model: type[Resource], schema: Schema) -> list[str]:
    """One sentence for each field of the model that the schema lacks."""
    return [
        f"{model.__name__} declares {path}, which the server's schema lacks{_hint(name, at)}"
        for path, name, at in dict.fromkeys(_strangers(types.type_info(model), schema, "", ()))
    ]


def unknown_paths(model: type[Resource], schema: Schema) -> list[str]:
    """The same fields, by their paths alone."""
    found = _strangers(types.type_info(model), schema, "", ())
    return list(dict.fromkeys(path for path, _, _ in found))


def _strangers(
    declared: types.Type, schema: Schema, path: str, within: tuple[type, ...]
) -> Iterator[tuple[str, str, Schema]]:
    """The path and name of each unknown field, and the schema that lacks it."""
    if schema is Schema.OPEN:
        return
    match declared:
        case types.Metadata():
            yield from _strangers(declared.type, schema, path, within)
        case types.UnionType():
            for member in declared.types:
                yield from _strangers(member, schema, path, within)
        case types.CollectionType():
            yield from _strangers(declared.item_type, schema.items, f"{path}[]", within)
        case types.DictType() if values := schema.field("*"):
            yield from _strangers(declared.value_type, values, f"{path}.*", within)
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            if declared.cls in within or declared.cls in _OUR_OWN:
                return
            for field in declared.fields:
                name = field.encode_name
                here = f"{path}.{name}" if path else name
                if known := schema.field(name):
                    yield from _strangers(field.type, known, here, (*within, declared.cls))
                else:
                    yield here, name, schema


def _hint(name: str, schema: Schema) -> str:
    for real in schema.field_names:
        if real.lower() == name.lower():
            return f'; it is spelt {real}, so give it msgspec.field(name="{real}")'
    return nearest_name(name, schema)


def nearest_name(name: str, schema: Schema) -> str:
    """The end of a sentence about a field that the schema lacks."""
    real_names = {real.lower(): real for real in schema.field_names}
    for match in get_close_matches(name.lower(), real_names, n=1):
        return f"; the nearest name is {real_names[match]}"
    if not real_names:
        return ""
    shown = sorted(real_names.values())
    return f"; the names there are {', '.join(shown[:8])}{', ...' if shown[8:] else ''}"
