"""What is remembered of one parent between syncs. Losing it costs requests, and nothing else."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from kubekin._engine.reports import Cause, Ref
from kubekin._engine.subject import Subject

if TYPE_CHECKING:
    from kubekin._metacontroller.related import Customized

Signature: TypeAlias = tuple[bytes, str, int | str]  # what is desired, a UID, and a generation


@dataclass(slots=True)
class Memory:
    subject: Subject
    customized: dict[object, "Customized"] = field(default_factory=dict)
    applied: dict[Ref, Signature] = field(default_factory=dict)
    compared: dict[Ref, dict[Signature, bool]] = field(default_factory=dict)
    status: tuple[bytes, str] | None = None  # the last one sent, and the version that it made
    finalized: bool = False  # the sync hook's last answer said so
    _timer: asyncio.TimerHandle | None = None
    _due: float = 0.0

    def sync_after(self, seconds: float) -> None:
        """One more sync, even if others come first. Of two that are pending the earlier stands."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if not self.subject.removed and (self._timer is None or due < self._due):
            self.cancel()
            self._timer, self._due = loop.call_later(seconds, self._ring), due

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _ring(self) -> None:
        self._timer = None
        self.subject.invalidate(Cause("a timer"))
