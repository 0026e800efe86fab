"""A queue in which fresh changes go ahead of the start-up backlog, without starving it."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_BACKLOG_TURN = 4  # one turn in so many goes to the backlog


class Lanes(Generic[T]):
    def __init__(self) -> None:
        self._fresh: OrderedDict[T, None] = OrderedDict()
        self._backlog: OrderedDict[T, None] = OrderedDict()
        self._turn = 0

    def __len__(self) -> int:
        return len(self._fresh) + len(self._backlog)

    def __contains__(self, item: T) -> bool:
        return item in self._fresh or item in self._backlog

    def put(self, item: T, *, fresh: bool, front: bool = False) -> None:
        """An item is queued once, and never moves to the slower lane."""
        if fresh:
            self._backlog.pop(item, None)
        lane = self._fresh if fresh or item in self._fresh else self._backlog
        lane[item] = None
        if front:
            lane.move_to_end(item, last=False)

    def discard(self, item: T) -> None:
        self._fresh.pop(item, None)
        self._backlog.pop(item, None)

    def take(self) -> T:
        self._turn = (self._turn + 1) % _BACKLOG_TURN
        backlog = self._backlog and (not self._fresh or not self._turn)
        return (self._backlog if backlog else self._fresh).popitem(last=False)[0]
