"""An operator's CRDs, for a test to install."""

from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import Json
from kubekin._operator import Operator, defined_models


def crds_of(operator: Operator) -> list[Json]:
    """What `kubekin crds` prints, as in `cluster.install_crds(*crds_of(operator))`."""
    return [crd_for(model) for model in defined_models(operator)]
