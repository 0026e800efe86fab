"""Dispatch to one command's module, so that each pays only for its own imports.

A command is a module here with `main(parser, argv) -> int`: it adds its flags to the parser,
parses `argv` and returns the exit code. Every failure is exit code 2, since 1 says that a plan has
changes; a `KubekinError` is told in one line.
"""

import argparse
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from kubekin._errors import KubekinError

COMMANDS = {
    "demo": "narrate a reference operator on the embedded control plane",
    "new": "make a project with an operator, tests and a Dockerfile",
    "dev": "run an operator on the embedded control plane, and reload it on save",
    "plan": "show what an operator would change, and change nothing",
    "explain": "ask a running operator what it did about an object, and why",
    "graph": "draw an operator's subjects, reads, children and status claims",
    "run": "run an operator on the current kubeconfig, or in a Pod",
    "metacontroller": "run Metacontroller's controllers, with its flags",
    "cluster": "start or stop the embedded control plane",
    "uninstall": "release an operator's finalizers and status claims",
    "crds": "print the CRDs that an operator defines",
    "manifests": "print the CRDs, least RBAC and Deployment of an operator",
    "models": "print typed models of CRDs, or of a cluster's kinds",
}


class UsageError(KubekinError):
    """The fault is in the command line."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that abbreviated a flag would break when another with that prefix came.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        if not arguments or arguments[0] not in COMMANDS:
            return _without_command(arguments)
        name = arguments[0]
        parser = Parser(prog=f"kubekin {name}", description=COMMANDS[name])
        code: int = importlib.import_module(f"kubekin._cli.{name}").main(parser, arguments[1:])
    except KubekinError as error:
        print(f"kubekin: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception:
        traceback.print_exc()
        return 2
    return code


def _without_command(arguments: list[str]) -> int:
    parser = Parser(
        prog="kubekin", description="Kubernetes operators as plain functions over related objects."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if parser.parse_args(arguments).version:
        from importlib.metadata import version

        print(f"kubekin {version('kubekin')}")
    else:
        parser.print_help()
    return 0
