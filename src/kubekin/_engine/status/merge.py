"""Settles each piece of a status between its claimants, and against other managers."""

from typing import TYPE_CHECKING, Any

from kubekin._engine.fieldset import Path, show
from kubekin._engine.reports import Problem
from kubekin._engine.status.claim import StatusClaim
from kubekin._engine.status.edit import Edit
from kubekin._engine.status.layout import is_untracked, names_in
from kubekin._engine.status.values import CONDITIONS, same, says_the_same
from kubekin._engine.subject import Subject

if TYPE_CHECKING:
    from kubekin._engine.status.target import StatusTarget


class Merge:
    """Fills in what the edit wants. The object's own subject goes first, then the oldest."""

    def __init__(self, target: "StatusTarget", edit: Edit, uid: str, mine: set[Path]) -> None:
        self._target = target
        self._edit = edit
        self._mine = mine
        self._own = target.subject
        claims = [(subject, claim) for subject, claim in target.claims.items() if claim.uid == uid]
        if len(claims) > 1:
            claims.sort(key=lambda pair: (pair[0] is not self._own, pair[0].rank))
        self.claimed = {path for _, claim in claims for path in claim.values}
        self.kept = {path for _, claim in claims for path in claim.kept}
        self.conflicted: set[Path] = set()
        self.refusals: dict[Subject, Problem] = {}
        self._leaving = mine - self.claimed - self.kept
        self._winners: dict[Path, Subject] = {}
        for subject, claim in claims:
            for path, value in claim.values.items():
                if path in claim.guests and edit.layout.find(edit.live, path[:2]) is None:
                    continue
                if path in self._winners:
                    self._second(subject, path, value)
                else:
                    self._first(subject, claim, path, value)
        self.conflicted.difference_update(self._winners)

    def _first(self, subject: Subject, claim: StatusClaim, path: Path, value: Any) -> None:
        edit = self._edit
        stored = edit.as_stored(path, value)
        accepted = self._target.accepted.get(path) == (value, edit.pieces.get(path))
        if not accepted and edit.differs(path, stored):
            force = subject is self._own or path in claim.forced
            if why := self._obstacle(path, force=force):
                self._refuse(subject, why)
                self.conflicted.add(path)
                return
            edit.changed.append(path)
        self._winners[path] = subject
        edit.claimed[path], edit.wanted[path] = value, stored

    def _second(self, subject: Subject, path: Path, value: Any) -> None:
        winner, edit = self._winners[path], self._edit
        if same(value, edit.claimed[path], edit.layout.schema_at(path), path[-1][2:]):
            return
        if (winner.dirty or subject.dirty) and subject not in self._target.refusals:
            # One of the two claims is out of date, and its next run may agree.
            (winner if winner.dirty else subject).parked[self._target] = None
        else:
            self._refuse(subject, f"{shown(path)} is claimed by {winner}")

    def _refuse(self, subject: Subject, why: str) -> None:
        ref = self._target.ref
        self.refusals.setdefault(subject, Problem("Conflict", f"on {ref}, {why}", ref.kind))

    def _obstacle(self, path: Path, *, force: bool) -> str | None:
        edit = self._edit
        if (limit := edit.overflows(path, self._leaving)) is not None:
            return f"{shown(path[:-1])} is full at {limit} entries"
        if force or path not in edit.pieces:
            return None
        if not is_untracked(path):
            rival = edit.rival(path)
            return rival and f"{shown(path)} is managed by {rival!r}; force=True would take it"
        # Any other shared entry names its writer among the fields that identify it.
        if path[-2] != f"f:{CONDITIONS}" or path in self._mine or self._may_be_ours(path):
            return None
        return f"{shown(path)} was written by someone else; force=True would take it"

    def _may_be_ours(self, path: Path) -> bool:
        """Whether an undeclared condition is one that we wrote before a restart.

        It is if it says what we claim. And if the last process was the list's last writer, one
        entry is ours: this one, unless another says what we claim.
        """
        edit, target = self._edit, self._target
        if names_in(path) in edit.layout.markers:
            return False
        agreeing = {
            other
            for claim in target.claims.values()
            for other, value in claim.values.items()
            if other[:-1] == path[:-1] and says_the_same(value, edit.pieces.get(other))
        }
        return path in agreeing or (target.surveyed and edit.is_ours(path) and not agreeing)


def shown(path: Path) -> str:
    return show(("f:status", *path))
