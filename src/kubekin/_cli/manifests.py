"""`kubekin manifests`: everything that runs an operator in a cluster, as YAML."""

import argparse
import asyncio
import contextlib
import os
import re
import sys
from collections.abc import Iterator

from kubekin._cli import flags, metacontroller
from kubekin._cli.output import write_text
from kubekin._cli.settings import parse_with_operator, settings_in
from kubekin._engine import marks
from kubekin._engine.declarations import Limits, namespace_names
from kubekin._engine.engine import Engine
from kubekin._engine.operations import chosen_operations, lease_for, specs_for
from kubekin._errors import KindNotServedError, KubekinError
from kubekin._manifests.crds import crd_for
from kubekin._manifests.deployment import Workload, objects_for
from kubekin._manifests.permissions import READ, Footprint, Grant, footprint_of, grants_for, least
from kubekin._manifests.plurals import Served, guess, is_cluster_scoped
from kubekin._model.kinds import Json, Kind, Model, kind_of
from kubekin._model.struct import Struct
from kubekin._operator import Operator, defined_models
from kubekin._runtime.options import Options
from kubekin._runtime.settings import describe_settings
from kubekin._yaml import dump_documents

_PORT = 8080
_RESOURCE = re.compile(r"([a-z][a-z0-9-]*)(?:\.([a-z0-9][a-z0-9.-]*))?")


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("--image", required=True, type=_image, help="has kubekin and TARGET in it")
    parser.add_argument(
        "-n", "--namespace", required=True, type=_name, metavar="NS", help="where the operator runs"
    )
    parser.add_argument("--name", type=_name, help="of the Deployment (default: the operator's)")
    parser.add_argument("--replicas", type=_count, default=2, metavar="N", help="default: 2")
    if argv[:1] == ["metacontroller"]:
        objects = metacontroller.manifests(parser, argv[1:])
    else:
        objects = _for_operator(parser, argv)
    write_text(dump_documents(objects))
    return 0


def _for_operator(parser: argparse.ArgumentParser, argv: list[str]) -> list[Json]:
    parser.add_argument(
        "--watch-namespace",
        action="append",
        default=[],
        type=_name,
        metavar="NS",
        help="watch this namespace alone, with Roles; repeatable (default: all)",
    )
    flags.add_selector_flag(parser)
    flags.add_replica_flags(parser)
    parser.add_argument(
        "--read",
        action="append",
        default=[],
        type=_resource,
        metavar="PLURAL[.GROUP]",
        help="let dynamic watches read this, such as deployments.apps; repeatable",
    )
    parser.add_argument("--kubeconfig", metavar="FILE", help="ask this cluster for plurals")
    parser.add_argument("--context", metavar="NAME", help="ask this context's cluster for plurals")
    parser.description = f"{parser.description}, or of 'metacontroller' as the first argument"
    arguments, operator, _ = parse_with_operator(parser, argv)
    settings = _settings_in_the_pod(arguments, operator)
    options = Options.of(
        None,
        None,
        arguments.watch_namespace,
        arguments.selector,
        operations=arguments.operation,
        readiness_retries=arguments.readiness_retries,
    )
    limits, home = options.limits, arguments.namespace
    operations = chosen_operations(operator._specs.values(), options.operations)
    specs = specs_for(operator._specs.values(), operations)
    if not specs:
        raise KubekinError(f"the operator {operator.name!r} has nothing to run")
    Engine(operator.name, specs, settings=settings, limits=limits)  # refuses what `run` would
    footprint = footprint_of(operator, operations, settings, limits, home, leader_elect=True)
    served = _served(footprint, arguments.kubeconfig, arguments.context)
    grants = grants_for(footprint, served.__getitem__)
    for group, plural in arguments.read:
        everywhere = not limits.namespaces or is_cluster_scoped(group, plural)
        for namespace in ("",) if everywhere else limits.namespaces:
            grants += [Grant(namespace, group, plural, verb) for verb in READ]
    if any(spec.dynamic is not None for spec in specs) and not (arguments.read or footprint.needs):
        _note("it learns kinds at run time: allow each with --read, such as --read configmaps")

    elects = any(lease_for(spec, operator.name, limits, elect=True) for spec in specs)
    workload = Workload(
        operator=operator.name,
        name=arguments.name or _default_name(operator, limits, options.operations),
        namespace=home,
        image=arguments.image,
        args=list(_args(arguments, operator, options, elects=elects)),
        replicas=arguments.replicas,
        metrics_port=_PORT,
        probe_port=_PORT,
    )
    return [*map(crd_for, defined_models(operator)), *objects_for(workload, least(grants))]


