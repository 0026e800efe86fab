import json
import logging
from typing import NamedTuple

import pytest

from kubekin._cli.main import main
from kubekin.testing import Cluster, crds_of
from tools.support import as_list, operator


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def kubekin(capsys, monkeypatch):
    """Runs a command in this process, without pytest's log handlers."""
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(*arguments):
        capsys.readouterr()
        code = main(list(map(str, arguments)))
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def saved(tmp_path):
    def save(*objects):
        path = tmp_path / "objects.json"
        path.write_text(as_list(*objects))
        return path

    return save


@pytest.fixture(scope="session")
def _orders(control_plane):
    Cluster(control_plane).install_crds(*crds_of(operator))


@pytest.fixture
def cluster(_orders, cluster):
    return cluster
