import pytest

from kubekin._metacontroller.models import MODELS
from kubekin.operators.ingress_istio._istio import Gateway
from kubekin.testing import Cluster
from metacontroller.support import (
    COMPOSITE,
    DECORATOR,
    FLEET,
    Fleet,
    HookServer,
    Plain,
    Thing,
    World,
)
from upstream import crds_for


@pytest.fixture(scope="session")
def _definitions(control_plane):
    Cluster(control_plane).install_crds(*crds_for(*MODELS, Thing, Fleet, Plain, Gateway))


@pytest.fixture
def world(_definitions, cluster):
    with HookServer() as server:
        yield World(cluster, server)
    for kind in (COMPOSITE, DECORATOR, FLEET):
        for each in cluster.list(kind, labels="test"):
            cluster.delete(kind, each["metadata"]["name"])
