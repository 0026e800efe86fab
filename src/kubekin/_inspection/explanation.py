"""The answer to `kubekin explain`: the subjects behind one name."""

from collections.abc import Hashable, Iterator

from kubekin._cache.view import View
from kubekin._engine.engine import Engine
from kubekin._engine.indexes import IndexRead
from kubekin._engine.reads import ObjectRead, QueryRead
from kubekin._engine.reports import Problem
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError
from kubekin._inspection.accounts import Account, Thing, account_of, thing_of
from kubekin._inspection.history import History
from kubekin._inspection.names import Name, parse_name
from kubekin._inspection.readings import targets_of
from kubekin._model.struct import Struct

DEV_ADDRESS = "127.0.0.1:7845"

_MOST = 20


class Story(Struct):
    account: Account
    origin: str | None  # the last cause that was not one of our own writes
    history: list[tuple[float, str]]


class Tie(Struct):
    """Another subject's interest in the object."""

    thing: Thing
    how: str
    controller: str
    subject: Thing
    problem: str | None = None


class Explanation(Struct):
    stories: list[Story]  # of the subjects that have this name
    ties: list[Tie]
    left_out: int
    problems: list[str]  # the operator's own


def explain(engine: Engine, history: History, text: str, namespace: str | None) -> Explanation:
    name = parse_name(text, engine, namespace)
    subjects = [
        subject
        for controller in engine.controllers
        for key, subject in controller.subjects.items()
        if (isinstance(key, str) or key[1] == name.name) and name.matches(thing_of(subject))
    ]
    ties = [tie for tie in dict.fromkeys(_ties(engine, name)) if tie.subject != tie.thing]
    problems = [problem.message for problem in engine.health.problems]
    if not subjects and not ties:
        where = f" in {name.namespace}" if name.namespace else ""
        why = f"; but {problems[0]}" if problems else ": check the name"
        if not any(controller.active for controller in engine.controllers):
            why = ": it is not at work yet, or is not the leader"
        raise KubekinError(
            f"{engine.operator} neither runs for, reads nor writes {text}{where}{why}"
        )
    return Explanation(
        stories=[
            Story(account=account_of(s), origin=history.origin(s), history=history.of(s))
            for s in subjects[:_MOST]
        ],
        ties=ties[:_MOST],
        left_out=len(subjects[_MOST:]) + len(ties[_MOST:]),
        problems=problems,
    )


def _ties(engine: Engine, name: Name) -> Iterator[Tie]:
    for target in targets_of(engine):
        if target.key[1] == name.name and name.matches(
            thing := Thing.of(target.view.kind, target.key)
        ):
            for subject in target.claims:
                how = "child of" if target.is_child else "status from"
                yield _tie(thing, how, subject, target.refusals.get(subject) or target.problem)
    namesakes: dict[View, list[Thing]] = {}
    for read in engine.reads.readers:
        for thing, how in _objects_in(read, name, namesakes):
            for subject in _subjects_reading(engine, read):
                yield _tie(thing, how, subject)


def _objects_in(
    read: Hashable, name: Name, namesakes: dict[View, list[Thing]]
) -> Iterator[tuple[Thing, str]]:
    if isinstance(read, ObjectRead):
        if read.key[1] == name.name and name.matches(thing := Thing.of(read.view.kind, read.key)):
            yield thing, "read by" if read.key in read.view.entries else "missed by"
    elif isinstance(read, QueryRead | IndexRead):
        view = read.view if isinstance(read, QueryRead) else read.state.view
        if view not in namesakes:
            things = (Thing.of(view.kind, key) for key in view.entries if key[1] == name.name)
            namesakes[view] = [thing for thing in things if name.matches(thing)]
        for thing in namesakes[view]:
            key = (thing.namespace, thing.name)
            if isinstance(read, IndexRead):
                found = read.key is not None and key in read.state.members.get(read.key, ())
            else:
                labels = view.entries[key].meta.labels
                found = read.namespace in (None, key[0]) and read.selector.matches(labels)
            if found:
                yield thing, "read by"


def _subjects_reading(engine: Engine, read: Hashable) -> Iterator[Subject]:
    seen, pending = {read}, [read]
    while pending:
        for reader in engine.reads.readers.get(pending.pop(), ()):
            if reader not in seen:
                seen.add(reader)
                pending.append(reader)
                if isinstance(reader, Subject):
                    yield reader


def _tie(thing: Thing, how: str, subject: Subject, problem: Problem | None = None) -> Tie:
    return Tie(
        thing=thing,
        how=how,
        controller=subject.controller.name,
        subject=thing_of(subject),
        problem=problem.message if problem else None,
    )
