"""One answer, put together from the bytes of a connection."""

import math
import zlib

import httptools

MAX_HEAD_BYTES = 4 * 2**20  # warnings alone can take 256 KiB
UNWANTED_ENCODING = "a proxy compressed the answer in a way that was not asked for"


class NotHttpError(OSError):
    """What came back cannot be read as an answer."""

    def __init__(self, why: str = "the answer is not HTTP") -> None:
        super().__init__(why)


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
        # Proxies are often sloppy in these ways, and none of them moves the end of a body.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._head_size = 0
        self._chunks: list[bytes] = []

    def header(self, name: bytes) -> list[str]:
        return [value.decode(errors="replace").strip() for value in self.headers.get(name, ())]

    def take(self) -> bytes:
        """The part of the body that has come since the last call."""
        chunks, self._chunks, self.waiting = self._chunks, [], 0
        return b"".join(chunks)

    @property
    def encoding(self) -> str:
        given = self.headers.get(b"content-encoding")
        return given[0].strip().lower().decode(errors="replace") if given else "identity"

    def unpacked(self, body: bytes, limit: float) -> bytes:
        """A body without its compression; only its start, if that is longer than `limit`."""
        if self.encoding == "identity":
            return body
        if self.encoding != "gzip":
            raise NotHttpError(UNWANTED_ENCODING)
        plain = b""
        while body and len(plain) <= limit:  # there may be several members
            unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
            room = 0 if limit == math.inf else int(limit) + 1 - len(plain)
            try:
                plain += unpacker.decompress(body, room)
            except zlib.error:
                raise NotHttpError from None
            if len(plain) <= limit and not unpacker.eof:
                raise NotHttpError
            body = unpacker.unused_data
        return plain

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
        chunked = any("chunked" in each.lower() for each in self.header(b"transfer-encoding"))
        if self.status and not chunked and b"content-length" not in self.headers:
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
