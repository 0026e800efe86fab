"""The faults to try, given what the operator did without any."""

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import count
from typing import NamedTuple, TypeAlias

from kubekin.testing._convergence.life import Life
from kubekin.testing._convergence.mortal import Stream
from kubekin.testing._convergence.state import State
from kubekin.testing._relay.requests import Request

_Injector: TypeAlias = Callable[[Life], AbstractContextManager[object]]

_LONGEST_LAG = 0.03


class Outcome(NamedTuple):
    """What one step led to."""

    state: State
    writes: int  # the most that the operator made between two rests, without Events
    changed: set[str]  # the resources that anybody wrote to
    streams: set[Stream]


class Trial(NamedTuple):
    """One round. The fault strikes anew in each window of steps, and ends with it."""

    name: str
    windows: Sequence[range]
    inject: _Injector


CLEAN = Trial("none", (), nullcontext)
RESTARTED = Trial("a restart after every step", (), nullcontext)


def trials_for(clean: Sequence[Outcome], seed: int, most: int | None) -> list[Trial]:
    steps = range(len(clean))
    alone = [range(step, step + 1) for step in steps]
    # Across two steps, the state between them is never seen. Two rounds cover every such pair.
    paired = [[range(step, step + 2) for step in steps[first:-1:2]] for first in (0, 1)]
    streams = sorted({stream for outcome in clean for stream in outcome.streams})

    trials = [
        Trial("every answer to a write is lost once", alone, _answers_lost),
        Trial("events and answers come out of order", alone, partial(_reordered, seed)),
    ]
    for windows in (alone, *paired):
        trials.append(Trial("the operator is down", windows, _down))
        for number in range(1, max(outcome.writes for outcome in clean) + 1):
            struck = [window for window in windows if clean[window.start].writes >= number]
            trials.append(Trial(f"killed after write {number}", struck, partial(_killed, number)))
        for stream in streams:
            struck = [w for w in windows if any(stream.resource in clean[i].changed for i in w)]
            trials.append(
                Trial(f"the watch of {stream} is stale", struck, partial(_stale, [stream]))
            )
        trials.append(Trial("every watch loses its events", windows, partial(_lossy, streams)))

    trials = [trial for trial in trials if trial.windows]
    if most is not None and most < len(trials):
        trials = random.Random(seed).sample(trials, most)
    # This comes first, so that what differs by chance is not blamed on a fault.
    return [RESTARTED, *trials]


@contextmanager
def _down(life: Life) -> Iterator[None]:
    life.kill()
    yield


@contextmanager
def _killed(number: int, life: Life) -> Iterator[None]:
    writes = count(1)
    life.is_fatal = lambda write: write.resource != "events" and next(writes) == number
    yield
    life.is_fatal = lambda write: False


def _answers_lost(life: Life) -> AbstractContextManager[object]:
    is_first = _first_for_each(lambda request: request.path)
    return life.relay.lose_response(
        where=lambda request: (
            request in life.writes and request.resource != "events" and is_first(request)
        )
    )


def _reordered(seed: int, life: Life) -> AbstractContextManager[object]:
    return life.relay.reorder(_LONGEST_LAG, seed=seed, verb=("watch", "get", "patch", "delete"))


@contextmanager
def _stale(streams: Collection[Stream], life: Life) -> Iterator[None]:
    life.operator.stalled = streams
    with life.relay.stall(where=lambda request: Stream.of(request) in streams):
        yield
    life.operator.stalled = ()


@contextmanager
def _lossy(streams: Collection[Stream], life: Life) -> Iterator[None]:
    """The watch is silent, then breaks, and its version has expired: only a list is left."""
    with _stale(streams, life):
        yield
        is_first = _first_for_each(Stream.of)
        life.relay.answer(
            410, verb="watch", where=lambda r: Stream.of(r) in streams and is_first(r)
        )
        life.relay.cut(where=lambda request: Stream.of(request) in streams)


def _first_for_each(key: Callable[[Request], object]) -> Callable[[Request], bool]:
    first: dict[object, Request] = {}
    return lambda request: first.setdefault(key(request), request) is request
