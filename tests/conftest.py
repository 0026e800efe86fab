"""Settings for the whole suite. The cluster fixtures come from kubekin's own pytest plugin."""

import os

import pytest
from hypothesis import settings

settings.register_profile("kubekin", derandomize=True, deadline=None, database=None)
settings.load_profile("kubekin")


@pytest.fixture(scope="session", autouse=True)
def _no_ambient_cluster():
    """A test that forgets to name a kubeconfig must fail, not reach the developer's cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", os.devnull)
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        patch.delenv("KUBERNETES_SERVICE_PORT", raising=False)
        yield
