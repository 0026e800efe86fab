"""`kubekin run`: an operator on the current kubeconfig, or in a Pod."""

import argparse

from kubekin._cli import flags
from kubekin._runtime.logs import configure_logs


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    flags.add_cluster_flags(parser)
    flags.add_limit_flags(parser)
    flags.add_log_flags(parser)
    arguments, operator, settings = flags.parse_with_operator(parser, argv)

    from kubekin._runtime.instance import Instance, Options
    from kubekin._runtime.process import run_loop, until_signalled

    options = Options.of(
        arguments.kubeconfig, arguments.context, arguments.namespace, arguments.selector
    )
    instance = Instance(operator, options, settings)
    configure_logs(arguments.log_level, as_json=arguments.log_format == "json")
    run_loop(until_signalled(instance.run()))
    return 0
