"""`kubekin graph`: subjects, what they read, their children and their status claims."""

import argparse

from kubekin._cli import flags, rehearsing
from kubekin._cli.output import write_json, write_text
from kubekin._cli.settings import parse_with_operator
from kubekin._errors import KubekinError
from kubekin._inspection import drawing
from kubekin._inspection.graph import graph_of
from kubekin._inspection.json_output import graph_json
from kubekin._inspection.names import parse_name, split_name
from kubekin._inspection.plan_text import show_notes, show_problems
from kubekin._inspection.terminal import Terminal

_TEXTS = {"dot": drawing.to_dot, "mermaid": drawing.to_mermaid, "svg": drawing.to_svg}


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    rehearsing.add_flags(parser)
    flags.add_choice(parser, "-o", "--output", choices=["tree", *_TEXTS, "json"])
    parser.add_argument("--around", metavar="KIND/NAME", help="only what touches this object")
    arguments, operator, settings = parse_with_operator(parser, argv)
    if arguments.around is not None:
        split_name(arguments.around)
    if arguments.output == "svg":
        drawing.find_graphviz()

    engine, plan, strays = rehearsing.rehearse(arguments, operator, settings)
    around = parse_name(arguments.around, engine) if arguments.around else None
    graph = graph_of(engine, plan.problems, around)
    errors = Terminal(stderr=True)
    show_notes(strays, errors)
    show_problems(plan.problems, errors)
    if around is not None and not graph.nodes:
        raise KubekinError(f"no subject is, reads or writes {arguments.around}: check the name")
    if not graph.nodes and not plan.problems:
        errors.say(f"{operator.name} has no subjects here.")
    if arguments.output == "tree":
        drawing.show_tree(graph, Terminal())
    elif arguments.output == "json":
        write_json(graph_json(graph))
    else:
        write_text(_TEXTS[arguments.output](graph))
    # A subject's trouble is in the picture. What could not be read is missing from it.
    return 2 if any(view.gaps() for c in engine.controllers for view in c.all_views) else 0
