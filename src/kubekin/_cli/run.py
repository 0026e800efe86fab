"""`kubekin run`: an operator on the current kubeconfig, or in a Pod."""

import argparse

from kubekin._cli import flags
from kubekin._cli.settings import parse_with_operator
from kubekin._runtime.logs import configure_logs
from kubekin._runtime.process import calm_the_collector, run_loop, until_signalled


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    calm_the_collector()  # importing makes many objects too
    flags.add_run_flags(parser)
    arguments, operator, settings = parse_with_operator(parser, argv)

    from kubekin._runtime.instance import Instance, Options

    options = Options.of(
        arguments.kubeconfig,
        arguments.context,
        arguments.namespace,
        arguments.selector,
        operations=arguments.operation,
        listen=arguments.listen,
        leader_elect=arguments.leader_elect,
        lease_duration=arguments.lease_duration,
        replica_id=arguments.replica_id,
        replica_namespace=arguments.replica_namespace,
        readiness_retries=arguments.readiness_retries,
        check_permissions=True,
    )
    instance = Instance(operator, options, settings)
    if arguments.debug_listen is not None:
        from kubekin._inspection.listener import add_debug_listener, debug_address

        add_debug_listener(instance, debug_address(arguments.debug_listen))
    configure_logs(arguments.log_level, as_json=arguments.log_format == "json")
    calm_the_collector()
    run_loop(until_signalled(instance.run()))
    return 0
