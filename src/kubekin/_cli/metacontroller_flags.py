"""Metacontroller's flags, read as Go reads them."""

import argparse
import math
from collections.abc import Callable, Iterator
from typing import TypeVar

from kubekin._engine.declarations import namespace_names
from kubekin._errors import KubekinError
from kubekin._metacontroller import golang
from kubekin._metacontroller.settings import Settings
from kubekin._model.selectors import selector_of
from kubekin._runtime.options import Address, Options
from kubekin._writer.events import Budget

T = TypeVar("T")

_SWITCHES = ("--leader-election", "--zap-devel")
_LEVELS = {"debug": 1, "info": 0, "error": -2, "panic": -4}
_BODIES_LEVEL = 6
_IGNORED = "accepted, and ignored"


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    def add(name: str, read: Callable[[str], object], default: str | None, text: str) -> None:
        shown = f"{text} (default: {default})" if default and text != _IGNORED else text
        parser.add_argument(
            f"--{name}", type=_explaining(read), default=default, metavar="VALUE", help=shown
        )

    parser.epilog = "Flags take one dash or two. Durations are written as 500ms, 30s or 1h30m."
    add("kubeconfig", str, None, "a file (default: as kubectl, else in-cluster)")
    add("target-label-selector", selector_of, "", "run only controllers with these labels")
    strategies = _choice("dynamic-apply", "server-side-apply")
    add("apply-strategy", strategies, "dynamic-apply", "or server-side-apply")
    add("apply-strategy-ssa-field-manager", _manager, "metacontroller", "for server-side-apply")
    add("workers", _count, "5", "syncs at once, for each controller")
    add("cache-flush-interval", golang.seconds, "30m", "sync every parent this often")
    add("discovery-interval", golang.seconds, "30s", "the longest wait to retry a failed start")
    add("client-go-qps", _rate, "5", "API requests a second, by all syncs; -1 for no limit")
    add("client-go-burst", _count, "10", "requests that may come at once")
    add("events-qps", _rate, "0.00333", "Events a second, about one object")
    add("events-burst", _count, "25", "Events that may come at once")
    add("metrics-address", _address, ":9999", "serves /metrics; 0 for nowhere")
    add("health-probe-bind-address", _address, ":8081", "serves /healthz and /readyz; or 0")
    add("leader-election", _boolean, "false", "run controllers only while holding a Lease")
    add("leader-election-id", str, "metacontroller", "the Lease's name")
    add("leader-election-namespace", _namespace, "", "the Lease's namespace; in a Pod, its own")
    add("leader-election-resource-lock", _choice("leases"), "leases", "the only lock")
    add("zap-log-level", _level, None, "debug, info, error or a number; 6 logs hooks' bodies")
    add("zap-encoder", _choice("json", "console"), None, "json, the default, or console")
    add("zap-devel", _boolean, "false", "default to debug and console")
    for name in ("zap-stacktrace-level", "zap-time-encoding", "pprof-address"):
        add(name, str, None, _IGNORED)
    return parser.parse_args(list(as_long_flags(argv)))


def settings_of(flags: argparse.Namespace) -> Settings:
    return Settings(
        discovery_interval=flags.discovery_interval,
        cache_flush_interval=flags.cache_flush_interval,
        workers=flags.workers,
        qps=flags.client_go_qps or Settings().qps,
        burst=flags.client_go_burst,
        targets=flags.target_label_selector,
        server_side=flags.apply_strategy == "server-side-apply",
        field_manager=flags.apply_strategy_ssa_field_manager,
        log_bodies=verbosity(flags) >= _BODIES_LEVEL,
    )


def options_of(flags: argparse.Namespace) -> Options:
    return Options(
        kubeconfig=flags.kubeconfig or None,
        leader_elect=flags.leader_election,
        lease_name=flags.leader_election_id or "metacontroller",
        replica_namespace=flags.leader_election_namespace or None,
        events=Budget(flags.events_burst, 1 / flags.events_qps if flags.events_qps > 0 else 300.0),
    )


def as_long_flags(argv: list[str]) -> Iterator[str]:
    """Go takes one dash or two, a switch without a value, and any next word as a value."""
    words = iter(argv)
    for word in words:
        flag = f"-{word}" if word[:1] == "-" and word[1:2] != "-" and len(word) > 2 else word
        if flag in _SWITCHES:
            yield f"{flag}=true"
        elif flag.startswith("--") and "=" not in flag and flag != "--help":
            value = next(words, None)
            yield flag if value is None else f"{flag}={value}"
        else:
            yield flag


def verbosity(flags: argparse.Namespace) -> int:
    return int(flags.zap_devel if flags.zap_log_level is None else flags.zap_log_level)


def _explaining(read: Callable[[str], T]) -> Callable[[str], T]:
    def checked(text: str) -> T:
        try:
            return read(text)
        except KubekinError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _choice(*words: str) -> Callable[[str], str]:
    def chosen(text: str) -> str:
        if text not in words:
            raise KubekinError(f"it takes {' or '.join(words)}, not {text!r}")
        return text

    return chosen


def _boolean(text: str) -> bool:
    word = {"1": "true", "t": "true", "0": "false", "f": "false"}.get(text.lower(), text.lower())
    return _choice("true", "false")(word) == "true"


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise KubekinError(f"it takes a whole number from 1, not {text!r}")
    return int(text)


def _rate(text: str) -> float:
    try:
        if math.isfinite(rate := float(text)):
            return rate
    except ValueError:
        pass
    raise KubekinError(f"it takes a number, not {text!r}")


def _level(text: str) -> int:
    try:
        return _LEVELS[text.lower()] if text.lower() in _LEVELS else _count(text)
    except KubekinError:
        raise KubekinError(
            f"it takes debug, info, error or a number from 1, not {text!r}"
        ) from None


def _manager(text: str) -> str:
    if not 0 < len(text.encode(errors="replace")) <= 128 or not text.isprintable():
        raise KubekinError("a field manager's name has 1 to 128 printable characters")
    return text


def _namespace(text: str) -> str:
    return text and namespace_names([text], "the Lease")[0]


def _address(text: str) -> Address | None:
    return None if text in ("", "0") else Address.parse(text, "it")
