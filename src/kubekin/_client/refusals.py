"""Failed requests as errors of one line."""

import errno
import os
import re
import socket
import ssl
import time
from http import HTTPStatus

import msgspec

from kubekin._client.http.answer import NotHttpError
from kubekin._client.http.route import ProxyError
from kubekin._errors import ApiError, UnreachableError

MAX_MESSAGE = 2000

# The ways in which the server quotes what it was sent.
_QUOTED_VALUE = re.compile(r'Invalid value: "(?:[^"\\]|\\.)*"?')
_DUMPED_VALUE = re.compile(r"(?:,? got |&?value\.|map\[|[{]).*", re.DOTALL)
_LONG_VALUE = re.compile(r'Invalid value: (.{200,}[]}"]): ', re.DOTALL)
_HOST_MISMATCH = (62, 64)  # OpenSSL's codes for a name and for an address
_VALIDITY = (9, 10)  # and for a certificate that is not yet, or no longer, valid


class Cause(msgspec.Struct, frozen=True):
    reason: str = ""
    message: str = ""
    field: str = ""


class Details(msgspec.Struct, frozen=True, rename="camel"):
    name: str = ""
    kind: str = ""
    causes: tuple[Cause, ...] | None = None
    retry_after_seconds: int = 0


class _Status(msgspec.Struct):
    kind: str = ""
    code: int = 500
    reason: str = ""
    message: str = ""
    details: Details | None = None


class Refusal(ApiError):
    """An `ApiError` with the rest of the answer: its details, and the wait that it asked for."""

    details = Details()
    retry_after: float | None = None


def refusal(
    code: int | None, body: bytes, *, retry_after: str | None = None, secret: bool = False
) -> Refusal:
    """The error for an answer, which need not be JSON. In a watch, only the body has a code."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        status = _Status()
    if status.kind != "Status":
        status = _Status()
    code = code or status.code
    message = status.message or _plain_message(code, body)
    details = status.details or Details()
    reasons = tuple(cause.reason for cause in details.causes or ())
    if secret and code in (400, 422, 500):
        message = _DUMPED_VALUE.sub(" [hidden]", _QUOTED_VALUE.sub("Invalid value", message))
        details = Details(name=details.name, kind=details.kind)
    # A whole Pod template, quoted back, would push the reason that follows it past every limit.
    for cause in (details.causes or ())[:20]:
        if quoted := _LONG_VALUE.match(cause.message):
            message = message.replace(quoted[0], "Invalid value: ")
    error = Refusal(code, one_line(message), reason=status.reason, causes=reasons)
    error.details = details
    error.retry_after = _seconds(retry_after) if retry_after else None
    if error.retry_after is None and code == 429:
        error.retry_after = details.retry_after_seconds or 1
    return error


def one_line(text: str, limit: int = MAX_MESSAGE) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 2 * limit]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def _plain_message(code: int, body: bytes) -> str:
    phrase = next((known.phrase for known in HTTPStatus if known == code), "")
    if 300 <= code < 400:
        return f"HTTP {code} {phrase}: redirects are not followed; set server to the final address"
    text = one_line(body[:1000].decode(errors="replace"), 200)
    return f"HTTP {code} {phrase}".strip() + (f": {text}" if text else "")


def _seconds(header: str) -> float | None:
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", header):
        return float(header)
    from email.utils import mktime_tz, parsedate_tz  # slow to import, and seldom needed

    try:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def unreachable(server: str, error: BaseException) -> UnreachableError:
    return UnreachableError(f"cannot reach {server}: {_explain(error)}")


def _explain(error: BaseException) -> str:
    if isinstance(error, ProxyError):
        return f"{error}; check proxy-url or HTTPS_PROXY"
    if isinstance(error, ssl.SSLCertVerificationError):
        mend = "set certificate-authority to this cluster's CA"
        if error.verify_code in _HOST_MISMATCH:
            mend = "set tls-server-name to a name that it holds"
        elif error.verify_code in _VALIDITY:
            mend = "check this machine's clock, or renew the certificate"
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')}); {mend}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or 'closed'}); check the server's scheme and port"
    if isinstance(error, socket.gaierror):
        return "its name does not resolve; check the server's address, and your DNS or VPN"
    if isinstance(error, TimeoutError):
        cause = "no answer in time"
    elif isinstance(error, OSError) and error.errno in errno.errorcode:
        cause = os.strerror(error.errno or 0).lower()
    elif isinstance(error, NotHttpError):
        cause = str(error)
    else:
        cause = "the connection broke"
    return f"{cause}; check that the cluster is running at this address"
