"""An operator's CRDs, for a test to install."""

from kubekin._errors import KubekinError
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import Json
from kubekin._operator import Operator, defined_models


def crds_of(operator: Operator) -> list[Json]:
    """What `kubekin crds` prints, as in `cluster.install_crds(*crds_of(operator))`."""
    if not isinstance(operator, Operator):
        raise KubekinError(f"crds_of needs an Operator, not a {type(operator).__name__}")
    return [crd_for(model) for model in defined_models(operator)]
