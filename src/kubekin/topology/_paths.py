"""Walks over the graph. They are lazy, use no recursion, and end on cycles."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from kubekin.topology._edges import neighbours
from kubekin.topology._locator import Locator, in_order
from kubekin.topology._nodes import has
from kubekin.topology._stores import Store, memoised

Path: TypeAlias = tuple[Locator, ...]
Step: TypeAlias = Callable[[Locator], Sequence[Locator]]


def stepper(store: Store, kinds: frozenset[str], *, up: bool) -> Step:
    return lambda node: neighbours(store, node, up, kinds)


def reachable(starts: Iterable[Locator], step: Step) -> dict[Locator, Sequence[Locator]]:
    """Each node that is reached, the starts included, and where it leads."""
    reached: dict[Locator, Sequence[Locator]] = {}
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in reached:
            reached[node] = step(node)
            pending.extend(reached[node])
    return reached


def extensions(path: Path, step: Step) -> Iterator[Path]:
    """Each way to go on from the end of a path until only a loop could follow."""
    trail = dict.fromkeys(path[:-1])
    choices = [iter(path[-1:])]
    while choices:
        node = next(choices[-1], None)
        if node is None:
            choices.pop()
            if choices:
                trail.popitem()
            continue
        trail[node] = None
        onward = [each for each in step(node) if each not in trail]
        if not onward:
            yield tuple(trail)
        choices.append(iter(onward))


def paths_to(store: Store, node: Locator, kinds: frozenset[str]) -> Iterator[Path]:
    return (path[::-1] for path in extensions((node,), stepper(store, kinds, up=True)))


def paths_through(store: Store, node: Locator, kinds: frozenset[str]) -> Iterator[Path]:
    for above in paths_to(store, node, kinds):
        yield from extensions(above, stepper(store, kinds, up=False))


def paths_between(
    store: Store, start: Locator, end: Locator, kinds: frozenset[str]
) -> Iterator[Path]:
    if corridor := _corridor(store, start, end, kinds):
        yield from (p for p in extensions((start,), corridor.__getitem__) if p[-1] == end)


@memoised
def _corridor(
    store: Store, start: Locator, end: Locator, kinds: frozenset[str]
) -> dict[Locator, Sequence[Locator]]:
    """The nodes that lie between two, each with its children among them.

    The search goes upwards, because a graph fans out downwards: a class has every Gateway.
    """
    if not has(store, end):
        return {}
    parents = stepper(store, kinds, up=True)
    above = reachable([end], lambda node: () if node == start else parents(node))
    if start not in above:
        return {}
    children: dict[Locator, list[Locator]] = {node: [] for node in above}
    for node, its_parents in above.items():
        for parent in its_parents:
            children[parent].append(node)
    return reachable([start], lambda node: () if node == end else in_order(children[node]))
