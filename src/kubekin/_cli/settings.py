"""An operator's settings as flags, which exist only once TARGET has been loaded."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

import msgspec

from kubekin._cli import target
from kubekin._cli.main import Parser
from kubekin._errors import KubekinError
from kubekin._model.struct import Struct
from kubekin._operator import Operator
from kubekin._runtime.settings import Setting, describe_settings, read_settings, show

# Both are frozen at the first release. An operator may have a setting of any other name, so a flag
# that comes later gives way to it.
_RESERVED = (
    "--context",
    "--debug-listen",
    "--help",
    "--kubeconfig",
    "--leader-elect",
    "--lease-duration",
    "--listen",
    "--log-format",
    "--log-level",
    "--namespace",
    "--operation",
    "--readiness-retries",
    "--replica-id",
    "--replica-namespace",
    "--selector",
)
_KEPT_BY_COMMAND = {
    "kubekin dev": ("--filename",),
    "kubekin graph": ("--around", "--filename", "--output"),
    "kubekin manifests": ("--image", "--name", "--read", "--replicas", "--watch-namespace"),
    "kubekin plan": ("--filename", "--output"),
}


def parse_with_operator(
    parser: argparse.ArgumentParser, argv: Sequence[str]
) -> tuple[argparse.Namespace, Operator, Struct | None]:
    """Add TARGET last, load it, and then parse again with its settings as flags.

    After `--` come settings alone, which is how to give one that has a name of the command's own.
    """
    parser.add_argument("target", metavar="TARGET", help=target.HELP)
    parser.epilog = "An operator's settings are flags too; they follow TARGET."
    end = argv.index("--") if "--" in argv else len(argv)
    mixed, alone = argv[:end], argv[end + 1 :]
    # With no TARGET, parsing prints the help or raises.
    operator = target.load_operator(_target_in(parser, mixed) or parser.parse_args(mixed).target)
    settings = describe_settings(operator)
    _refuse_reserved_names(settings)
    _give_way(parser, settings)
    texts = _docstrings(operator) if "-h" in mixed or "--help" in mixed else {}
    hidden = _add_settings(parser, operator, settings, texts)
    arguments = parser.parse_args(mixed)

    rest = Parser(prog=parser.prog, add_help=False)
    _add_settings(rest, operator, settings, {})
    rest.parse_args(alone, arguments)
    for each in hidden:
        unset = not getattr(arguments, each.flag) and each.variable not in os.environ
        if unset and each.default is msgspec.NODEFAULT:
            raise KubekinError(
                f"a setting is missing: give {each.flag} after '--', or set {each.variable}"
            )
    return arguments, operator, settings_in(arguments, operator)


def settings_in(arguments: argparse.Namespace, operator: Operator) -> Struct | None:
    given = {each.name: getattr(arguments, each.flag) for each in describe_settings(operator)}
    return read_settings(operator, given)


def _target_in(parser: argparse.ArgumentParser, argv: Sequence[str]) -> str | None:
    """Found without parsing, since a flag after it may turn out to be a setting of another type."""
    words = iter(argv)
    for word in words:
        if not word.startswith("-"):
            return word
        action = parser._option_string_actions.get(word)
        if action is not None and action.nargs != 0:
            next(words, None)
    return None


def _refuse_reserved_names(settings: list[Setting]) -> None:
    """In every command, so that what `dev` and `manifests` accept does not fail in a Pod."""
    for setting in settings:
        if setting.flag in _RESERVED:
            raise KubekinError(
                f"the setting {setting.name!r} would hide kubekin's own {setting.flag}: rename it"
            )


def _give_way(parser: argparse.ArgumentParser, settings: list[Setting]) -> None:
    """A later flag loses only its name, so the command still finds its default."""
    for flag in {each.flag for each in settings}.difference(_KEPT_BY_COMMAND.get(parser.prog, ())):
        if (action := parser._option_string_actions.pop(flag, None)) is not None:
            action.help = argparse.SUPPRESS


def _docstrings(operator: Operator) -> dict[str, str]:
    from kubekin._manifests.docstrings import of_fields

    return of_fields(operator._settings) if operator._settings else {}


def _add_settings(
    parser: argparse.ArgumentParser,
    operator: Operator,
    settings: list[Setting],
    texts: dict[str, str],
) -> list[Setting]:
    """Returns those whose names the parser has for flags of its own."""
    group = parser.add_argument_group(f"settings of {operator.name}")
    hidden = []
    for setting in settings:
        shape: dict[str, Any] = {"metavar": "VALUE"}
        if setting.is_switch:
            shape = {"metavar": "true|false", "nargs": "?", "const": "true"}
        text = _help(setting, texts.get(setting.name, ""))
        try:
            group.add_argument(setting.flag, dest=setting.flag, action="append", help=text, **shape)
        except argparse.ArgumentError:
            hidden.append(setting)
    if settings:
        names = ", ".join(each.flag for each in hidden)
        parser.epilog = (
            names
            and f"This command has flags named as the settings {names}: give those after '--'."
        )
    return hidden


def _help(setting: Setting, docstring: str) -> str:
    notes = [setting.variable]
    if setting.default is msgspec.NODEFAULT:
        notes.insert(0, "required")
    elif setting.default is not None and show(setting.default):
        notes.insert(0, f"default: {show(setting.default)}")
    return f"{docstring} ({'; '.join(notes)})".strip().replace("%", "%%")
