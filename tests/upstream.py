"""The CRDs that tests install: stand-ins made from our models, or their projects' own."""

import os
from copy import deepcopy
from functools import cache

from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import info_of
from kubekin._yaml.files import read_documents

FOLDER = os.environ.get("KUBEKIN_UPSTREAM_CRDS")


def crds_for(*models):
    """One CRD for each model, for `cluster.install_crds(*crds_for(...))`."""
    return [_crd(model) for model in models]


def _crd(model):
    info = info_of(model)
    if FOLDER and (found := _upstream().get((info.kind.group, info.kind.kind))):
        return deepcopy(found)
    # Falling back in silence would pass for a test against upstream.
    assert not FOLDER or info.define, f"KUBEKIN_UPSTREAM_CRDS has no CRD of {info.kind}"
    return crd_for(model)


@cache
def _upstream():
    return {
        (crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd
        for _, crd in read_documents([FOLDER])
        if crd.get("kind") == "CustomResourceDefinition"
    }
