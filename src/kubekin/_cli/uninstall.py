"""`kubekin uninstall`: release an operator's finalizers and status claims."""

import argparse
import sys

from kubekin._cli import flags, target
from kubekin._engine.declarations import namespace_names
from kubekin._errors import KubekinError
from kubekin._runtime.logs import configure_logs, printable


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.epilog = (
        "Stop the operator first: this refuses while it sees a live Lease of it. "
        "No cleanup is run, and its children stay."
    )
    parser.add_argument("target", metavar="TARGET", help=target.HELP)
    flags.add_cluster_flags(parser)
    parser.add_argument(
        "-n",
        "--namespace",
        action="append",
        metavar="NS",
        help="only the objects in this namespace; repeatable (default: all)",
    )
    arguments = parser.parse_args(argv)
    operator = target.load_operator(arguments.target)
    namespaces = namespace_names(arguments.namespace, "--namespace") if arguments.namespace else ()

    from kubekin._runtime.process import run_loop
    from kubekin._runtime.uninstall import uninstall

    configure_logs("error", as_json=False)
    outcome = run_loop(uninstall(operator, arguments.kubeconfig, arguments.context, namespaces))
    print(f"finalizers released: {outcome.finalizers}; statuses withdrawn: {outcome.statuses}")
    for problem in outcome.problems:
        print(printable(problem), file=sys.stderr)
    if outcome.problems:
        raise KubekinError("not everything was released: mend the above, and run this again")
    return 0