def _settings_in_the_pod(arguments: argparse.Namespace, operator: Operator) -> Struct | None:
    """A setting may default to the Pod's namespace, and decide where a Role goes."""
    earlier = os.environ.get("POD_NAMESPACE")
    os.environ["POD_NAMESPACE"] = arguments.namespace
    try:
        return settings_in(arguments, operator)
    finally:
        del os.environ["POD_NAMESPACE"]
        if earlier is not None:
            os.environ["POD_NAMESPACE"] = earlier


def _args(
    arguments: argparse.Namespace, operator: Operator, options: Options, *, elects: bool
) -> Iterator[str]:
    yield from ("run", arguments.target, f"--listen=:{_PORT}")
    if elects:  # even for one replica, since a rollout runs two
        yield "--leader-elect"
    yield from (f"--namespace={name}" for name in options.limits.namespaces)
    if options.limits.selector.requirements:
        yield f"--selector={options.limits.selector}"
    yield from (f"--operation={name}" for name in options.operations)
    if options.readiness_retries:
        yield f"--readiness-retries={options.readiness_retries}"
    for setting in describe_settings(operator):
        given = getattr(arguments, setting.flag) or ()
        yield from (f"{setting.flag}={text}" for text in given)
        # The environment may hold credentials, which do not belong in a manifest.
        if not given and setting.variable in os.environ:
            _note(f"{setting.variable} is not copied: set it on the Deployment yourself")


def _default_name(operator: Operator, limits: Limits, operations: tuple[str, ...]) -> str:
    """Partitions and operations run side by side, so their objects must not replace each other."""
    partition = [marks.short_hash(str(limits), 6)] if limits else []
    return marks.fit("-".join([operator.name, *operations, *partition]), 63)


def _served(
    footprint: Footprint, kubeconfig: str | None, context: str | None
) -> dict[Model, Served]:
    models = footprint.models()
    kinds = {kind_of(model) for model in models}
    known = asyncio.run(_discover(kinds, kubeconfig, context)) if kubeconfig or context else {}
    for model in sorted(models, key=str):
        found, sure = guess(model)
        if sure:
            known.setdefault(kind_of(model), found)
    for kind in sorted(kinds - known.keys(), key=str):
        known[kind] = guess(kind)[0]
        _note(
            f"guessed that {kind} is namespaced, with the plural {known[kind].plural!r}: "
            "give --kubeconfig to ask a cluster that has it, or declare it with @resource"
        )
    return {model: known[kind_of(model)] for model in models}


async def _discover(
    kinds: set[Kind], kubeconfig: str | None, context: str | None
) -> dict[Kind, Served]:
    from kubekin._client.client import Client
    from kubekin._client.config import load_config

    found = {}
    async with Client(load_config(kubeconfig, context)) as client:
        await client.check()
        for kind in kinds:
            with contextlib.suppress(KindNotServedError):
                resource = await client.resolve(kind)
                found[kind] = Served(resource.plural, resource.namespaced)
    return found


def _note(text: str) -> None:
    print(f"kubekin: note: {text}", file=sys.stderr)


def _name(text: str) -> str:
    try:
        return namespace_names([text], "")[0]
    except KubekinError:
        raise argparse.ArgumentTypeError(
            f"{text[:80]!r} is not a name: use at most 63 lower-case letters, digits and dashes"
        ) from None


def _image(text: str) -> str:
    if not re.fullmatch(r"[!-~]{1,512}", text):
        raise argparse.ArgumentTypeError(f"{text[:80]!r} is not an image, such as sites:1.0")
    return text


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise argparse.ArgumentTypeError(f"expected a count below 10000, not {text[:80]!r}")
    return int(text)


def _resource(text: str) -> tuple[str, str]:
    if (found := _RESOURCE.fullmatch(text)) is None:
        raise argparse.ArgumentTypeError(
            f"expected a plural such as secrets or deployments.apps, not {text[:80]!r}"
        )
    return found[2] or "", found[1]
