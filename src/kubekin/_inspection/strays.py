"""The fields of a given object that its kind lacks. A server would refuse or drop them."""

from collections.abc import Iterator
from typing import Any

from kubekin._model.kinds import Json, Kind
from kubekin._model.model_check import nearest_name
from kubekin._model.schema import Schema


def stray_fields(kind: Kind, document: Json, schema: Schema) -> list[str]:
    """One sentence for each."""
    return [
        f"{path[1:]} is not a field of {kind.kind}, so it is ignored{nearest_name(name, at)}"
        for path, name, at in dict.fromkeys(_strays(document, schema, ""))
    ]


def _strays(value: Any, schema: Schema, path: str) -> Iterator[tuple[str, str, Schema]]:
    if schema is Schema.OPEN:
        return
    if isinstance(value, list):
        for item in value:
            yield from _strays(item, schema.items, f"{path}[]")
    elif isinstance(value, dict):
        for name, item in value.items():
            if known := schema.field(name):
                yield from _strays(item, known, f"{path}.{name}")
            # A dict where a scalar belongs is a misfit, which is told elsewhere.
            elif item is not None and schema.field_names:
                yield f"{path}.{name}", str(name), schema
