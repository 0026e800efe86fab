import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

import pytest

from kubekin import Kind, KubekinError
from kubekin._controlplane import plane as plane_module
from kubekin._controlplane.kubeconfig import Access
from kubekin._controlplane.waiting import wait
from kubekin.testing import Cluster, ControlPlane

ConfigMap = Kind("v1", "ConfigMap")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def status_of(port, path, tls):
    with closing(HTTPSConnection("127.0.0.1", port, context=tls)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def trusting(ca, tmp_path=None, pair=None):
    tls = ssl.create_default_context(cadata=ca.decode())
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    if pair:
        (tmp_path / "client.pem").write_bytes(b"".join(pair))
        tls.load_cert_chain(tmp_path / "client.pem")
    return tls


def test_kubectl_verifies_it_and_is_the_admin(control_plane):
    command = [control_plane.kubectl, "--kubeconfig", control_plane.kubeconfig, "--cache-dir="]
    assert subprocess.check_output([*command, "auth", "can-i", "*", "*"], text=True) == "yes\n"
    assert "insecure" not in control_plane.kubeconfig.read_text()
    assert control_plane.kubeconfig.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("groups", "status"), [(["system:masters"], 200), ([], 403)])
def test_a_client_certificate_is_a_user_under_rbac(control_plane, tmp_path, groups, status):
    pair = control_plane._client_certificate("someone", groups=groups)
    tls = trusting(Access.read(control_plane.kubeconfig).ca, tmp_path, pair)
    assert status_of(control_plane._port, "/api/v1/secrets", tls) == status


def test_nothing_is_open_without_credentials(control_plane, tmp_path):
    tls = trusting(Access.read(control_plane.kubeconfig).ca)
    assert status_of(control_plane._port, "/api/v1/secrets", tls) == 403
    etcd_ca = (control_plane._files.credentials / "etcd-ca.crt").read_bytes()
    for pair in (None, control_plane._client_certificate("someone")):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            status_of(control_plane._etcd_port, "/version", trusting(etcd_ca, tmp_path, pair))


def test_a_watch_without_a_version_works_on_a_quiet_kind(cluster):
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}})
    cluster.new_namespace()  # etcd is now ahead of the cache of Secrets.
    access = Access.read(cluster.kubeconfig)
    host, tls = access.url.removeprefix("https://"), trusting(access.ca)
    with closing(HTTPSConnection(host, context=tls)) as connection:
        path = f"/api/v1/namespaces/{cluster.namespace}/secrets?watch=1"
        connection.request("GET", path, headers={"Authorization": f"Bearer {access.token}"})
        assert json.loads(connection.getresponse().readline())["type"] == "ADDED"


def test_a_whole_life_in_a_directory_that_holds_other_files(tmp_path, monkeypatch):
    directory = tmp_path / "a b,c=é"
    directory.mkdir()
    (directory / "notes").write_text("mine")
    monkeypatch.setenv("ETCD_DATA_DIR", str(tmp_path / "elsewhere"))
    free_ports = plane_module.free_ports
    with socket.create_server(("127.0.0.1", 0)) as rival:
        taken = rival.getsockname()[1]
        races = [[taken, *free_ports(2)], [*free_ports(2), taken]]
        monkeypatch.setattr(plane_module, "free_ports", lambda n: (races or [free_ports(n)]).pop())
        with ThreadPoolExecutor(1) as short_lived:
            plane = short_lived.submit(ControlPlane(directory=directory).__enter__).result()
    try:
        assert races == []
        assert plane.kubeconfig == directory / "kubeconfig"
        with pytest.raises(KubekinError, match="already runs in"):
            ControlPlane(directory=directory).__enter__()

        cluster = Cluster(plane)
        with pytest.raises(KubekinError, match=r"ControlPlane\(audit=True\)"):
            cluster.writes()
        named = {"apiVersion": "v1", "kind": "ConfigMap"}
        owner = cluster.apply(named | {"metadata": {"name": "owner"}})
        reference = named | {"name": "owner", "uid": owner["metadata"]["uid"]}
        cluster.apply(named | {"metadata": {"name": "child", "ownerReferences": [reference]}})
        plane.restart_apiserver()
        assert cluster.get(ConfigMap, "owner") == owner
        cluster.delete(ConfigMap, "owner")
        cluster.wait(lambda: cluster.get(ConfigMap, "child") is None)
    finally:
        plane.__exit__()
    assert not is_listening(plane._port)
    assert not is_listening(plane._etcd_port)
    assert [path.name for path in tmp_path.rglob("*")] == [directory.name, "notes"]
    with pytest.raises(KubekinError, match="not running"):
        plane.restart_apiserver()


PARENT = """
import os, sys
from kubekin.testing import ControlPlane

with ControlPlane() as plane:
    if os.fork() == 0:  # As multiprocessing would: it holds all of the parent's pipes open.
        sys.stdin.read()
        os._exit(0)
    print(plane._port, plane._etcd_port, plane.kubeconfig, flush=True)
    sys.stdin.read()
"""


def test_it_dies_with_a_killed_parent():
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=pipe, stdout=pipe) as parent:
        *ports, kubeconfig = parent.stdout.readline().decode().strip().split(" ", 2)
        assert all(is_listening(int(port)) for port in ports)
        os.kill(parent.pid, signal.SIGKILL)
        wait(lambda: not any(is_listening(int(port)) for port in ports))
        wait(lambda: not Path(kubeconfig).parent.exists())


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--no-such-flag", "unknown flag: --no-such-flag"),
        ("--service-cluster-ip-range=nonsense", "is not a valid cidr"),
    ],
)
def test_a_failed_start_shows_the_cause_and_leaves_nothing(tmp_path, flag, cause):
    plane = ControlPlane(directory=tmp_path, apiserver_args=[flag])
    with pytest.raises(KubekinError, match=f"^kube-apiserver exited with status 1: .*{cause}"):
        plane.__enter__()
    assert not is_listening(plane._etcd_port)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
    ],
)
def test_a_kubeconfig_reads_the_same_however_it_was_saved(tmp_path, save):
    access = Access("https://127.0.0.1:1", b"ca", "1e3")
    path = access.write(tmp_path / "kubeconfig")
    path.write_bytes(save(path.read_text()))
    assert Access.read(path) == access
