import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kubekin._cli.main import main
from kubekin._controlplane import detached
from kubekin._controlplane.connection import Connection
from kubekin._controlplane.kubeconfig import Access
from kubekin._controlplane.waiting import wait
from kubekin._controlplane.workspace import Workspace
from kubekin._errors import UnreachableError


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield tmp_path / ".kubekin"
    detached.down(tmp_path / ".kubekin")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = main(["cluster", *map(str, arguments)])
        return code, "".join(capsys.readouterr())

    return run


def answers(access):
    with closing(Connection(access)) as connection:
        try:
            return connection.send("GET", "/api/v1/namespaces").status == 200
        except UnreachableError:
            return False


def leave_files_of_a_killed_plane(directory):
    files = Workspace(directory)
    files.claim()
    files.ca.write_bytes(b"ca")
    Access("https://127.0.0.1:1", b"ca", "token").write(files.kubeconfig)
    detached._running_file(files).touch()
    files._lock.close()
    return files


def test_up_twice_and_down_twice(directory, run):
    leave_files_of_a_killed_plane(directory)
    (directory / "notes").write_text("mine")
    code, output = run("up")
    assert code == 0
    assert f"export KUBECONFIG={directory / 'kubeconfig'}\n" in output
    assert (directory / "kubeconfig").stat().st_mode & 0o777 == 0o600
    access = Access.read(directory / "kubeconfig")
    assert answers(access)

    code, output = run("up", "--dir", directory)
    assert (code, "already runs" in output) == (0, True)
    assert Access.read(directory / "kubeconfig") == access

    assert run("down") == (0, "The control plane is down.\n")
    assert not answers(access)
    assert os.listdir(directory) == ["notes"]
    assert run("down") == (0, f"No control plane runs in {directory}.\n")


def test_racing_ups_start_one_and_deleting_its_directory_stops_it(directory):
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(detached.up, [directory] * 2)) == [False, True]
    access = Access.read(directory / "kubeconfig")
    assert answers(access)
    shutil.rmtree(directory, ignore_errors=True)
    wait(lambda: not answers(access))


def test_down_clears_up_after_a_killed_plane(directory, run):
    leave_files_of_a_killed_plane(directory)
    assert run("down") == (0, f"No control plane runs in {directory}.\n")
    assert os.listdir(directory) == []


def test_down_keeps_a_kubeconfig_that_was_replaced_or_added_to(directory, run):
    files = leave_files_of_a_killed_plane(directory)
    edited = files.kubeconfig.read_text().replace("clusters:\n", "clusters:\n- name: mine\n")
    files.kubeconfig.write_text(edited)
    assert run("down")[0] == 0
    assert files.kubeconfig.read_text() == edited

    files.kubeconfig.unlink()
    leave_files_of_a_killed_plane(directory).kubeconfig.unlink()
    other = Access("https://127.0.0.1:1", b"another ca", "token")
    other.write(files.kubeconfig)
    assert run("down")[0] == 0
    assert Access.read(files.kubeconfig) == other


@pytest.mark.parametrize("name", ["kubeconfig", "control-plane", "control-plane/logs/mine"])
def test_a_strangers_file_is_neither_replaced_nor_deleted(directory, run, name):
    (directory / name).parent.mkdir(parents=True)
    (directory / name).write_text("mine")
    before = sorted(directory.rglob("*"))
    code, output = run("up")
    assert (code, output.count("\n")) == (2, 1)
    assert "kubekin did not write" in output
    assert run("down")[0] == 0
    assert sorted(directory.rglob("*")) == before
    assert (directory / name).read_text() == "mine"


def test_down_leaves_another_programs_plane_alone(control_plane, run):
    code, output = run("down", "--dir", control_plane.kubeconfig.parent)
    assert (code, "belongs to another program" in output) == (2, True)
    assert answers(Access.read(control_plane.kubeconfig))


def test_a_file_is_no_directory(directory, run):
    directory.touch()
    code, output = run("up")
    assert (code, "Not a directory" in output) == (2, True)
    assert run("down")[0] == 0
