"""Cuts a status into the pieces that can be claimed one by one, and puts them back.

Paths use the steps of `managedFields`, and one more: `e:{...}` is an entry of a list that the
server treats as one value but that controllers share, so `managedFields` cannot say whose it is.
A condition is always one piece.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from kubekin._engine.declarations import Marker
from kubekin._engine.fieldset import Path, position, step_value
from kubekin._engine.status.values import CONDITIONS, normal
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json
from kubekin._model.schema import Schema
from kubekin._model.wire import canonical


def names_in(path: Path) -> tuple[str, ...]:
    return tuple(step[2:] for step in path if step[0] == "f")


def is_untracked(path: Path) -> bool:
    return path[-1][0] == "e"


class Layout:
    def __init__(self, root: Schema, markers: Mapping[tuple[str, ...], Marker]) -> None:
        self.root = root
        self.schema = root.field("status") or Schema.OPEN
        self.markers = markers

    def schema_at(self, path: Path) -> Schema:
        schema = self.schema
        for step in path:
            schema = (schema.field(step[2:]) or Schema.OPEN) if step[0] == "f" else schema.items
        return schema

    def pieces(self, status: Json) -> dict[Path, Any]:
        return dict(self._fields(status, self.schema, ()))

    def is_marked(self, path: Path, entry: Any) -> bool:
        """Whether a declaration says that this entry of a shared list is ours."""
        marker = self.markers.get(names_in(path))
        return marker is not None and entry.get(marker.field) in marker.values

    def entry_named(self, field: str, name: str) -> Json:
        """The key of an entry in a keyed list at the top of the status."""
        keys = self.schema_at((f"f:{field}",)).map_keys
        if len(keys) != 1:
            raise KubekinError(
                f"within= needs a list with one key, and the schema does not say that "
                f"status.{field} is one (x-kubernetes-list-type: map)"
            )
        return {keys[0]: name}

    def _fields(self, value: Json, schema: Schema, path: Path) -> Iterator[tuple[Path, Any]]:
        for name, item in value.items():
            if item is not None:
                yield from self._cut(item, schema.field(name) or Schema.OPEN, (*path, f"f:{name}"))

    def _cut(self, value: Any, schema: Schema, path: Path) -> Iterator[tuple[Path, Any]]:
        if isinstance(value, dict) and not schema.atomic:
            yield from self._fields(value, schema, path)
        elif isinstance(value, list) and self._has_entries(value, schema, path):
            for entry in value:
                step = self._step(entry, schema, path)
                if step[0] == "k" and path[-1] != f"f:{CONDITIONS}" and not schema.items.atomic:
                    yield from self._fields(entry, schema.items, (*path, step))
                else:
                    yield (*path, step), entry
        else:
            yield path, value

    def _has_entries(self, value: list[Any], schema: Schema, path: Path) -> bool:
        if schema.list_type == "set":
            return True
        if not all(isinstance(entry, dict) for entry in value):
            return False
        if schema.list_type == "map":
            return True
        if path[-1] == f"f:{CONDITIONS}":
            return all("type" in entry for entry in value)
        return names_in(path) in self.markers or "controllerName" in schema.items.field_names

    def _step(self, entry: Any, schema: Schema, path: Path) -> str:
        if schema.list_type == "set":
            return f"v:{canonical(entry).decode()}"
        if schema.list_type == "map":
            full = {**schema.items.defaults, **entry}
            return f"k:{canonical({k: full[k] for k in schema.map_keys if k in full}).decode()}"
        if path[-1] == f"f:{CONDITIONS}":
            return f"e:{canonical({'type': entry.get('type')}).decode()}"
        rest = {name: value for name, value in entry.items() if name != CONDITIONS}
        return f"e:{canonical(normal(rest, schema.items)).decode()}"

    # Editing a status in place. Whatever is not named stays exactly as it is.

    def find(self, status: Json, path: Path) -> Any:
        node: Any = status
        for depth in range(len(path)):
            slot = self._slot(node, path[: depth + 1])
            if slot is None:
                return None
            node = node[slot]
        return node

    def put(self, status: Json, path: Path, value: Any) -> None:
        node: Any = status
        for depth, step in enumerate(path):
            slot = self._slot(node, path[: depth + 1])
            last = depth == len(path) - 1
            if slot is None and step[0] != "f":
                slot = len(node)
                node.append(None if last else dict(step_value(step)))
            elif slot is None:
                slot = step[2:]
            if last:
                node[slot] = value
            else:
                container = dict if path[depth + 1][0] == "f" else list
                if step[0] == "f" and not isinstance(node.get(slot), container):
                    node[slot] = container()
                node = node[slot]

    def remove(self, status: Json, path: Path) -> None:
        """Remove a piece, and the containers that this leaves empty."""
        while path:
            parent = self.find(status, path[:-1])
            if (slot := self._slot(parent, path)) is not None:
                del parent[slot]
            if parent:
                return
            path = path[:-1]

    def _slot(self, node: Any, path: Path) -> str | int | None:
        step = path[-1]
        if step[0] == "f":
            return step[2:] if isinstance(node, dict) and step[2:] in node else None
        if not isinstance(node, list):
            return None
        if step[0] != "e":
            return position(node, step)
        schema = self.schema_at(path[:-1])
        for place, entry in enumerate(node):
            if isinstance(entry, dict) and self._step(entry, schema, path[:-1]) == step:
                return place
        return None
