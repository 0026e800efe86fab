"""A subject's state as plain data: what `explain` tells and `graph` draws.

It holds names, paths and conditions, and no other part of any object.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from kubekin._engine.children.claim import KEEP
from kubekin._engine.derived import Node
from kubekin._engine.fieldset import show
from kubekin._engine.indexes import IndexRead
from kubekin._engine.reads import ObjectRead, QueryRead
from kubekin._engine.redaction import redactor
from kubekin._engine.reports import Cause, Ref
from kubekin._engine.status.claim import StatusClaim
from kubekin._engine.subject import Subject
from kubekin._engine.target import Target
from kubekin._inspection.readings import keys_of, reads_of, secrets_of
from kubekin._model.kinds import Kind
from kubekin._model.struct import Struct

Mask = Callable[[str], str]


class Thing(Struct):
    """An object, or a subject that is not one: its kind is then `key` or `controller`."""

    kind: str
    name: str
    namespace: str = ""
    group: str = ""

    @classmethod
    def of(cls, kind: Kind, key: tuple[str, str]) -> "Thing":
        return cls(kind=kind.kind, group=kind.group, namespace=key[0], name=key[1])

    @property
    def place(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.place}"


class Read(Struct):
    query: str  # empty for a get
    found: list[Thing]
    missed: Thing | None = None
    via: str = ""  # the derived function that made it


class ConditionClaim(Struct):
    type: str
    status: str
    reason: str
    message: str

    def __str__(self) -> str:
        plain = self.status == "True" or self.reason in ("", self.type)
        return f"{self.type}={self.status}{'' if plain else f' ({self.reason})'}"


class Claimed(Struct):
    """A child, or a claim on a status."""

    thing: Thing
    state: str
    problem: str | None
    fields: list[str] = []
    conditions: list[ConditionClaim] = []


class Account(Struct):
    controller: str
    subject: Thing
    causes: list[str]
    reads: list[Read]
    children: list[Claimed]
    statuses: list[Claimed]
    waits_for: str | None
    failure: str | None
    next_run_in: float | None


def thing_of(subject: Subject) -> Thing:
    if (ref := subject.ref) is not None:
        return Thing.of(ref.kind, (ref.namespace, ref.name))
    if subject.controller.subject_view is None:
        return Thing(kind="controller", name=subject.controller.name)
    return Thing(kind="key", name=str(subject.key))


def account_of(subject: Subject) -> Account:
    engine = subject.controller.engine
    mask = redactor(secrets_of(subject))
    claimed = [(target.is_child, _claimed(subject, target, mask)) for target in subject.targets]
    reads = (_read(read, via, mask) for read, via in reads_of(subject))
    deadline = engine.timers.deadline(subject)
    waits_for = None if subject.failure else subject.waits_for
    if subject.terminating and subject.controller.spec.effect is None:
        waits_for = "its deletion to finish"
    return Account(
        controller=subject.controller.name,
        subject=thing_of(subject),
        causes=causes_of(subject),
        reads=list({(r.query, r.missed, *r.found): r for r in reads if r}.values()),
        children=[each for is_child, each in claimed if is_child],
        statuses=[each for is_child, each in claimed if not is_child],
        waits_for=waits_for and mask(waits_for),
        failure=subject.failure,
        next_run_in=None if deadline is None else max(deadline - engine.clock.monotonic(), 0),
    )


def causes_of(subject: Subject) -> list[str]:
    """Outside changes first."""
    causes = sorted(subject.last_causes, key=lambda cause: cause.depth)
    return list(dict.fromkeys(map(_cause, causes)))


def _cause(cause: Cause) -> str:
    if not isinstance(cause.what, Ref):
        return cause.what
    return f"our own write to {cause.what}" if cause.depth else f"a change to {cause.what}"


def _read(read: Hashable, node: Node | None, mask: Mask) -> Read | None:
    found = [Thing.of(view.kind, key) for view, key in keys_of(read)]
    via = f"{node.call.function.__name__}()" if node else ""  # its arguments could be anything
    if isinstance(read, ObjectRead):
        namespace, name = read.key
        missed = None if found else Thing.of(read.view.kind, (namespace, mask(name)))
        return Read(query="", found=found, missed=missed, via=via)
    if isinstance(read, QueryRead):
        query = f"every {read.view.kind.kind}"
        query += f" in {read.namespace}" if read.namespace else ""
        query += f" with {mask(str(read.selector))}" if read.selector.requirements else ""
    elif isinstance(read, IndexRead) and read.key is not None:
        query = f"{read.state.index._name}[{mask(read.key)!r}]"
    else:
        return None
    return Read(query=query, found=found, via=via)


def _claimed(subject: Subject, target: Target[Any], mask: Mask) -> Claimed:
    claim = target.claims[subject]
    problem = target.refusals.get(subject) or target.problem
    if problem is not None:
        state = "stuck"
    elif claim is KEEP:
        state = "kept as it is"
    elif target.damper.fighting and target.delayed:
        state = "contested"
    else:
        state = "pending" if target in subject.unsettled or target in subject.batch else "in sync"
    fields: list[str] = []
    conditions: list[ConditionClaim] = []
    for path, value in claim.values.items() if isinstance(claim, StatusClaim) else ():
        is_condition = len(path) > 1 and path[-2] == "f:conditions"
        conditions += _conditions([value] if is_condition else value, mask, within=is_condition)
        if not is_condition:
            # An entry of a shared list is named by its whole content.
            fields.append(mask(f"{show(path[:-1])}[]" if path[-1][0] in "ev" else show(path)))
    return Claimed(
        thing=Thing.of(target.view.kind, target.key),
        state=state,
        problem=problem.message if problem else None,
        fields=list(dict.fromkeys(fields)),
        conditions=list(dict.fromkeys(conditions)),
    )


def _conditions(value: Any, mask: Mask, *, within: bool) -> Iterator[ConditionClaim]:
    if isinstance(value, list):
        for entry in value:
            if within and isinstance(entry, dict):
                names = ConditionClaim.__struct_fields__
                yield ConditionClaim(**{name: mask(str(entry.get(name, ""))) for name in names})
            else:
                yield from _conditions(entry, mask, within=False)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _conditions(item, mask, within=name == "conditions")
