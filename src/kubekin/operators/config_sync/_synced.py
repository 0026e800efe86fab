"""What this replica holds, for its gauges."""

from typing import Any, TypeAlias

from kubekin import Mirror

Name: TypeAlias = tuple[str, str, str]  # group, version and kind


class Synced:
    def __init__(self) -> None:
        self._requested = 0
        self._mirrors: dict[Name, Mirror[Any]] = {}
        self._ever: set[Name] = set()  # a dropped kind reads 0, and does not vanish

    def replace(self, requested: int, mirrors: dict[Name, Mirror[Any]]) -> None:
        self._requested, self._mirrors = requested, mirrors
        self._ever.update(name for name, mirror in mirrors.items() if mirror.problem is None)

    def intended(self) -> int:
        return self._requested

    def watched(self) -> int:
        return sum(mirror.problem is None for mirror in self._mirrors.values())

    def objects(self) -> dict[tuple[str, ...], int]:
        counts: dict[tuple[str, ...], int] = {}
        for name in sorted(self._ever.union(self._mirrors)):
            mirror = self._mirrors.get(name)
            counts[*name, "active"] = 0 if mirror is None else len(mirror)
            counts[*name, "error"] = 0 if mirror is None else mirror.misfits
        return counts
