"""What an operator would change: each object before its first write and after its last."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import msgspec

from kubekin._cache.entry import SECRET
from kubekin._engine import marks
from kubekin._engine.failures import describe
from kubekin._engine.fieldset import managers_of, position
from kubekin._engine.output import Address
from kubekin._engine.redaction import redact, redactor
from kubekin._engine.reports import Notice, Ref
from kubekin._engine.run import Blocked
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request, Target
from kubekin._errors import KindNotServedError
from kubekin._inspection.differences import Field, differences
from kubekin._inspection.readings import secrets_of, subjects_behind, targets_of
from kubekin._inspection.rehearsal import NeverSettlesError, Rehearsal
from kubekin._model.kinds import Json, Kind
from kubekin._model.struct import Struct
from kubekin._model.wire import canonical

Action = Literal["create", "update", "replace", "delete", "status"]

_VOLATILE = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


class Change(Struct):
    action: Action
    api_version: str
    kind: str
    namespace: str
    name: str
    controllers: list[str]
    subjects: list[str]
    fields: list[Field]
    checked: bool  # by a server


class Plan(Struct):
    """With problems it is incomplete, whatever its changes."""

    changes: list[Change]
    problems: list[str]
    notes: list[str]
    effects: list[str]  # not run, so what they would do is unknown
    subjects: int


@dataclass
class _Writes:
    before: Json | None
    after: Json | None = None
    declared: Json = field(default_factory=dict)
    manager: str = ""
    deleted: bool = False
    controllers: dict[str, None] = field(default_factory=dict)
    subjects: dict[Subject, None] = field(default_factory=dict)
    owners: list[str] = field(default_factory=list)


class Planner:
    def __init__(self, rehearsal: Rehearsal, secrets: Iterable[Json] = ()) -> None:
        """`secrets` are masked along with those that the operator watches."""
        self._secrets = list(secrets)
        self.engine = rehearsal.engine
        self.tracebacks: dict[Subject, str] = {}
        self._rehearsal = rehearsal
        self._writes: dict[tuple[Address, bool], _Writes] = {}  # True for a status
        self._fetched: dict[Address, bytes] = {}
        self._unsettled: list[str] = []
        rehearsal.answered, self.engine.ran = self._answered, self._ran

    def run(self) -> None:
        try:
            self._rehearsal.settle()
        except NeverSettlesError as error:
            self._unsettled.append(str(error))

    def plan(self, unchecked: Collection[Address] | None) -> Plan:
        """`unchecked` is what the server never saw, or None if there was no server."""
        mask = cache(redactor(self._known_secrets()))
        changes = [
            change
            for (address, is_status), writes in self._writes.items()
            if (change := self._change(address, is_status, writes, unchecked, mask))
        ]
        changes.sort(key=lambda c: (c.action == "status", c.kind, c.namespace, c.name))
        controllers = self.engine.controllers
        return Plan(
            changes=changes,
            problems=self.problems(),
            notes=list(self._notes()),
            effects=self._rehearsal.effects,
            subjects=sum(len(controller.subjects) for controller in controllers),
        )

    def problems(self) -> list[str]:
        found = [
            problem.message
            for kind, problems in self.engine.health.watches.items()
            for problem in problems
            if not self._is_merely_absent(kind)
        ]
        for controller in self.engine.controllers:
            for subject in controller.subjects.values():
                if subject.failure is not None:
                    found.append(f"{controller.name} for {subject} fails: {subject.failure}")
                elif subject.waits_for is not None:
                    what = redact(subject.waits_for, secrets_of(subject))
                    found.append(f"{controller.name} for {subject} waits for {what}")
            if self.engine.stats.total("problems", controller.name, "Internal"):
                found.append(f"kubekin itself failed on an object of {controller.name}")
        found += [bad.message for bad in self.engine.misfit_notices() if self._hides_a_key(bad)]
        for target in targets_of(self.engine):
            stated = [p.message for p in (target.problem, *target.refusals.values()) if p]
            found += stated or ([] if self._unsettled else _obstacles(target))
        return list(dict.fromkeys(found + self._unsettled))

    def _hides_a_key(self, bad: Notice) -> bool:
        """The subject that it belongs to may not exist, so none can say that it waits."""
        indexes = (controller.subject_index for controller in self.engine.controllers)
        key = bad.about.namespace, bad.about.name
        return any(
            index.view.kind == bad.about.kind and key in index.blind for index in indexes if index
        )

    def _notes(self) -> Iterator[str]:
        yield from (
            bad.message for bad in self.engine.misfit_notices() if not self._hides_a_key(bad)
        )
        if (home := self._rehearsal.home) is not None:
            yield f"replicas' reports are read in the namespace {home!r}; see --replica-namespace"
        for kind in self.engine.health.watches:
            if self._is_merely_absent(kind):
                yield f"{kind} is not served; it is optional, and reads as empty"
        for controller in self.engine.controllers:
            yield from sorted(controller._said)
        if self._rehearsal.effects:
            yield f"effects are not run, so this leaves out: {', '.join(self._rehearsal.effects)}"

    def _is_merely_absent(self, kind: Kind) -> bool:
        state = self.engine.cache.kinds[kind]
        optional = all(view.optional for view in state.views.values())
        return optional and isinstance(state.problem, KindNotServedError)

    def _ran(self, subject: Subject, error: BaseException | None) -> None:
        self.tracebacks.pop(subject, None)
        if error is not None and not isinstance(error, Blocked):
            self.tracebacks[subject] = redact(describe(error).traceback, secrets_of(subject))

    def _answered(self, request: Request, answer: bytes | None) -> None:
        target = request.target
        address = (target.view.kind, target.key)
        if request.verb == "get" and answer and request.resource == target.resource:
            self._fetched[address[0], request.key] = answer  # what is adopted is in no cache
        if not request.writes:
            return
        assert answer is not None
        is_status = bool(request.subresource)
        if (address, is_status) not in self._writes:
            entry = target.view.entries.get(target.key)
            existed = entry is not None or "uid" in request.body["metadata"]
            raw = entry.body if entry else self._fetched.get(address)
            before = msgspec.json.decode(raw) if raw and existed else None
            self._writes[address, is_status] = _Writes(before)
        writes = self._writes[address, is_status]
        writes.deleted = writes.deleted or request.verb == "delete"
        writes.after = None if request.verb == "delete" else msgspec.json.decode(answer)
        writes.declared, writes.manager = request.body, target.controller.manager
        writes.controllers[target.controller.name] = None
        subjects, writes.owners = subjects_behind(target)
        writes.subjects |= dict.fromkeys(subjects)

    def _change(
        self,
        address: Address,
        is_status: bool,
        writes: _Writes,
        unchecked: Collection[Address] | None,
        mask: Callable[[str], str],
    ) -> Change | None:
        kind, key = address
        before, after = writes.before, writes.after
        action: Action
        if is_status:
            action = "status"
            sides = [{"status": (side or {}).get("status") or {}} for side in (before, after)]
        elif after is None:
            action, sides = "delete", [{}, {}]
            if before is None:
                return None
        elif before is None:
            # Not the server's answer: its defaults would bury what the function said.
            action, sides = "create", [{}, _without_marks(writes.declared, self.engine.operator)]
        elif writes.deleted:
            # The server cannot try it while the old one is there, so defaults are unknown.
            action, sides = "replace", [_declared_in(before, writes), _content(writes.declared)]
        else:
            action, sides = "update", [_content(before), _content(after)]
        same = not writes.deleted and sides[0] == sides[1]
        if same and before and after and _record(before, is_status) == _record(after, is_status):
            return None  # the server reshapes what we send into what it already has
        return Change(
            action=action,
            api_version=kind.api_version,
            kind=kind.kind,
            namespace=key[0],
            name=key[1],
            controllers=list(writes.controllers),
            subjects=[*map(str, writes.subjects)] or writes.owners,
            fields=differences(sides[0], sides[1], mask, is_secret=kind == SECRET),
            checked=unchecked is not None and address not in unchecked and action != "delete",
        )

    def _known_secrets(self) -> Iterable[Any]:
        """Whoever read them: a copy may be an earlier version's, or another controller's."""
        secrets: list[Any] = list(self._secrets)
        if (state := self.engine.cache.kinds.get(SECRET)) is not None:
            secrets += [each for view in state.views.values() for each in view.objects.values()]
        for ((kind, _), _), writes in self._writes.items():
            if kind == SECRET:
                secrets += filter(None, (writes.before, writes.declared))
        for controller in self.engine.controllers:
            for subject in controller.subjects.values():
                secrets += subject.secrets
        return {id(secret): secret for secret in secrets}.values()


def _obstacles(target: Target[Any]) -> list[str]:
    """Why a write that is to come could not be planned, though nothing refused it."""
    entry = target.view.entries.get(target.key)
    if target.is_child and target.claims and entry and entry.meta.deletion_timestamp:
        return [f"{target.ref} is being deleted, and cannot be written until it is gone"]
    if target.controller.engine.ledger.timers.deadline(target) is not None:
        return [f"what becomes of {target.ref} is not decided yet"]
    return []


def title_of(change: Change) -> str:
    return str(Ref(Kind(change.api_version, change.kind), change.namespace, change.name))


def _declared_in(before: Json, writes: _Writes) -> Json:
    """The part of an object that its controller had declared."""
    fields = next(
        (
            m.fields
            for m in managers_of(before)
            if m.manager == writes.manager and not m.subresource
        ),
        {},
    )
    return _content(_owned(before, fields))


def _owned(value: Any, fields: Json) -> Any:
    steps = [step for step in fields if step != "."]
    if steps and isinstance(value, dict):
        return {s[2:]: _owned(value[s[2:]], fields[s]) for s in steps if s[2:] in value}
    if steps and isinstance(value, list):
        places = sorted((at, s) for s in steps if (at := position(value, s)) is not None)
        return [_owned(value[at], fields[step]) for at, step in places]
    return value


def _record(document: Json, is_status: bool) -> tuple[str | None, list[bytes]]:
    """What was declared, and by whom."""
    metadata = document["metadata"]
    digest = None if is_status else metadata.get("annotations", {}).get(marks.DIGEST)
    owners = (_without(each, ["time"]) for each in metadata.get("managedFields", ()))
    return digest, sorted(map(canonical, owners))


def _content(document: Json) -> Json:
    content = {k: v for k, v in document.items() if k not in ("apiVersion", "kind", "status")}
    unsaid = (*_VOLATILE, "name", "namespace")
    metadata = {k: v for k, v in document.get("metadata", {}).items() if k not in unsaid}
    metadata["annotations"] = _without(metadata.get("annotations", {}), [marks.DIGEST])
    content["metadata"] = {name: value for name, value in metadata.items() if value}
    return content


def _without_marks(document: Json, operator: str) -> Json:
    content = _content(document)
    metadata = content.pop("metadata")
    labels = metadata.get("labels", {})
    holder = labels.get(marks.OWNER_LABEL)
    usual = [marks.MANAGED_BY_LABEL] if labels.get(marks.MANAGED_BY_LABEL) == operator else []
    metadata["labels"] = _without(labels, [*marks.LABELS, *usual])
    metadata["annotations"] = _without(metadata.get("annotations", {}), marks.ANNOTATIONS)
    references = metadata.get("ownerReferences", ())
    metadata["ownerReferences"] = [each for each in references if each.get("uid") != holder]
    rest = {name: value for name, value in metadata.items() if value}
    return ({"metadata": rest} if rest else {}) | content


def _without(values: Json, names: Collection[str]) -> Json:
    return {name: value for name, value in values.items() if name not in names}
