import pytest

from engine.support import Thing
from kubekin._manifests.crds import crd_for
from runtime.support import launcher


@pytest.fixture
def launch(cluster, tmp_path):
    cluster.install_crds(crd_for(Thing))
    with launcher(cluster, tmp_path) as launch:
        yield launch
