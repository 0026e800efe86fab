"""Slows the writes to a target that will not stay written.

A strike is a write that no outside input asked for: a repair of an unchanged claim, or a claim
that our own last write changed.
"""

from kubekin._engine.timers import backoff

FREE_STRIKES = 5
FIRST_DELAY = 0.5
LONGEST_DELAY = 60.0
CALM = 15.0  # seconds in sync after which a fight is forgotten
# A loop that makes a new target each round strikes none of them twice.
LONGEST_CHAIN = 20


class Damper:
    __slots__ = ("_calm_since", "_last_write", "strikes")

    def __init__(self) -> None:
        self.strikes = 0
        self._last_write = 0.0
        self._calm_since: float | None = None

    @property
    def fighting(self) -> bool:
        return self.strikes >= FREE_STRIKES

    def claim_changed(self, depth: int, now: float) -> None:
        self.strikes = min(self.strikes, depth)
        if depth - LONGEST_CHAIN > self.strikes:
            self.strikes, self._last_write = depth - LONGEST_CHAIN, now

    def in_sync(self, now: float) -> None:
        if self._calm_since is None:
            self._calm_since = now

    def next_write(self, now: float) -> float:
        """The earliest time for a write that is needed now."""
        if self._calm_since is not None and now - self._calm_since >= CALM:
            self.strikes = 0
        self._calm_since = None
        if not self.fighting:
            return now
        extra = self.strikes - FREE_STRIKES + 1
        return self._last_write + backoff(extra, FIRST_DELAY, LONGEST_DELAY)

    def wrote(self, now: float) -> None:
        self.strikes += 1
        self._last_write = now
