"""One subject's claim on one object's status."""

from typing import Any, NamedTuple

from kubekin._engine.fieldset import Path


class StatusClaim(NamedTuple):
    uid: str  # of the object that the function saw
    values: dict[Path, Any]
    forced: frozenset[Path] = frozenset()
    guests: frozenset[Path] = frozenset()  # lie in a list entry that we must not create
    kept: frozenset[Path] = frozenset()  # neither written nor withdrawn

    def under(self, newer: "StatusClaim | None", *, frozen: bool = False) -> "StatusClaim":
        """This claim with a newer one laid over it. `frozen` stops enforcing what shows through."""
        if newer is None:
            newer = StatusClaim(self.uid, {})
        elif newer.uid != self.uid:
            return newer
        rest = {path: value for path, value in self.values.items() if path not in newer.values}
        kept = self.kept.difference(newer.values)
        if frozen:
            return newer._replace(kept=kept.union(rest))
        return StatusClaim(
            self.uid,
            {**self.values, **newer.values},
            newer.forced | self.forced.intersection(rest),
            newer.guests | self.guests.intersection(rest),
            kept,
        )
