"""What `plan` and `graph` share: an operator, run against files or against dry runs."""

import argparse
import contextlib
import logging
import sys
from collections.abc import Collection
from typing import NamedTuple

from kubekin._cli import flags
from kubekin._engine.engine import Engine
from kubekin._engine.output import Address
from kubekin._errors import KubekinError
from kubekin._inspection.catalogue import Catalogue
from kubekin._inspection.memory import Memory
from kubekin._inspection.objects import CRD, NAMESPACE, read_objects
from kubekin._inspection.plan import Plan, Planner
from kubekin._inspection.rehearsal import End, Rehearsal, StillClock
from kubekin._inspection.terminal import Terminal, some
from kubekin._model.struct import Struct
from kubekin._operator import Operator
from kubekin._runtime.instance import Options
from kubekin._runtime.logs import configure_logs

_MOST_TRACEBACKS = 3


class Outcome(NamedTuple):
    engine: Engine
    plan: Plan


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        action="append",
        metavar="PATH",
        help="use no cluster, but the objects in a file, a folder or - for stdin; repeatable",
    )
    flags.add_cluster_flags(parser)
    flags.add_limit_flags(parser)


def rehearse(arguments: argparse.Namespace, operator: Operator, settings: Struct | None) -> Outcome:
    options = Options.of(
        arguments.kubeconfig, arguments.context, arguments.namespace, arguments.selector
    )
    configure_logs("warning", as_json=False)
    # The result tells each problem once, and leaves out those that passed.
    logging.root.handlers[0].addFilter(lambda line: line.name != "kubekin" or bool(line.exc_info))
    clock = StillClock()

    def run(end: End, unchecked: Collection[Address] | None) -> Outcome:
        planner = Planner(Rehearsal(operator, end, clock, settings=settings, limits=options.limits))
        with contextlib.redirect_stdout(sys.stderr):  # an author's print() is not output
            planner.run()
        errors = Terminal(stderr=True)
        distinct = dict.fromkeys(filter(None, planner.tracebacks.values()))
        for line in "\n".join(list(distinct)[:_MOST_TRACEBACKS]).splitlines():
            errors.say(line)
        return Outcome(planner.engine, planner.plan(unchecked))

    if not arguments.filename:
        from kubekin._client.config import load_config
        from kubekin._inspection.dry_run import connect

        with connect(load_config(options.kubeconfig, options.context)) as cluster:
            return run(cluster, cluster.unchecked)
    if options.kubeconfig or options.context:
        raise KubekinError("-f uses no cluster: leave out either it, or --kubeconfig and --context")
    objects = read_objects(arguments.filename)
    if not objects:
        raise KubekinError(f"there is no object in {', '.join(arguments.filename)}: check -f")
    memory = Memory(Catalogue(operator._specs.values()), clock)
    memory.load(objects)
    outcome = run(memory, None)
    unread = memory.objects.keys() - outcome.engine.cache.kinds.keys() - {CRD, NAMESPACE}
    if unread:
        outcome.plan.notes.append(f"no controller reads {some(sorted(map(str, unread)))}")
    return outcome
