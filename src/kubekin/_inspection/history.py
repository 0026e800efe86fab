"""The last few runs and writes of the subjects that were active last."""

import time
from collections import OrderedDict, deque

from kubekin._engine.engine import Engine
from kubekin._engine.redaction import redact
from kubekin._engine.reports import Ref
from kubekin._engine.run import Blocked
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request
from kubekin._inspection.accounts import causes_of
from kubekin._inspection.readings import secrets_of, subjects_behind
from kubekin._inspection.terminal import some

MOST_SUBJECTS = 1000
MOST_ENTRIES = 12
_LONGEST_ENTRY = 500


class History:
    def __init__(self, engine: Engine) -> None:
        # By name, so that it keeps no removed subject alive.
        self._entries: OrderedDict[tuple[str, str], deque[tuple[float, str]]] = OrderedDict()
        engine.ran, engine.wrote = self._ran, self.wrote

    def of(self, subject: Subject) -> list[tuple[float, str]]:
        """Oldest first, with ages in seconds."""
        now = time.monotonic()
        entries = self._entries.get((subject.controller.name, subject.mark), ())
        return [(now - at, text) for at, text in entries]

    def wrote(self, request: Request) -> None:
        target = request.target
        did = _PAST[action_of(request)]
        for subject in subjects_behind(target)[0][:MOST_ENTRIES]:
            self._note(subject, f"{did} {Ref(target.view.kind, *target.key)}")

    def _ran(self, subject: Subject, error: BaseException | None) -> None:
        text = f"ran after {some(causes_of(subject))}"
        if isinstance(error, Blocked):
            text += f", and waited for {redact(str(error), secrets_of(subject))}"
        elif error is not None:
            text += f", and failed: {subject.failure}"
        self._note(subject, text)

    def _note(self, subject: Subject, text: str) -> None:
        name = subject.controller.name, subject.mark
        entries = self._entries.pop(name, None) or deque(maxlen=MOST_ENTRIES)
        entries.append((time.monotonic(), text[:_LONGEST_ENTRY]))
        self._entries[name] = entries
        if len(self._entries) > MOST_SUBJECTS:
            self._entries.popitem(last=False)


_PAST = {
    "create": "created",
    "update": "updated",
    "delete": "deleted",
    "status": "wrote the status of",
}


def action_of(request: Request) -> str:
    if request.subresource or request.verb == "delete":
        return request.subresource or request.verb
    return "update" if "uid" in request.body["metadata"] else "create"
