"""One object's status: the claims on it merged, and what is withdrawn or carried forward."""

from typing import TYPE_CHECKING, Any

import msgspec

from kubekin._cache.entry import Entry, Key
from kubekin._cache.view import View
from kubekin._engine import marks
from kubekin._engine.fieldset import Path, managers_of
from kubekin._engine.reports import Problem, problem_from
from kubekin._engine.status.claim import StatusClaim
from kubekin._engine.status.edit import UNRECORDED, Edit, Write
from kubekin._engine.status.layout import Layout, is_untracked, names_in
from kubekin._engine.status.merge import Merge, shown
from kubekin._engine.status.values import normal
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request, Target
from kubekin._errors import KubekinError
from kubekin._model.kinds import Kind
from kubekin._model.wire import timestamp

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller

_NONE: frozenset[Path] = frozenset()


class _StatusOnly(msgspec.Struct, gc=False):
    status: Any = None


_STATUS = msgspec.json.Decoder(_StatusOnly)


def may_hold_claims(controller: "Controller", kind: Kind, entry: Entry | None) -> bool:
    """A quick test that spares most objects of a kind a target of their own."""
    if entry is None:
        return False
    markers = controller.status[kind][1].entries.values()
    signs = [controller.manager[:100], *(value for m in markers for value in m.values)]
    return any(sign.encode() in entry.body for sign in signs)


