"""Whether a child is as declared, given what the server made of our last write."""

from typing import Any

from kubekin._cache.entry import Entry, Keep, decode
from kubekin._engine import marks
from kubekin._engine.children.claim import ChildClaim
from kubekin._engine.children.drift import same_by_value, still_declared
from kubekin._engine.children.holding import Live
from kubekin._engine.fieldset import leaves, owned_values, owns, show


class Acceptance:
    """The last version seen to meet a claim: defaults, normal forms and webhooks' edits included.

    While our fields equal that version's, the child is as declared. This also catches what
    `meets` cannot: a second apply under our manager's name.
    """

    __slots__ = ("_digest", "_entry")

    def __init__(self) -> None:
        self._digest = ""
        self._entry: Entry | None = None

    @property
    def uid(self) -> str | None:
        return None if self._entry is None else self._entry.meta.uid

    def is_for(self, claim: ChildClaim) -> bool:
        return self._entry is not None and self._digest == claim.digest

    def take(self, claim: ChildClaim, entry: Entry) -> None:
        self._digest, self._entry = claim.digest, entry

    def take_if_unchanged(self, claim: ChildClaim, live: Live, dry_run: bytes) -> None:
        would_be = decode(dry_run, live.entry.resource_version, (), Keep.WHOLE)
        if _ours_in(Live(live.controller, would_be)) == _ours_in(live):
            self.take(claim, live.entry)

    def holds(self, claim: ChildClaim, live: Live) -> bool:
        if self._entry is None or self._digest != claim.digest or self.uid != live.meta.uid:
            same = meets(claim, live)
        elif self._entry.resource_version == live.entry.resource_version:
            same = True
        else:
            same = bool(_ours_in(live) == _ours_in(Live(live.controller, self._entry)))
        if same:
            self.take(claim, live.entry)
        return same

    def rival(self, live: Live) -> tuple[str | None, str | None]:
        """Who took a field of ours, and which field; None for what cannot be told."""
        assert self._entry is not None
        before, now = Live(live.controller, self._entry).fields or {}, live.fields
        lost = next((path for path in leaves(before) if not owns(now, path)), None)
        if lost is None:
            return None, None
        return next((m.manager for m in live.managers if owns(m.fields, lost)), None), show(lost)


def meets(claim: ChildClaim, live: Live) -> bool:
    """Judged from the object alone, as after a restart."""
    if (fields := live.fields) is None:
        return False
    declared = claim.document()
    if (declared["apiVersion"], declared["kind"]) == ("v1", "Secret"):
        return same_by_value(declared, live.document, fields)
    return live.meta.annotations.get(marks.DIGEST) == claim.digest and still_declared(
        declared, live.document, fields
    )


def _ours_in(live: Live) -> Any:
    fields = live.fields
    return fields and (fields, owned_values(live.document, fields))
