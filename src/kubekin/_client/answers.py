"""One HTTP answer, put together from the bytes of a connection."""

from typing import NamedTuple

import httptools

MAX_BYTES = 64 * 2**20

_FRAMING = (b"content-length", b"transfer-encoding")


class NotHttpError(OSError):
    """What came back cannot be read as an answer."""


class Answer(NamedTuple):
    status: int
    body: bytes
    warnings: list[str]
    retry_after: str | None


class AnswerReader:
    """Its `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.answer: Answer | None = None
        self.keeps_alive = False  # the answer is whole, nothing followed it, and another may come
        self._parser = httptools.HttpResponseParser(self)
        self._size = 0
        self._status = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.keeps_alive = False
            if self.answer is None:
                raise NotHttpError from None
        if self.answer is not None:
            del self._parser  # or the two would wait for the cyclic collector
        elif self._size > MAX_BYTES:
            raise NotHttpError

    def feed_end(self) -> None:
        """The peer has closed in good order, which ends a body of no stated length."""
        framed = any(name in _FRAMING for name, _ in self._headers)
        if self._status >= 200 and not framed:
            self._complete()

    def on_message_begin(self) -> None:
        self.keeps_alive, self._status = False, 0
        self._headers, self._body = [], []

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        if self.answer is None and self._status >= 200:  # else the real answer is yet to come
            self._complete()
            self.keeps_alive = self._parser.should_keep_alive()

    def _complete(self) -> None:
        warnings, retry_after = [], None
        for name, value in self._headers:
            if name == b"warning":
                warnings.append(value.decode(errors="replace"))
            elif name == b"retry-after":
                retry_after = value.decode(errors="replace").strip()
        self.answer = Answer(self._status, b"".join(self._body), warnings, retry_after)
