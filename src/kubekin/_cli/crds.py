"""`kubekin crds`: the CRDs that an operator defines, as YAML."""

import argparse
import sys

from kubekin._cli.output import write_text
from kubekin._cli.target import HELP, load_operator
from kubekin._manifests.crds import crd_for
from kubekin._metacontroller.models import MODELS
from kubekin._operator import defined_models
from kubekin._yaml import dump_documents


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("target", metavar="TARGET", help=f"{HELP}; or metacontroller")
    target = parser.parse_args(argv).target
    models = MODELS if target == "metacontroller" else defined_models(load_operator(target))
    crds = [crd_for(model) for model in models]
    if not crds:
        print(
            f"{target} defines no CRDs: none of the kinds that it declares has define=True",
            file=sys.stderr,
        )
    write_text(dump_documents(crds))
    return 0
