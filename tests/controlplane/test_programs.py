import hashlib
import io
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubekin import KubekinError
from kubekin._controlplane import programs
from kubekin._controlplane.programs import Programs, cache_prefix, find_programs
from kubekin.testing import Cluster, ControlPlane

SERVERS = ("etcd", "kube-apiserver", "kube-controller-manager")
PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


@pytest.fixture
def real():
    return find_programs()


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine without the programs, whose channel is an empty folder."""
    (tmp_path / "channel" / "noarch").mkdir(parents=True)
    (tmp_path / "channel" / "noarch" / "repodata.json").write_text('{"packages": {}}')
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setattr(programs, "PACKAGES", ("servers==1",))
    return tmp_path


def executables(folder, *names):
    folder.mkdir()
    for name in names:
        (folder / name).touch(0o755)
    return [folder / name for name in names]


def publish(root):
    """A package whose programs print the prefix that they were installed for."""
    record = {"name": "servers", "version": "1", "build": "0", "build_number": 0, "depends": []}
    record |= {"subdir": "noarch", "noarch": "generic"}
    files = {f"bin/{name}": f"#!/bin/sh\necho {PLACEHOLDER}\n" for name in (*SERVERS, "kubelet")}
    relocated = {"path_type": "hardlink", "file_mode": "text", "prefix_placeholder": PLACEHOLDER}
    paths = {"paths_version": 1, "paths": [{"_path": name, **relocated} for name in files]}
    files |= {"info/index.json": json.dumps(record), "info/paths.json": json.dumps(paths)}
    archive = root / "channel" / "noarch" / "servers-1-0.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    record["sha256"] = hashlib.sha256(archive.read_bytes()).hexdigest()
    archive.with_name("repodata.json").write_text(json.dumps({"packages": {archive.name: record}}))
    return archive


def test_assets_come_before_the_path(bare, monkeypatch):
    on_path = executables(bare / "path", *SERVERS)
    assert find_programs() == Programs(*on_path, None)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(bare / "assets"))
    assets = executables(bare / "assets", *SERVERS, "kubectl")
    assert find_programs() == Programs(*assets)


def test_wrong_assets_are_an_error_and_no_download(bare, monkeypatch):
    executables(bare / "assets", "etcd")
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(bare / "assets"))
    with pytest.raises(KubekinError, match="assets, which has no executable kube-apiserver"):
        find_programs()
    assert not (bare / "cache").exists()


def test_envtests_assets_run_with_a_warning(real, bare, monkeypatch):
    executables(bare / "assets")
    (bare / "assets" / "etcd").symlink_to(real.etcd)
    (bare / "assets" / "kube-apiserver").symlink_to(real.apiserver)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(bare / "assets"))
    with pytest.warns(UserWarning, match="no kube-controller-manager"), ControlPlane() as plane:
        assert plane.kubectl is None
        assert Cluster(plane).request("GET", "/readyz") == "ok"


def test_a_program_for_another_machine_is_named(bare):
    executables(bare / "path", *SERVERS)
    with pytest.raises(KubekinError, match=r"cannot run .*/path/etcd: Exec format error"):
        ControlPlane().__enter__()


def test_the_download_happens_once_and_is_made_for_its_final_place(bare, capfd):
    executables(bare / "path", "etcd")  # Not all of the servers, so it does not count.
    archive = publish(bare)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: find_programs(), range(2))
    archive.unlink()
    assert first == second == find_programs()
    assert capfd.readouterr().err.count("Downloading") == 1
    assert subprocess.check_output([first.etcd], text=True) == f"{cache_prefix()}\n"
    assert sorted(os.listdir(cache_prefix() / "bin")) == list(SERVERS)
    assert list(cache_prefix().parent.iterdir()) == [cache_prefix()]


def test_a_damaged_cache_is_fetched_again(bare):
    publish(bare)
    find_programs().apiserver.unlink()
    assert find_programs().apiserver.exists()


def test_a_platform_without_a_build_is_told_of_kubebuilder_assets(bare):
    with pytest.raises(KubekinError, match=r"has no build of servers==1 for .*KUBEBUILDER_ASSETS"):
        find_programs()


def test_a_failed_download_leaves_nothing(bare):
    archive = publish(bare)
    archive.write_bytes(archive.read_bytes()[:100])
    with pytest.raises(KubekinError, match=r"^cannot download .*KUBEBUILDER_ASSETS[^\n]*$"):
        find_programs()
    assert list(cache_prefix().parent.iterdir()) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_does_not_hinder_the_next(bare, ending):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        script = (
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
            "from kubekin._controlplane import programs;"
            f"programs.CHANNEL = 'http://127.0.0.1:{silent.getsockname()[1]}/channel';"
            "programs.find_programs()"
        )
        with subprocess.Popen([sys.executable, "-c", script]) as process, silent.accept()[0]:
            process.send_signal(ending)
            process.wait()
            left = os.listdir(cache_prefix().parent)
            assert left == ([] if ending == signal.SIGINT else ["partial"])
            publish(bare)
            assert find_programs().etcd.exists()
    assert list(cache_prefix().parent.iterdir()) == [cache_prefix()]


def test_a_cache_that_cannot_be_made_says_what_to_set(bare):
    (bare / "cache").touch()
    with pytest.raises(KubekinError, match="set XDG_CACHE_HOME"):
        find_programs()
