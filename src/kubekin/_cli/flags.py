"""Flags that several commands share."""

import argparse

from kubekin._errors import KubekinError


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: as kubectl, else in-cluster")
    parser.add_argument("--context", metavar="NAME", help="a context of the kubeconfig")


def refuse_cluster_flags(arguments: argparse.Namespace) -> None:
    if arguments.kubeconfig or arguments.context:
        raise KubekinError("-f uses no cluster: leave out either it, or --kubeconfig and --context")


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        "--namespace",
        action="append",
        default=[],
        metavar="NS",
        help="watch this namespace alone; repeatable (default: all)",
    )
    add_selector_flag(parser)


def add_selector_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-l", "--selector", help="serve only the subjects with these labels")


def add_replica_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--operation",
        action="append",
        default=[],
        metavar="OP",
        help="run only these operations; repeatable, or joined by commas (default: all)",
    )
    parser.add_argument(
        "--readiness-retries",
        type=int,
        default=0,
        metavar="N",
        help="retries before a failing load stops blocking /readyz; -1: no limit (default: 0)",
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add_cluster_flags(parser)
    add_limit_flags(parser)
    parser.add_argument(
        "--listen", metavar="HOST:PORT", help="serve /healthz, /readyz and /metrics"
    )
    parser.add_argument("--debug-listen", metavar="HOST:PORT", help="answer 'kubekin explain'")
    parser.add_argument(
        "--leader-elect", action="store_true", help="write only while this replica holds a Lease"
    )
    parser.add_argument(
        "--lease-duration",
        type=_lease_duration,
        default=15,
        metavar="SECONDS",
        help="how long a dead leader's Lease lasts (default: 15)",
    )
    add_replica_flags(parser)
    parser.add_argument("--replica-id", metavar="NAME", help="default: POD_NAME, else the host's")
    parser.add_argument(
        "--replica-namespace",
        metavar="NS",
        help="where Leases and replica status go (default: POD_NAMESPACE, else the context's)",
    )
    add_choice(parser, "--log-format", choices=["text", "json"])
    add_choice(parser, "--log-level", choices=["debug", "info", "warning", "error"], default="info")


def add_choice(
    parser: argparse.ArgumentParser, *names: str, choices: list[str], default: str = ""
) -> None:
    default = default or choices[0]
    parser.add_argument(*names, choices=choices, default=default, help=f"default: {default}")


def _lease_duration(text: str) -> int:
    digits = text.removesuffix("s")
    if not (digits.isdecimal() and 1 <= int(digits) <= 3600):
        raise argparse.ArgumentTypeError(f"expected whole seconds from 1 to 3600, not {text!r}")
    return int(digits)
