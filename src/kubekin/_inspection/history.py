"""The last few runs and writes of the subjects that were active last."""

import time
from collections import OrderedDict, deque
from dataclasses import dataclass, field

from kubekin._engine.engine import Engine
from kubekin._engine.redaction import redact
from kubekin._engine.run import Blocked
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request
from kubekin._inspection.accounts import causes_of
from kubekin._inspection.readings import secrets_of, subjects_behind
from kubekin._inspection.terminal import some

MOST_SUBJECTS = 1000
MOST_ENTRIES = 12
_LONGEST_ENTRY = 500


@dataclass
class _Past:
    entries: deque[tuple[float, str]] = field(default_factory=lambda: deque(maxlen=MOST_ENTRIES))
    origin: str | None = None


class History:
    def __init__(self, engine: Engine) -> None:
        # By name, so that it keeps no removed subject alive.
        self._pasts: OrderedDict[tuple[str, str], _Past] = OrderedDict()
        engine.ran, engine.wrote = self._ran, self.wrote

    def of(self, subject: Subject) -> list[tuple[float, str]]:
        """Oldest first, with ages in seconds."""
        past, now = self._pasts.get(_name_of(subject)), time.monotonic()
        return [(now - at, text) for at, text in past.entries] if past else []

    def origin(self, subject: Subject) -> str | None:
        """The last cause of a run that was not one of our own writes."""
        past = self._pasts.get(_name_of(subject))
        return past.origin if past else None

    def wrote(self, request: Request) -> None:
        target = request.target
        for subject in subjects_behind(target)[0][:MOST_ENTRIES]:
            self._note(subject, request.deed)

    def _ran(self, subject: Subject, error: BaseException | None) -> None:
        causes = causes_of(subject)
        text = f"ran after {some(causes)}"
        if isinstance(error, Blocked):
            text += f", and waited for {redact(str(error), secrets_of(subject))}"
        elif error is not None:
            text += f", and failed: {subject.failure}"
        past = self._note(subject, text)
        if any(not cause.depth for cause in subject.last_causes):
            past.origin = causes[0]

    def _note(self, subject: Subject, text: str) -> _Past:
        name = _name_of(subject)
        past = self._pasts.setdefault(name, _Past())
        self._pasts.move_to_end(name)
        past.entries.append((time.monotonic(), text[:_LONGEST_ENTRY]))
        if len(self._pasts) > MOST_SUBJECTS:
            self._pasts.popitem(last=False)
        return past


def _name_of(subject: Subject) -> tuple[str, str]:
    return subject.controller.name, subject.mark
