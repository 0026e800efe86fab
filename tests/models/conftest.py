import os

import pytest

from kubekin._cli.shipped_models import built_in_documents
from kubekin._codegen.sources import from_documents
from kubekin._controlplane import Cluster
from kubekin._yaml.files import read_documents


@pytest.fixture(scope="session")
def built_in_source(control_plane):
    return from_documents(built_in_documents(Cluster(control_plane)))


@pytest.fixture(scope="session")
def upstream_documents():
    folder = os.environ.get("KUBEKIN_UPSTREAM_CRDS")
    if not folder:
        pytest.skip("KUBEKIN_UPSTREAM_CRDS names no folder of CRDs")
    return list(read_documents([folder]))
