import pytest

from engine.support import Thing, World
from kubekin._manifests.crds import crd_for
from kubekin.testing import Cluster


@pytest.fixture(scope="session")
def _things(control_plane):
    Cluster(control_plane).install_crds(crd_for(Thing), crd_for(World))


@pytest.fixture
def cluster(_things, cluster):
    return cluster


@pytest.fixture
def other(cluster):
    """A second namespace."""
    return cluster.new_namespace()
