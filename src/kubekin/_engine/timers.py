"""The clock, deadlines and backoff."""

import heapq
import itertools
import time
from collections.abc import Hashable, Iterator
from datetime import UTC, datetime
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Clock:
    def monotonic(self) -> float:
        return time.monotonic()

    def now(self) -> datetime:
        return datetime.now(UTC)


class Timers(Generic[T]):
    """At most one deadline for each item."""

    def __init__(self) -> None:
        self._deadlines: dict[T, float] = {}
        self._heap: list[tuple[float, int, T]] = []  # may hold superseded deadlines
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._deadlines)

    def set(self, item: T, deadline: float) -> None:
        if self._deadlines.get(item) != deadline:
            self._deadlines[item] = deadline
            heapq.heappush(self._heap, (deadline, next(self._order), item))
            self._compact()

    def cancel(self, item: T) -> None:
        if self._deadlines.pop(item, None) is not None:
            self._compact()

    def deadline(self, item: T) -> float | None:
        return self._deadlines.get(item)

    def earliest(self) -> float | None:
        heap = self._heap
        while heap and self._deadlines.get(heap[0][2]) != heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def due(self, now: float) -> Iterator[T]:
        while (deadline := self.earliest()) is not None and deadline <= now:
            item = heapq.heappop(self._heap)[2]
            del self._deadlines[item]
            yield item

    def _compact(self) -> None:
        if len(self._heap) > 2 * len(self._deadlines) + 16:
            self._heap = [(at, next(self._order), item) for item, at in self._deadlines.items()]
            heapq.heapify(self._heap)


def backoff(failures: int, first: float, longest: float) -> float:
    return float(min(first * 2 ** min(failures - 1, 30), longest))
