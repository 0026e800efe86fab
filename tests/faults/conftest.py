import pytest

from engine.support import Thing
from kubekin._manifests.crds import crd_for
from kubekin.testing import Cluster


@pytest.fixture(scope="session")
def _thing_crd(control_plane):
    Cluster(control_plane).install_crds(crd_for(Thing))


@pytest.fixture
def cluster(_thing_crd, cluster):
    return cluster
