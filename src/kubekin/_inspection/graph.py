"""Subjects, what they read, their children and their status claims, as nodes and edges."""

from collections.abc import Iterable, Iterator
from typing import Literal

from kubekin._engine.engine import Engine
from kubekin._inspection.accounts import Account, ConditionClaim, Thing, account_of
from kubekin._inspection.names import Name
from kubekin._model.struct import Struct

Relation = Literal["reads", "misses", "owns", "status"]


class Edge(Struct):
    """From a subject. A claim on its own status leads back to itself."""

    source: int
    target: int
    relation: Relation
    controller: str
    conditions: list[ConditionClaim] = []
    problem: str | None = None


class Vertex(Struct):
    id: int
    object: Thing
    role: Literal["subject", "child", "related", "missing"]
    controllers: list[str] = []
    troubles: dict[str, str] = {}  # by controller


class Graph(Struct):
    nodes: list[Vertex]
    edges: list[Edge]
    problems: list[str]


_Link = tuple[Account, Thing, Relation, list[ConditionClaim], str | None]


def graph_of(engine: Engine, problems: list[str], around: Name | None = None) -> Graph:
    """`around` keeps one object's own edges, and all those of the subjects that write it."""
    accounts = [account_of(s) for c in engine.controllers for s in c.subjects.values()]
    accounts.sort(key=lambda a: (a.subject.kind, a.subject.namespace, a.subject.name))
    links = [link for account in accounts for link in _links(account)]
    if around is not None:
        near = {a.subject for a in accounts if around.matches(a.subject)}
        near |= {
            a.subject for a, thing, how, *_ in links if around.matches(thing) and how == "owns"
        }
        touching = {a.subject for a, thing, *_ in links if around.matches(thing)}
        accounts = [account for account in accounts if account.subject in near | touching]
        links = [
            (account, thing, *rest)  # type: ignore[misc]
            for account, thing, *rest in links
            if account.subject in near
            or around.matches(thing)
            or (thing == account.subject and thing in touching)
        ]
    nodes = _nodes(accounts, links)
    edges = [
        Edge(
            source=nodes[account.subject].id,
            target=nodes[thing].id,
            relation=relation,
            controller=account.controller,
            conditions=conditions,
            problem=problem,
        )
        for account, thing, relation, conditions, problem in links
    ]
    return Graph(nodes=list(nodes.values()), edges=edges, problems=problems)


def _links(account: Account) -> Iterator[_Link]:
    own = {account.subject, *(child.thing for child in account.children)}
    read: dict[Thing, Relation] = {}
    for each in account.reads:
        read |= {each.missed: "misses"} if each.missed else dict.fromkeys(each.found, "reads")
    for thing, relation in read.items():
        if thing not in own:
            yield account, thing, relation, [], None
    for child in account.children:
        yield account, child.thing, "owns", [], child.problem
    for claim in account.statuses:
        yield account, claim.thing, "status", claim.conditions, claim.problem


def _nodes(accounts: list[Account], links: Iterable[_Link]) -> dict[Thing, Vertex]:
    nodes: dict[Thing, Vertex] = {}
    for account in accounts:
        thing = account.subject
        node = nodes.setdefault(thing, Vertex(id=len(nodes), object=thing, role="subject"))
        node.controllers.append(account.controller)
        if account.failure:
            node.troubles[account.controller] = f"fails: {account.failure}"
        elif account.waits_for:
            node.troubles[account.controller] = f"waits for {account.waits_for}"
    for _, thing, relation, *_ in sorted(links, key=lambda link: link[2] != "owns"):
        role = "child" if relation == "owns" else "missing" if relation == "misses" else "related"
        nodes.setdefault(thing, Vertex(id=len(nodes), object=thing, role=role))  # type: ignore[arg-type]
    return nodes
