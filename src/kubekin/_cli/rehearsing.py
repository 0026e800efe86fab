"""What `plan` and `graph` share: an operator, run against files or against dry runs."""

import argparse
import contextlib
import logging
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from kubekin._cache.entry import SECRET
from kubekin._cli import flags
from kubekin._engine.engine import Engine
from kubekin._engine.marks import CONTROLLER_LABEL
from kubekin._engine.output import Address
from kubekin._errors import KubekinError
from kubekin._inspection.catalogue import Catalogue
from kubekin._inspection.memory import Memory
from kubekin._inspection.objects import CRD, NAMESPACE, kind_in, read_objects
from kubekin._inspection.plan import Plan, Planner
from kubekin._inspection.rehearsal import End, Rehearsal, StillClock
from kubekin._inspection.terminal import Terminal, some
from kubekin._model.kinds import Json, kind_of
from kubekin._model.model_check import unknown_paths
from kubekin._model.struct import Struct
from kubekin._operator import Operator, defined_models
from kubekin._runtime.logs import configure_logs, printable
from kubekin._runtime.options import Options, Replica

_MOST_TRACEBACKS = 3


class Outcome(NamedTuple):
    engine: Engine
    plan: Plan
    strays: Sequence[str] = ()  # those of the plan's notes that are about misspelt fields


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
    parser.add_argument(
        "--replica-namespace",
        metavar="NS",
        help="where the operator's replicas report (default: POD_NAMESPACE, else the context's)",
    )


def rehearse(arguments: argparse.Namespace, operator: Operator, settings: Struct | None) -> Outcome:
    options = Options.of(
        arguments.kubeconfig,
        arguments.context,
        arguments.namespace,
        arguments.selector,
        replica_namespace=arguments.replica_namespace,
    )
    configure_logs("warning", as_json=False)
    # The result tells each problem once, and leaves out those that passed.
    logging.root.handlers[0].addFilter(lambda line: line.name != "kubekin" or bool(line.exc_info))
    clock = StillClock()

    def run(
        end: End, unchecked: Collection[Address] | None, namespace: str, secrets: Iterable[Json]
    ) -> Outcome:
        limits, home = options.limits, Replica.of(options, namespace).namespace
        rehearsal = Rehearsal(operator, end, clock, settings=settings, limits=limits, home=home)
        planner = Planner(rehearsal, secrets)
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

        config = load_config(options.kubeconfig, options.context)
        with connect(config) as cluster:
            outcome = run(cluster, cluster.unchecked, config.namespace, ())
            outcome.plan.notes.extend(_older_crds(operator, cluster))
            return outcome
    flags.refuse_cluster_flags(arguments)
    objects = read_objects(arguments.filename)
    if not objects:
        raise KubekinError(f"there is no object in {', '.join(arguments.filename)}: check -f")
    memory = Memory(Catalogue(operator._specs.values()), clock)
    try:
        memory.load(objects)
    except KubekinError as error:
        raise KubekinError(printable(str(error))) from None
    outcome = run(memory, None, "default", memory.objects.get(SECRET, {}).values())
    unread = memory.objects.keys() - outcome.engine.cache.kinds.keys() - {CRD, NAMESPACE}
    if unread:
        outcome.plan.notes.append(f"no controller reads {some(sorted(map(str, unread)))}")
    stripped = [each for each in objects if _lacks_its_record(each, outcome.engine)]
    if stripped:
        names = some([f"{each['kind']} {each['metadata']['name']}" for each in stripped])
        outcome.plan.problems.append(
            f"cannot tell what the operator wrote in {names}, and so what it would take back: "
            "save them with 'kubectl get --show-managed-fields'"
        )
    strays = _stray_notes(memory)
    outcome.plan.notes.extend(strays)
    return outcome._replace(strays=strays)


def _older_crds(operator: Operator, cluster: End) -> Iterator[str]:
    for model in defined_models(operator):
        kind = kind_of(model)
        try:
            schema = cluster.describe(kind, with_schema=True)[1]
        except KubekinError:
            continue  # among the problems already, if a controller needs the kind
        if schema is not None and (paths := unknown_paths(model, schema)):
            yield (
                f"the installed CRD of {kind.kind} is older than its model, and lacks "
                f"{some(paths)}: apply 'kubekin crds' or 'kubekin manifests' first, or the plan "
                "cannot show writes to those fields"
            )


def _stray_notes(memory: Memory) -> list[str]:
    """One for each mistake, however many objects repeat it."""
    objects: dict[str, dict[str, None]] = {}
    for ref, sentence in memory.strays:
        objects.setdefault(sentence, {})[str(ref)] = None
    return [f"{some(list(refs))}: {sentence}" for sentence, refs in objects.items()]


def _lacks_its_record(document: Json, engine: Engine) -> bool:
    """It comes from a cluster, where the operator may have written it."""
    kind, metadata = kind_in(document), document["metadata"]
    if metadata.get("managedFields") or not metadata.get("resourceVersion"):
        return False
    label = (metadata.get("labels") or {}).get(CONTROLLER_LABEL)
    return any(
        label == controller.label or (kind in controller.status and document.get("status"))
        for controller in engine.controllers
    )
