"""`kubekin plan`: what an operator would change. Exits 0 for nothing, 1 for something."""

import argparse

from kubekin._cli import flags, rehearsing
from kubekin._inspection.plan_text import show_plan
from kubekin._inspection.terminal import Terminal, write_json


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    rehearsing.add_flags(parser)
    parser.add_argument("-o", "--output", choices=["text", "json"], default="text")
    arguments, operator, settings = flags.parse_with_operator(parser, argv)
    plan = rehearsing.rehearse(arguments, operator, settings).plan
    if arguments.output == "json":
        write_json(plan)
    else:
        show_plan(plan, Terminal(), offline=bool(arguments.filename))
    return 2 if plan.problems else 1 if plan.changes else 0