class StatusTarget(Target[StatusClaim]):
    is_child = False

    __slots__ = (
        "_chased",
        "_contested",
        "_entries",
        "_ever_claimed",
        "_holds",
        "_identity",
        "_inherited",
        "_must_patch",
        "_settled",
        "accepted",
        "surveyed",
    )

    def __init__(self, controller: "Controller", view: View, key: Key) -> None:
        super().__init__(controller, view, key)
        self._identity: tuple[str, str] | None = None  # the UID and manager that the rest is about
        self._inherited = _NONE  # ours when first seen, and claimed by nobody since
        self._ever_claimed = _NONE
        self._entries = _NONE  # of shared lists, known to be ours
        self.accepted: dict[Path, tuple[Any, Any]] = {}  # what we sent, and what was stored
        self._holds = False  # something of ours is on the object
        self.surveyed = False  # found at start-up, and not looked at yet
        self._chased = 0
        self._must_patch = False
        self._contested: tuple[Path, str | None] | None = None
        self._settled: str | None = None  # a version at which there was nothing to do

    @property
    def needed(self) -> bool:
        return bool(self.claims) or self._holds

    @property
    def subject(self) -> Subject | None:
        """The subject that this object is, if any."""
        return self.controller.subjects.get(self.key) if self._is_subject_kind else None

    @property
    def _is_subject_kind(self) -> bool:
        return self.controller.is_subject_kind(self.view.kind)

    @property
    def leader(self) -> Subject | None:
        """The subject that has other writes to try first, since this status may report on them."""
        if (subject := self.subject) is not None:
            borrowing = subject.borrowing and self not in subject.borrowing
            return subject if subject.busy or borrowing else None
        only = next(iter(self.claims)) if len(self.claims) == 1 else None
        return only if only is not None and only.busy else None

    @property
    def layout(self) -> Layout:
        return self.controller.layout(self.view.kind)

    def claims_changed(self, depth: int, now: float) -> None:
        super().claims_changed(depth, now)
        self._must_patch, self._settled = False, None

    def plan(self) -> Request | None:
        request = self._plan()
        denied = self.problem is not None and self.problem.reason == "Forbidden" and self.needed
        self.controller.engine.health.status_denied(self, denied)
        return request

    def _plan(self) -> Request | None:
        if (gap := self.view.gap(self.key[0])) is not None:
            self._holds = True
            self.wait_for_watch(gap)
            return None
        entry = self.view.entries.get(self.key)
        subject = self.subject
        if entry is None and self.awaited_by and self._is_behind(0):
            return self.fetch(self.view, self.key, self.read_back)
        if entry is None or (subject is not None and subject.terminating and not self.claims):
            self._holds = self.stale = self.unsure = False
            self._in_sync()
            return None
        if self.stale:
            return self.fetch(self.view, self.key, self.read_back)
        if entry.resource_version == self._settled:
            return None
        if not self.resource.has_status:
            self._lacks_subresource()
            return None

        edit, manager = self._look(entry, subject)
        first_look = self._identity != (entry.meta.uid, manager)
        if first_look:
            self._identity = entry.meta.uid, manager
            self._entries, self.accepted = _NONE, {}
        mine = {path for path in edit.pieces if self._is_mine(edit, path, manager)}
        if first_look:
            self._inherited = frozenset(mine)
        merge = Merge(self, edit, entry.meta.uid, mine)
        claimed, kept, conflicted = merge.claimed, merge.kept, merge.conflicted
        self.refuse(merge.refusals)
        self.surveyed = False
        if subject is None and self.controller.may_be_anothers_subject(self.view.kind):
            # Another copy of this controller may write here too, under the same manager.
            self._ever_claimed |= claimed
            self._inherited = frozenset(mine - self._ever_claimed)
        self._inherited = self._inherited.intersection(mine).difference(claimed) or _NONE
        # A cleanup that is still owed may need what was written, whoever claims it now.
        owed = self.controller.finalizer in (entry.meta.finalizers or ())
        frozen = subject.terminating if subject is not None else owed and self._is_subject_kind
        carried = set(mine) if frozen else (mine & kept) | self._carried(subject)
        carried.difference_update(edit.wanted)
        stale = {
            path
            for path in mine.difference(edit.wanted, carried, conflicted)
            if normal(edit.pieces[path], self.layout.schema_at(path)) is not None
            and self.accepted.get(path) != (None, edit.pieces[path])
        }
        adopted = (path for path in edit.wanted if self._becomes_ours(edit, path))
        self._entries = frozenset(path for path in (*mine, *adopted) if is_untracked(path)) or _NONE
        must_patch = self._must_patch or not mine.isdisjoint(conflicted)
        write = edit.write(sorted(carried), sorted(stale), manager=manager, must_patch=must_patch)
        self._holds = bool(carried) or write is not None
        if write is None:
            open_ended = carried or any(claimant.dirty for claimant in self.claims)
            self._settled = None if open_ended else entry.resource_version
            self._in_sync()
            return None
        if self._is_behind(entry.version):
            return self.fetch(self.view, self.key, self.read_back)
        first = next(iter(edit.changed), None)
        self._contested = None if first is None else (first, edit.rival(first))
        # Values that we still own may differ only in the form that the server gave them.
        dry_run = (
            first_look
            and self.controller.engine.dry_runs
            and write.applies
            and not stale
            and all(path in mine and path[-1][0] == "f" for path in edit.changed)
        )
        plain = write.applies and len(self.claims) == 1 and not (stale or carried or self.refusals)
        return self._request(entry, write, manager, edit, stale, dry_run=dry_run, plain=plain)

    def _is_behind(self, version: int) -> bool:
        """Another watch of the kind is ahead, so a write would be refused. True once a version."""
        newest = self.controller.engine.cache.newest(self.view.kind, self.key)
        behind, self._chased = newest > max(version, self._chased), newest
        return behind

    def _becomes_ours(self, edit: Edit, path: Path) -> bool:
        """Repeating someone else's entry does not make it ours, where a marker can tell."""
        if not is_untracked(path):
            return False
        undeclared = names_in(path) not in self.layout.markers
        return undeclared or path in edit.changed or self.layout.is_marked(path, edit.wanted[path])

    def _look(self, entry: Entry, subject: Subject | None) -> tuple[Edit, str]:
        controller = self.controller
        limits = controller.engine.limits
        manager = controller.manager
        alone = not limits.selector.requirements and limits.namespaces in ((), self.key[:1])
        if subject is None and not alone:
            manager = marks.borrowing_manager(manager, str(limits))
        borrowers = marks.borrowing_prefix(controller.manager)
        document = entry.document()
        ours, others = [], []
        if not document["metadata"].get("managedFields"):
            others.append(UNRECORDED)
        for managed in managers_of(document):
            if "f:status" not in managed.fields:
                continue
            if managed.manager == manager or (not limits and managed.manager.startswith(borrowers)):
                ours.append(managed)
            elif managed.manager != controller.manager:
                others.append(managed)
        status = document.get("status")
        now = timestamp(controller.engine.clock.now())
        live = status if isinstance(status, dict) else {}
        return Edit(self.layout, live, ours, others, now), manager

    def _is_mine(self, edit: Edit, path: Path, manager: str) -> bool:
        if not is_untracked(path):
            return edit.is_ours(path)
        # Instances with other limits write the same marker, so to them it proves nothing.
        return path in self._entries or (
            manager == self.controller.manager and self.layout.is_marked(path, edit.pieces[path])
        )

    def _carried(self, subject: Subject | None) -> set[Path]:
        """What an earlier process claimed stays until we know that nobody claims it still."""
        controller = self.controller
        if not self._inherited:
            return set()
        if subject is not None and not subject.complete:
            subject.parked[self] = None
        elif not controller.informed and (subject not in self.claims or controller.claims_on_peers):
            controller.carry(self)
        elif subject is not None or not controller.may_be_anothers_subject(self.view.kind):
            return set()
        return set(self._inherited)

    def _request(
        self,
        entry: Entry,
        write: Write,
        manager: str,
        edit: Edit,
        stale: set[Path],
        *,
        dry_run: bool,
        plain: bool,
    ) -> Request:
        """A `plain` write leaves nothing to look at again, if it is stored as it was sent."""
        edition = self.edition
        body: dict[str, Any] = {"metadata": {"resourceVersion": entry.resource_version}}
        if write.status:
            body["status"] = write.status
        if write.applies:
            body |= {"apiVersion": self.view.kind.api_version, "kind": self.view.kind.kind}
            body["metadata"]["name"] = self.key[1]

        def answered(answer: bytes) -> None:
            status = _STATUS.decode(answer).status
            if not dry_run:
                head = self.controller.engine.cache.observe(self.view.kind, answer)
                if plain and status == write.status and edition == self.edition:
                    self._settled, self.accepted, self._holds = head.resource_version, {}, False
                    self.succeeded()
                    self._in_sync()
                    return
            stored = self.layout.pieces(status or {})
            # The server may normalise, default or drop what we send. Do not insist.
            self.accepted = {p: (None, stored[p]) for p in stale if p in stored} | {
                path: (edit.claimed[path], stored.get(path))
                for path, value in edit.wanted.items()
                if stored.get(path) != value
            }
            self.succeeded()

        def failed(error: KubekinError) -> None:
            if write.applies and problem_from(error, self.view.kind, "").reason == "Invalid":
                self._must_patch = True  # an apply cannot withdraw everything that a patch can
                self.controller.engine.rediscover(self.view.kind)
            else:
                self.write_failed(error, f"write the status of {self.ref}")

        verb: Any = "apply" if write.applies else "patch"
        return Request(
            verb, self, self.resource, self.key, answered, failed, body, manager, "status", dry_run
        )

    def _lacks_subresource(self) -> None:
        kind = self.view.kind
        self._holds = False
        if self.claims:
            self.controller.parked[self] = None
            self.controller.engine.rediscover(kind)
            message = (
                f"cannot write the status of {self.ref}: {kind} has no status subresource; "
                "add 'subresources: {status: {}}' to its CRD"
            )
            self.report(Problem("Invalid", message, kind))

    def describe_fight(self) -> str:
        if self._contested is None or self._contested[1] is None:
            what = shown(self._contested[0]) if self._contested else "the status"
            return f"{what} of {self.ref} never settles; writing it less often"
        path, rival = self._contested
        return (
            f"the field manager {rival!r} keeps changing {shown(path)} of {self.ref}; "
            "writing it less often"
        )
