"""Errors that every layer shares."""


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


class UnreachableError(KubekinError):
    """No answer came, so a write may or may not have happened."""


class KindNotServedError(KubekinError):
    """Discovery answered, and the server has no such kind."""
