"""`kubekin metacontroller`: Metacontroller's API, behind Metacontroller's flags."""

import argparse
import os

from kubekin._cli.main import Parser
from kubekin._cli.metacontroller_flags import (
    as_long_flags,
    options_of,
    parse,
    settings_of,
    verbosity,
)
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json
from kubekin._runtime.logs import configure_logs
from kubekin._runtime.options import Address


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    flags = parse(parser, argv)

    from kubekin._metacontroller.supervisor import Supervisor
    from kubekin._runtime.instance import Instance
    from kubekin._runtime.listener import Listener
    from kubekin._runtime.process import calm_the_collector, run_loop, until_signalled

    supervisor = Supervisor(settings_of(flags))
    instance = Instance(supervisor.operator, options_of(flags), None)
    if flags.leader_election and not flags.leader_election_namespace and not _in_a_pod(flags):
        raise KubekinError("outside a cluster, --leader-election needs --leader-election-namespace")
    instance.metrics.collectors.append(supervisor.collect)
    listeners: dict[Address, Listener] = {}
    for path, route in instance.routes().items():
        address = flags.metrics_address if path == "/metrics" else flags.health_probe_bind_address
        if address is not None:
            listeners.setdefault(address, Listener(address, {})).routes[path] = route
    instance.listeners += listeners.values()

    level = verbosity(flags)
    encoder = flags.zap_encoder or ("console" if flags.zap_devel else "json")
    name = "debug" if level > 0 else "error" if level < 0 else "info"
    configure_logs(name, as_json=encoder == "json")
    calm_the_collector()
    run_loop(until_signalled(instance.run()))
    return 0


def manifests(parser: argparse.ArgumentParser, argv: list[str]) -> list[Json]:
    """`parser` has the flags of `kubekin manifests`. Any others go on to the Deployment."""
    from kubekin._manifests.crds import crd_for
    from kubekin._manifests.deployment import Workload, objects_for
    from kubekin._manifests.permissions import Grant
    from kubekin._metacontroller.models import MODELS

    parser.epilog = "Flags of 'kubekin metacontroller' are passed on to it."
    # With one dash, argparse would take -health-probe-bind-address for -h.
    words = [f"-{word}" if word.startswith("-h") and word != "-h" else word for word in argv]
    arguments, rest = parser.parse_known_args(words)
    # Even one replica elects a leader, since a rollout runs two.
    args = ["--leader-election", *as_long_flags(rest)]
    flags = parse(Parser(prog="kubekin metacontroller"), args)
    if flags.metrics_address is None or flags.health_probe_bind_address is None:
        raise KubekinError("the Deployment has a metrics port and probes, so neither can be 0")
    workload = Workload(
        operator="metacontroller",
        name=arguments.name or "kubekin-metacontroller",
        namespace=arguments.namespace,
        image=arguments.image,
        args=["metacontroller", *args],
        replicas=arguments.replicas,
        metrics_port=flags.metrics_address.port,
        probe_port=flags.health_probe_bind_address.port,
    )
    # A hook may ask for any kind, and a child may be a Role that grants anything.
    return [*map(crd_for, MODELS), *objects_for(workload, [Grant("", "*", "*", "*")])]


def _in_a_pod(flags: argparse.Namespace) -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and not flags.kubeconfig
