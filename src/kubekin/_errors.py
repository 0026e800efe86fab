"""Errors that every layer shares."""

from datetime import timedelta


class KubekinError(Exception):
    """A fault that one line explains: the message names the cause and the mend."""


class ApiError(KubekinError):
    """The API server refused a request.

    `status` is the HTTP status, `reason` the server's word for it (`NotFound`, `Conflict`), and
    `causes` the reasons in the answer's details (`NamespaceTerminating`, `FieldValueInvalid`).
    """

    def __init__(
        self, status: int, message: str, *, reason: str = "", causes: tuple[str, ...] = ()
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.causes = causes

    def __reduce__(self) -> tuple[object, ...]:
        # An exception is rebuilt from its `args`, which hold the message alone.
        return type(self), (self.status, str(self)), vars(self)


class UnreachableError(KubekinError):
    """No answer came, so a write may or may not have happened."""


class KindNotServedError(KubekinError):
    """Discovery answered, and the server has no such kind."""


class TemporaryError(Exception):
    """Raise it to run again: `after` this many seconds, or else with backoff."""

    def __init__(self, message: str, *, after: float | timedelta | None = None) -> None:
        super().__init__(message)
        seconds = after.total_seconds() if isinstance(after, timedelta) else after
        self.after = None if seconds is None else max(seconds, 0.01)


class PermanentError(Exception):
    """Raise it to give up until the subject, or something that the run read, changes."""
