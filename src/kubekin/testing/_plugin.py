"""The pytest plugin. Importing it starts nothing, and loads nothing heavy."""

from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kubekin._controlplane import Cluster, ControlPlane
    from kubekin.testing._relay.relay import Relay


@pytest.fixture(scope="session")
def control_plane(pytestconfig: pytest.Config) -> Iterator["ControlPlane"]:
    """One embedded control plane, shared by all tests of this process."""
    from kubekin._controlplane import ControlPlane

    capture = pytestconfig.pluginmanager.getplugin("capturemanager")
    with ExitStack() as stack:
        # The first start downloads the programs, which must not look like a hang.
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            plane = stack.enter_context(ControlPlane(audit=True))
        yield plane


@pytest.fixture
def cluster(control_plane: "ControlPlane") -> Iterator["Cluster"]:
    """An admin client whose default namespace is fresh. Its namespaces go with the test."""
    from kubekin._controlplane import Cluster
    from kubekin.testing._sweep import sweep

    admin = Cluster(control_plane)
    admin.namespace = admin.new_namespace()
    yield admin
    sweep(admin)


@pytest.fixture
def namespace(cluster: "Cluster") -> str:
    """The name of this test's namespace."""
    return cluster.namespace


@pytest.fixture
def relay(cluster: "Cluster") -> Iterator["Relay"]:
    """A proxy that injects faults. Give the operator `relay.kubeconfig`."""
    from kubekin.testing._relay.relay import Relay

    with Relay(cluster.kubeconfig) as running:
        yield running
