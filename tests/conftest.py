"""Settings for the whole suite. The cluster fixtures come from kubekin's own pytest plugin."""

import logging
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


@pytest.fixture(autouse=True)
def _root_logger_restored():
    """A command run in this process logs to a captured stream, which closes with its test."""
    handlers, level = logging.root.handlers[:], logging.root.level
    yield
    logging.root.handlers[:] = handlers
    logging.root.setLevel(level)
    logging.captureWarnings(False)
