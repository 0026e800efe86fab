"""One answer, put together from the bytes of a connection."""

import math
import zlib

import httptools

MAX_HEAD_BYTES = 4 * 2**20  # warnings alone can take 256 KiB


class NotHttpError(OSError):
    """What came back cannot be read as an answer."""


class Answer:
    """Its `on_` methods are the parser's callbacks."""

    def __init__(self, *, bodiless: bool = False) -> None:
        self.status = 0  # until the head of the final answer is whole
        self.headers: dict[bytes, list[bytes]] = {}  # by their names in lower case
        self.waiting = 0  # bytes of the body that have come and not been taken
        self.complete = False
        self.keeps_alive = False  # it is complete, nothing followed it, and another may come
        self._bodiless = bodiless
        self._parser = httptools.HttpResponseParser(self)
        self._head_size = 0
        self._chunks: list[bytes] = []

    def header(self, name: bytes) -> list[str]:
        return [value.decode(errors="replace").strip() for value in self.headers.get(name, ())]

    def take(self) -> bytes:
        """The part of the body that has come since the last call."""
        chunks, self._chunks, self.waiting = self._chunks, [], 0
        return b"".join(chunks)

    def unpacked(self, body: bytes, limit: float) -> bytes:
        """A body without its compression; only its start, if that is longer than `limit`."""
        if b"content-encoding" not in self.headers or not body:
            return body
        if self.header(b"content-encoding")[0].lower() != "gzip":
            return body
        unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            body = unpacker.decompress(body, 0 if limit == math.inf else int(limit) + 1)
        except zlib.error:
            raise NotHttpError from None
        if len(body) <= limit and (not unpacker.eof or unpacker.unused_data):
            raise NotHttpError
        return body

    def feed(self, data: bytes | memoryview) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.keeps_alive = False
            if not self.complete:
                raise NotHttpError from None
        if self.complete:
            del self._parser  # or the two would wait for the cyclic collector
        elif not self.status:
            self._head_size += len(data)
            if self._head_size > MAX_HEAD_BYTES:
                raise NotHttpError

    def feed_end(self) -> None:
        """The peer has closed in good order, which ends a body of no stated length."""
        if self.status and not self.headers.keys() & {b"content-length", b"transfer-encoding"}:
            self.complete = True

    def on_message_begin(self) -> None:
        self.keeps_alive = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.setdefault(name.lower(), []).append(value)

    def on_headers_complete(self) -> None:
        if self.status:
            return
        if (status := self._parser.get_status_code()) < 200:  # the real answer is yet to come
            self.headers.clear()
        else:
            self.status, self.complete = status, self._bodiless

    def on_body(self, body: bytes) -> None:
        if not self.complete:
            self._chunks.append(body)
            self.waiting += len(body)

    def on_message_complete(self) -> None:
        if self.status and not self.complete:
            self.complete, self.keeps_alive = True, self._parser.should_keep_alive()
