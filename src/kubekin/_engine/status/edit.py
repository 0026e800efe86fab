"""From a live status and our claims on it, to the one write that changes only what is ours."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import msgspec

from kubekin._engine.fieldset import Managed, Path, owns, step_value
from kubekin._engine.status.layout import Layout, is_untracked
from kubekin._engine.status.values import (
    CONDITIONS,
    fill_required,
    merge_patch,
    normal,
    same,
    stamped,
)
from kubekin._model.kinds import Json

# The server records no managers for an object until its first apply, and then uses this name.
UNRECORDED = Managed("before-first-apply", False, "", "", {})


class Write(NamedTuple):
    applies: bool  # else it is a merge patch
    status: Json


class Edit:
    """Ownership is judged here, on the version that the write is then guarded by."""

    def __init__(
        self, layout: Layout, live: Json, ours: list[Managed], others: list[Managed], now: str
    ) -> None:
        self.layout = layout
        self.live = live
        self.pieces = layout.pieces(live)
        self.ours = ours
        self.others = others
        self.now = now
        self.claimed: dict[Path, Any] = {}
        self.wanted: dict[Path, Any] = {}  # the same pieces, as they should be stored
        self.changed: list[Path] = []

    def is_ours(self, path: Path) -> bool:
        """By `managedFields`. For a shared list, whether we were its last writer."""
        return any(_owns(managed, path) for managed in self.ours)

    def rival(self, path: Path) -> str | None:
        return next((managed.manager for managed in self.others if _owns(managed, path)), None)

    def as_stored(self, path: Path, value: Any) -> Any:
        condition = len(path) > 1 and path[-2] == f"f:{CONDITIONS}" and path[-1][0] != "f"
        schema = self.layout.schema_at(path)
        return stamped(value, self.pieces.get(path), schema, self.now, condition=condition)

    def differs(self, path: Path, value: Any) -> bool:
        live = self.pieces.get(path)
        if live is None and value in (0, "") and self.is_ours(path):
            return False  # the server's own kinds do not store zero values
        return not same(value, live, self.layout.schema_at(path), path[-1][2:])

    def overflows(self, path: Path, leaving: Collection[Path]) -> int | None:
        """The list's limit, if there is no room for this new entry."""
        if path[-1][0] == "f" or path in self.pieces:
            return None
        limit = self.layout.schema_at(path[:-1]).max_items
        if limit is None:
            return None
        siblings = {p for p in (*self.pieces, *self.wanted) if p[:-1] == path[:-1]}
        return limit if len(siblings.difference(leaving)) >= limit else None

    def write(
        self,
        carried: Collection[Path],
        stale: Collection[Path],
        *,
        manager: str,
        must_patch: bool,
    ) -> Write | None:
        """Set `wanted`, leave `carried`, and give up `stale`."""
        patches = must_patch or not self._can_apply(carried, stale, manager)
        # A value that others own too stays. An apply still lets go of our share in it.
        removed = [path for path in stale if is_untracked(path) or self.rival(path) is None]
        if not self.changed and not (removed if patches else stale):
            return None
        result = msgspec.json.decode(msgspec.json.encode(self.live))
        self._remove(result, removed)
        for path in self.changed:
            self.layout.put(result, path, self.wanted[path])
        hollow = [path for path in self.wanted if self._is_hollow(result, path)]
        for path in hollow:
            self.layout.remove(result, path)
            patches = patches or path in self.changed
        filled = fill_required(result, self.layout.schema)
        # The server turns a status that an apply would empty into null, and refuses that.
        if patches or filled or not result:
            patch = merge_patch(self.live, result)
            return Write(False, patch) if patch else None
        return Write(True, self._body(carried, hollow))

    def _is_hollow(self, status: Json, path: Path) -> bool:
        """An empty list, in an object that holds nothing else and so is better left out."""
        if self.wanted[path] == [] and len(path) == 1:  # or directly in the status, and optional
            return path[0][2:] not in self.layout.schema.required
        if self.wanted[path] != [] or len(path) < 2 or path[-2][0] != "f":
            return False
        return normal(self.layout.find(status, path[:-1]), self.layout.schema_at(path[:-1])) is None

    def _body(self, carried: Collection[Path], hollow: Collection[Path]) -> Json:
        body: Json = {}
        kept: Mapping[Path, Any] = {path: self.pieces[path] for path in carried}
        for path, value in (*self.wanted.items(), *kept.items()):
            if path in hollow:
                continue
            if path not in self.changed and path in self.pieces:
                value = self.pieces[path]  # equal but for order or defaults: leave it so
            self.layout.put(body, path, value)
        return body

    def _can_apply(self, carried: Collection[Path], stale: Collection[Path], manager: str) -> bool:
        if any(managed.manager != manager or not managed.applied for managed in self.ours):
            return False  # an apply cannot remove what another entry owns
        for path in (*self.wanted, *carried, *stale):
            if is_untracked(path):
                return False
            for depth, step in enumerate(path[:-1], 1):
                entry = path[:depth]
                # An apply would co-own this entry, and stop its owner from removing it.
                if (
                    step[0] == "k"
                    and not self.is_ours(entry)
                    and self.layout.find(self.live, entry)
                ):
                    return False
        return True

    def _remove(self, status: Json, paths: list[Path]) -> None:
        keys = [path for path in paths if _is_key(path)]
        for path in paths:
            if path not in keys:
                self.layout.remove(status, path)
        for path in sorted(keys, key=len, reverse=True):
            entry = self.layout.find(status, path[:-1])
            rest = {k: v for k, v in (entry or {}).items() if k not in step_value(path[-2])}
            if entry is not None and normal(rest, self.layout.schema_at(path[:-1])) is None:
                self.layout.remove(status, path[:-1])


def _owns(managed: Managed, path: Path) -> bool:
    return managed is UNRECORDED or owns(
        managed.fields, ("f:status", *(path[:-1] if is_untracked(path) else path))
    )


def _is_key(path: Path) -> bool:
    return len(path) > 1 and path[-2][0] == "k" and path[-1][2:] in step_value(path[-2])
