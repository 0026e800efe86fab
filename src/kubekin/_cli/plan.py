"""`kubekin plan`: what an operator would change. Exits 0 for nothing, 1 for something."""

import argparse

from kubekin._cli import flags, rehearsing
from kubekin._cli.output import write_json
from kubekin._cli.settings import parse_with_operator
from kubekin._inspection.json_output import plan_json
from kubekin._inspection.plan_text import show_plan
from kubekin._inspection.terminal import Terminal


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    rehearsing.add_flags(parser)
    flags.add_choice(parser, "-o", "--output", choices=["text", "json"])
    parser.description = f"{parser.description}; exit 0 for no change, 1 for some, 2 for an error"
    arguments, operator, settings = parse_with_operator(parser, argv)
    plan = rehearsing.rehearse(arguments, operator, settings).plan
    if arguments.output == "json":
        write_json(plan_json(plan))
    else:
        show_plan(plan, Terminal(), offline=bool(arguments.filename))
    return 2 if plan.problems else 1 if plan.changes else 0
