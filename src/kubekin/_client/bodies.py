"""JSON on its way to the server and back."""

import logging
import re
from typing import Any, TypeVar

import msgspec

from kubekin._errors import KubekinError

T = TypeVar("T")

# Python's decoders recurse, and the server stores objects nested far deeper than they can go.
MAX_DEPTH = 200

_encode = msgspec.json.Encoder().encode
# Characters that JSON allows raw, but YAML refuses or reads as line breaks.
_NOT_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_STRING_OR_KEY = re.compile(_STRING + rb":?")
_STRING_OR_BRACKET = re.compile(_STRING + rb"|[\[\]{}]")

log = logging.getLogger("kubekin.client")


def encode(body: Any) -> bytes:
    try:
        return _encode(body)
    except UnicodeEncodeError:
        raise KubekinError("a string holds a lone surrogate; send such data as base64") from None
    except (TypeError, RecursionError) as error:
        raise KubekinError(f"the object cannot be sent as JSON: {error}") from None


def encode_for_apply(body: Any) -> bytes:
    """JSON that means the same to the YAML parser through which the server reads an apply."""
    data = encode(body)
    if not data.isascii() or b"\x7f" in data:
        data = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()
    return data


def with_explicit_keys(data: bytes) -> bytes:
    """YAML finds a key longer than 1,024 characters only after a question mark."""
    return _STRING_OR_KEY.sub(
        lambda found: b"? " + found[0] if len(found[0]) > 1000 and found[0][-1] == 58 else found[0],
        data,
    )


def decode(decoder: msgspec.json.Decoder[T], data: bytes | bytearray, what: str) -> T:
    """Decode an answer. Anything unexpected is an error, so that it is never read as empty."""
    try:
        try:
            return decoder.decode(data)
        except RecursionError:
            log.warning("%s holds values nested over %d deep; they read as null", what, MAX_DEPTH)
            return decoder.decode(_shallow(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise KubekinError(
            f"{what} is not what a Kubernetes API server sends; "
            "check the server's address and any proxy in between"
        ) from None


def _shallow(data: bytes | bytearray) -> bytes:
    kept: list[bytes | bytearray] = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += data[start : token.start()], b"null"
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return b"".join([*kept, data[start:]])
