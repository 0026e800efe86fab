"""`kubekin explain`: asks a running operator about one object."""

import argparse
import http.client
from urllib.parse import urlencode, urlsplit

import msgspec

from kubekin._cli import flags
from kubekin._cli.output import write_json
from kubekin._errors import KubekinError
from kubekin._inspection.explanation import DEV_ADDRESS, Explanation
from kubekin._inspection.explanation_text import show_explanation
from kubekin._inspection.json_output import explanation_json
from kubekin._inspection.names import split_name
from kubekin._inspection.terminal import Terminal
from kubekin._runtime.logs import printable

_TIMEOUT = 30.0


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "name", metavar="KIND/NAME", help="an object, key/KEY of an index, or controller/NAME"
    )
    parser.add_argument("-n", "--namespace", metavar="NS", help="look in this one alone")
    parser.add_argument(
        "--from",
        dest="url",
        default=f"http://{DEV_ADDRESS}",
        metavar="URL",
        help="the operator's --debug-listen (default: %(default)s, where 'kubekin dev' listens)",
    )
    flags.add_choice(parser, "-o", "--output", choices=["text", "json"])
    arguments = parser.parse_args(argv)
    split_name(arguments.name)
    query = {"name": arguments.name} | ({"namespace": n} if (n := arguments.namespace) else {})
    explanation = _ask(arguments.url, query)
    if arguments.output == "json":
        write_json(explanation_json(explanation))
    else:
        show_explanation(explanation, Terminal())
    return 0


def _ask(url: str, query: dict[str, str]) -> Explanation:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme != "http":
            raise ValueError
        connection = http.client.HTTPConnection(
            parts.hostname or "127.0.0.1", parts.port, timeout=_TIMEOUT
        )
    except (ValueError, http.client.InvalidURL):
        raise KubekinError(f"--from takes http://HOST:PORT, not {url!r}") from None
    try:
        connection.request("GET", f"/explain?{urlencode(query, errors='replace')}")
        response = connection.getresponse()
        body = response.read()
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        cause = printable(getattr(error, "strerror", None) or str(error))[:100]
        raise KubekinError(
            f"no operator answers at {url} ({cause}): start 'kubekin dev', or give --from the "
            "address of 'kubekin run --debug-listen'"
        ) from None
    finally:
        connection.close()
    if response.status in (403, 422, 503):
        raise KubekinError(printable(body.decode(errors="replace")[:1000]))
    try:
        return msgspec.json.decode(body, type=Explanation)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise KubekinError(
            f"{url} is not the debug listener of this version of kubekin: check --from"
        ) from None
