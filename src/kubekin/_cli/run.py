"""`kubekin run`: an operator on the current kubeconfig, or in a Pod."""

import argparse

from kubekin._cli import flags
from kubekin._runtime.logs import configure_logs


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    flags.add_cluster_flags(parser)
    flags.add_limit_flags(parser)
    parser.add_argument(
        "--listen", metavar="HOST:PORT", help="serve /healthz, /readyz and /metrics"
    )
    parser.add_argument("--debug-listen", metavar="HOST:PORT", help="answer 'kubekin explain'")
    parser.add_argument(
        "--leader-elect", action="store_true", help="write only while this replica holds a Lease"
    )
    parser.add_argument(
        "--lease-duration",
        type=_lease_duration,
        default=15,
        metavar="SECONDS",
        help="how long a dead leader's Lease lasts (default: 15)",
    )
    flags.add_replica_flags(parser)
    parser.add_argument("--replica-id", metavar="NAME", help="default: POD_NAME, else the host's")
    parser.add_argument(
        "--replica-namespace",
        metavar="NAME",
        help="where Leases and replica status go (default: POD_NAMESPACE, else the context's)",
    )
    flags.add_log_flags(parser)
    arguments, operator, settings = flags.parse_with_operator(parser, argv)

    from kubekin._runtime.instance import Instance, Options
    from kubekin._runtime.process import calm_the_collector, run_loop, until_signalled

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


def _lease_duration(text: str) -> int:
    digits = text.removesuffix("s")
    if not (digits.isdecimal() and 1 <= int(digits) <= 3600):
        raise argparse.ArgumentTypeError(f"expected whole seconds from 1 to 3600, not {text!r}")
    return int(digits)
