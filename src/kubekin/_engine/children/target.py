"""One child: whether it is as declared, and the request that would make it so.

Guarantees
- A create is atomic, so it cannot land on a stranger.
- An update or delete names the UID and version that it was decided on.
"""

from typing import TYPE_CHECKING, Any

from kubekin._cache.entry import SECRET, Entry, Keep, Key, decode, identify, metadata_of
from kubekin._cache.view import Change, View
from kubekin._engine import marks
from kubekin._engine.children.acceptance import Acceptance
from kubekin._engine.children.adoption import may_adopt, why_not_ours
from kubekin._engine.children.claim import KEEP, ChildClaim
from kubekin._engine.children.drift import differing
from kubekin._engine.children.election import Arrangement, arrange, elect
from kubekin._engine.children.holding import Holding, Live
from kubekin._engine.children.pruning import plan_removal
from kubekin._engine.children.standing import Standing
from kubekin._engine.reports import Problem
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request, Target
from kubekin._errors import ApiError, KubekinError

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller

# No object has this version, so an apply that names it succeeds only as a create.
_CREATE_ONLY = "1"
_WHILE_OTHERS_DECIDE = 0.05
_MOST_FIELDS_NAMED = 4


class ChildTarget(Target[ChildClaim]):
    is_child = True

    __slots__ = (
        "_cutoff",
        "_doubted",
        "_held",
        "_replacing",
        "_settled",
        "_stranger",
        "_surprised",
        "_vouched",
        "_was_live",
        "accepted",
        "holder",
        "leavers",
        "verdict",
    )

    def __init__(self, controller: "Controller", view: View, key: Key) -> None:
        super().__init__(controller, view, key)
        self.leavers: tuple[Subject, ...] = ()  # gave up their claim since it was last in sync
        self.verdict: tuple[str, Standing] | None = None
        self.holder: Subject | None = None
        self.accepted = Acceptance()
        self._stranger: Entry | None = None  # holds the name, and no watch of ours sees it
        self._settled: tuple[str, int] | None = None  # a version and edition that agree
        self._was_live = False
        self._surprised = False  # it turned out to exist, though its claimants read a miss
        self._vouched = False  # the server has just shown the holder alive
        self._held: tuple[Subject, ...] = ()
        self._cutoff: int | None = None
        self._doubted = False  # a dry run has asked whether it is as declared after all
        self._replacing: tuple[KubekinError, bool] | None = None  # the refusal; if rehearsed

    @property
    def needed(self) -> bool:
        return bool(self.claims) or self.key in self.view.entries

    def claims_changed(self, depth: int, now: float) -> None:
        super().claims_changed(depth, now)
        self._cutoff = self._replacing = None

    def left_by(self, subject: Subject) -> None:
        if subject not in self.refusals:  # else it never had the child
            stayed = (s for s in self.leavers if not s.removed and s is not subject)
            self.leavers = (*stayed, subject)
        super().left_by(subject)
        self._settle(subject)

    def live_changed(self, change: Change, *, ours: bool) -> None:
        self._was_live = True
        if change.new is not None:
            self._stranger = None
        elif self.claims and not ours:
            # Losing our label looks like a deletion. Nobody may act on the miss until we know.
            self.stale, self.retry_at, self.read_at = True, 0.0, 0.0
            self.stop_holding()
            self._held = tuple(self.claims)
            for subject in self._held:
                subject.holds += 1

    def stop_holding(self) -> None:
        held, self._held = self._held, ()
        for subject in held:
            self.controller.engine.ledger.let_go(subject)

    def outcome(self, subject: Subject, claim: ChildClaim, aspect: str) -> Any:
        if aspect == "error":
            return super().outcome(subject, claim, aspect)
        entry = self.view.entries.get(self.key)
        if entry is None or subject in self.refusals:
            return False
        live = Live(self.controller, entry)
        if aspect == "synced":
            return entry.meta.deletion_timestamp is None and self.accepted.holds(claim, live)
        return live.is_ours and (
            live.holder_mark == subject.mark
            or bool(live.shared)
            or self.accepted.holds(claim, live)
        )

    def plan(self) -> Request | None:
        if (gap := self.view.gap(self.key[0])) is not None:
            self._unsettle()
            self.wait_for_watch(gap)
            return None
        if self.view.resource is None:
            message = f"cannot create {self.ref}: the server does not serve {self.view.kind}"
            self.controller.parked[self] = None
            self.report(Problem("NotServed", message, self.view.kind))
            return None
        if self.stale:
            return self.fetch(self.view, self.key, self.read_back)
        entry = self.view.entries.get(self.key)
        if entry is not None and self._settled == (entry.resource_version, self.edition):
            self._in_sync()
            return None
        if self.claims:
            entry = entry or self._stranger
            return self._plan_claimed(Live(self.controller, entry) if entry else None)
        self._stranger = None
        if entry is None:
            return None
        live = Live(self.controller, entry)
        if live.labelled:
            return plan_removal(self, live)
        self._unpin()
        return None

    def _plan_claimed(self, live: Live | None) -> Request | None:
        if self._surprised:
            # They may have minted a value for it, which must not replace the one that it holds.
            if (behind := next((s for s in self.claims if s.dirty), None)) is not None:
                behind.parked[self] = None
                return None
            self._surprised = False
        holder = elect(self, live)
        claim = self.claims[holder]
        if claim is KEEP and all(other is KEEP for other in self.claims.values()):
            self._stranger, self.refusals = None, {}
            self._in_sync()
            return None
        if live is not None and not live.is_ours and not may_adopt(live, claim):
            self._name_taken(live)
            return None
        if live is not None and live.meta.deletion_timestamp is not None:
            self._unsettle()
            self._poll_if_unwatched(live)
            return None

        arranged = arrange(self, holder, live)
        if not isinstance(arranged, Arrangement):
            return arranged
        holder, claim, holding = arranged
        if live is not None and live.bears(holding, claim) and self.accepted.holds(claim, live):
            self._in_sync()
            return None
        self._unsettle()
        return self._plan_write(holder, claim, holding, live)

    def _plan_write(
        self, holder: Subject, claim: ChildClaim, holding: Holding, live: Live | None
    ) -> Request:
        # The collector acts on a subject's deletion before our watch shows that deletion.
        collected = self._was_live if live is None else self._lost_a_reference(live, holding)
        view = self.controller.subject_view
        if collected and not self._vouched and view and not isinstance(holder.key, str):
            key = holder.key

            def vouch(answer: bytes | None, uid: str) -> None:
                self._vouched = True
                self.learn(view, key, answer, uid)

            return self.fetch(view, key, vouch)

        digest = None if self.view.kind == SECRET else claim.digest
        body = holding.stamp(claim.document(), self.controller, digest)
        if live is not None and self._replacing is not None:
            return self.delete(live) if self._replacing[1] else self._rehearse(body)
        if live is None:
            body["metadata"]["resourceVersion"] = _CREATE_ONLY
        else:
            body["metadata"] |= {
                "uid": live.meta.uid,
                "resourceVersion": live.entry.resource_version,
            }

        edition, alone = self.edition, live is None and len(self.claims) == 1

        def answered(answer: bytes) -> None:
            self._vouched, self._stranger = False, None
            entry = self._take(answer)
            self.accepted.take(claim, entry)
            if alone and holding.is_on(entry.meta):  # spares planning it all again
                self._settled = entry.resource_version, edition
            self.succeeded()

        def failed(error: KubekinError) -> None:
            self._vouched, self._stranger = False, None
            if live and live.is_ours and claim.recreate and _may_be_immutable(error):
                self._replacing = error, False
            elif live is None:
                self.write_failed(error, f"create {self.ref}")
            else:
                self.write_failed(error, f"update {self.ref}{_what_differs(claim, live, error)}")

        def compare(answer: bytes) -> None:
            assert live is not None
            self._doubted = True
            self.accepted.take_if_unchanged(claim, live, answer)

        manager = self.controller.manager
        request = Request("apply", self, self.resource, self.key, answered, failed, body, manager)
        # After a restart, what a webhook removed, or changed in a Secret, looks like drift.
        if live and self.controller.engine.dry_runs and not (self._doubted or self.accepted.uid):
            unchanged = live.meta.annotations.get(marks.DIGEST) == digest
            if unchanged and live.is_ours and live.bears(holding, claim):
                request.dry_run, request.answered = True, compare
        return request

    def _rehearse(self, body: dict[str, Any]) -> Request:
        """Content that is valid as a new object, but not as an update, changes a fixed field."""

        def passed(_: bytes | None = None) -> None:
            if self._replacing is not None:
                self._replacing = self._replacing[0], True

        def failed(error: KubekinError) -> None:
            if isinstance(error, ApiError) and error.reason == "AlreadyExists":
                passed()  # the name is checked last
            else:
                self._replacing = None
                self.fail(error, f"replace {self.ref}")

        manager = self.controller.manager
        return Request("rehearse", self, self.resource, self.key, passed, failed, body, manager)

    def delete(self, live: Live) -> Request:
        cache, kind, uid = self.controller.engine.cache, self.view.kind, live.meta.uid

        def answered(answer: bytes) -> None:
            self._replacing = None
            if metadata_of(answer).deletion_timestamp is None:
                cache.vanish(kind, self.key, uid)
            else:
                cache.observe(kind, answer)
            self.succeeded()

        def failed(error: KubekinError) -> None:
            self._replacing = None
            if isinstance(error, ApiError) and error.status == 404 and not self.failures:
                self.stale, self.failures = True, 1  # most likely the collector was first
            else:
                self.write_failed(error, f"delete {self.ref}")

        guards = {"uid": uid, "resourceVersion": live.entry.resource_version}
        return Request("delete", self, self.resource, self.key, answered, failed, guards)

    def read_back(self, answer: bytes | None, uid: str) -> None:
        self._stranger = None
        if answer is not None and self.claims:
            head = identify(answer)
            live = Live(self.controller, decode(answer, head.resource_version, (), Keep.WHOLE))
            if not live.labelled:  # so no watch of ours sees it
                if live.is_ours or any(may_adopt(live, claim) for claim in self.claims.values()):
                    for source in self.view.sources:
                        source.observe(answer, head, pin=True)
                else:
                    self._stranger = live.entry
        super().read_back(answer, uid)
        self._surprised = not uid and self.key in self.view.entries
        self.stop_holding()

    def _take(self, answer: bytes) -> Entry:
        head = self.controller.engine.cache.observe(self.view.kind, answer)
        entry = self.view.entries.get(self.key)
        if entry is not None and entry.resource_version == head.resource_version:
            return entry
        return decode(answer, head.resource_version, (), Keep.WHOLE)

    # When it cannot be ours.

    def held_by_another(self, holder: str) -> None:
        taken = Problem("NameTaken", f"{self.ref} is held by {holder}", self.view.kind)
        self.refuse({s: taken for s, claim in self.claims.items() if claim is not KEEP})
        self._in_sync()

    def _name_taken(self, live: Live) -> None:
        self._unsettle()
        message = why_not_ours(live, self.ref, self.resource)
        self.report(Problem("NameTaken", message, self.view.kind))
        self._unpin()
        self._poll_if_unwatched(live)

    def _unpin(self) -> None:
        for source in self.view.sources:
            source.unpin(self.key)

    def _poll_if_unwatched(self, live: Live) -> None:
        if not live.labelled:
            self._stranger, self.stale = None, True
            self.back_off(0.25)
            self.controller.engine.ledger.timers.set(self, self.retry_at)

    def others_are_deciding(self) -> bool:
        """Wait for the subjects that were already due to run when this target was first seen."""
        if self._cutoff is None:
            self._cutoff = self.controller.engine.tick()
        if next(iter(self.controller.held.values()), self._cutoff) >= self._cutoff:
            return False
        self.look_again(_WHILE_OTHERS_DECIDE)
        return True

    def look_again(self, seconds: float) -> None:
        engine = self.controller.engine
        engine.ledger.timers.set(self, engine.clock.monotonic() + seconds)

    # Whether it is as declared.

    def _lost_a_reference(self, live: Live, holding: Holding) -> bool:
        return live.holder_mark == holding.owner and not all(
            live.refers_to(reference.uid) for reference in holding.references
        )

    def _in_sync(self) -> None:
        super()._in_sync()
        self.leavers, self._replacing, self._cutoff = (), None, None
        for subject in self.claims:
            if subject in self.refusals:
                self.unsettle(subject)
            else:
                self._settle(subject)

    def _settle(self, subject: Subject) -> None:
        if self in subject.unsettled:
            del subject.unsettled[self]
            if not subject.unsettled:
                subject.unsettled.clear()  # gives the memory back
                self.controller.engine.ledger.unpark(subject)

    def _unsettle(self) -> None:
        for subject in self.claims:
            self.unsettle(subject)

    def unsettle(self, subject: Subject) -> None:
        if self.claims[subject].independent:
            self._settle(subject)
        else:
            subject.unsettled[self] = None

    def describe_fight(self) -> str:
        entry = self.view.entries.get(self.key)
        claim = self.claims.get(self.holder) if self.holder else None
        if claim is not None and entry is None and self._was_live:
            what = f"{self.ref} keeps being deleted"
        elif claim and entry and self.accepted.is_for(claim):
            rival, field = self.accepted.rival(Live(self.controller, entry))
            who = f"the field manager {rival!r}" if rival else "something"
            what = f"{who} keeps changing {f'{field} of ' if field else ''}{self.ref}"
        else:
            what = f"what is declared for {self.ref} never settles"
        return f"{what}; writing it less often"


def _what_differs(claim: ChildClaim, live: Live, error: KubekinError) -> str:
    """The server often says only that something in `spec` may not change."""
    found = list(differing(claim.document(), live.document)) if _may_be_immutable(error) else []
    found[_MOST_FIELDS_NAMED:] = ["and more"] * (len(found) > _MOST_FIELDS_NAMED)
    return f" (it differs in {', '.join(found)})" if found else ""


def _may_be_immutable(error: KubekinError) -> bool:
    refused = isinstance(error, ApiError) and error.status == 422
    return refused and "metadata.ownerReferences" not in str(error)
