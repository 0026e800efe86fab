"""The log line for each write."""

import asyncio
import logging

from kubekin._engine.target import Request

log = logging.getLogger("kubekin")

_LINES = 100  # in each period; a flood of creates and updates beyond that is summed up
_PERIOD = 5.0


class Journal:
    def __init__(self) -> None:
        self._count = 0
        self._unsaid = 0
        self._period: asyncio.TimerHandle | None = None

    def wrote(self, request: Request) -> None:
        if self._period is None:
            self._period = asyncio.get_running_loop().call_later(_PERIOD, self.sum_up)
        self._count += 1
        if (
            self._count > _LINES
            and request.verb != "delete"
            and not log.isEnabledFor(logging.DEBUG)
        ):
            self._unsaid += 1
        elif log.isEnabledFor(logging.INFO):
            target = request.target
            subject = next(iter(request.subjects or target.claims), "")
            where = {"controller": target.controller.name, "subject": str(subject)}
            log.info("%s", request.deed, extra=where)

    def sum_up(self) -> None:
        if self._unsaid:
            log.info("made %d more writes; --log-level debug names them all", self._unsaid)
        if self._period is not None:
            self._period.cancel()
        self._count, self._unsaid, self._period = 0, 0, None
