"""Flags that several commands share."""

import argparse
from collections.abc import Sequence

import msgspec

from kubekin._cli import target
from kubekin._errors import KubekinError
from kubekin._model.struct import Struct
from kubekin._operator import Operator
from kubekin._runtime.settings import Setting, describe_settings, read_settings, show


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: as kubectl, else in-cluster")
    parser.add_argument("--context", metavar="NAME", help="a context of the kubeconfig")


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        "--namespace",
        action="append",
        default=[],
        metavar="NAME",
        help="watch this namespace alone; repeatable (default: all)",
    )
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


def add_log_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log-format", choices=["text", "json"], default="text")
    levels = ["debug", "info", "warning", "error"]
    parser.add_argument("--log-level", choices=levels, default="info")


def parse_with_operator(
    parser: argparse.ArgumentParser, argv: Sequence[str]
) -> tuple[argparse.Namespace, Operator, Struct | None]:
    """Add TARGET last, load it, and then parse again with its settings as flags."""
    parser.add_argument("target", metavar="TARGET", help=target.HELP)
    parser.epilog = "An operator's settings are flags too; they follow TARGET."
    without_help = [word for word in argv if word not in ("-h", "--help")]
    try:
        name = parser.parse_known_args(without_help)[0].target
    except KubekinError:
        parser.parse_args(argv)  # prints the help, if that was asked for
        raise
    operator = target.load_operator(name)
    settings = describe_settings(operator)
    if settings:
        _add_settings(parser, operator, settings, explain=len(without_help) != len(argv))
    arguments = parser.parse_args(argv)
    given = {setting.name: getattr(arguments, setting.flag) for setting in settings}
    return arguments, operator, read_settings(operator, given)


def _add_settings(
    parser: argparse.ArgumentParser, operator: Operator, settings: list[Setting], *, explain: bool
) -> None:
    parser.epilog = None
    group = parser.add_argument_group(f"settings of {operator.name}")
    texts: dict[str, str] = {}
    if explain and operator._settings is not None:
        from kubekin._manifests.docstrings import of_fields

        texts = of_fields(operator._settings)
    for setting in settings:
        default = setting.default
        notes = [setting.variable]
        if default is msgspec.NODEFAULT:
            notes.insert(0, "required")
        elif default is not None and show(default):
            notes.insert(0, f"default: {show(default)}")
        text = f"{texts.get(setting.name, '')} ({'; '.join(notes)})".strip().replace("%", "%%")
        try:
            if setting.is_switch:
                group.add_argument(
                    setting.flag,
                    dest=setting.flag,
                    action="append",
                    nargs="?",
                    const="true",
                    metavar="true|false",
                    help=text,
                )
            else:
                group.add_argument(
                    setting.flag, dest=setting.flag, action="append", metavar="VALUE", help=text
                )
        except argparse.ArgumentError:
            raise KubekinError(
                f"the setting {setting.name!r} would hide kubekin's own {setting.flag}: rename it"
            ) from None
