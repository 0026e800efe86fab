"""An effect's whole life in real processes: killed at each step, and uninstalled."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cli.support import kubekin, started
from engine.support import INGRESS, THING, Thing, allow, manifest, thing
from kubekin import Kind
from kubekin._manifests.crds import crd_for
from kubekin.testing import Cluster

TARGET = Path(__file__).with_name("accounts.py")
ENV = {"PYTHONPATH": str(Path(__file__).parents[1])}


class Service(ThreadingHTTPServer):
    """Holds accounts, and calls `on_call` after acting on a request and before answering it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.accounts, self.on_call = set(), lambda method: None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Its callers are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        accounts = self.server.accounts
        (accounts.add if self.command == "PUT" else accounts.discard)(self.path)
        self.server.on_call(self.command)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())

    do_DELETE = do_PUT

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)
def _things(control_plane):
    Cluster(control_plane).install_crds(crd_for(Thing))


@pytest.fixture
def service():
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(cluster, relay, service, tmp_path):
    flags = ["--kubeconfig", relay.kubeconfig, "-n", cluster.namespace, "--url", service.url]
    return lambda *more: started(tmp_path / "log", TARGET, *flags, *more, env=ENV)


STEPS = ["finalizer stored", "account made", "status stored", "account closed", "finalizer removed"]


@pytest.mark.parametrize("step", STEPS)
def test_nothing_leaks_when_it_is_killed_at(step, cluster, relay, service, run):
    steps = []

    def reached(*_):
        steps.append(STEPS[len(steps)])
        if steps[-1] == step:
            process.kill()
            process.wait()
        elif steps[-1] == "status stored":
            cluster.delete(Thing, "a")

    service.on_call = reached
    with relay.after_write(reached, resource="things"), run() as process:
        cluster.apply(thing("a"))
        assert process.wait(60) == -9
    assert steps[-1] == step
    assert bool(service.accounts) == (step in ("account made", "status stored"))

    service.on_call = lambda method: None
    cluster.delete(Thing, "a")
    with run():
        cluster.wait(lambda: cluster.get(Thing, "a") is None)
    assert service.accounts == set()


def test_uninstall_releases_finalizers_and_claims(cluster, service, run):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    cluster.apply(manifest(INGRESS, "web", spec={"defaultBackend": backend}))
    for name in "ab":
        cluster.apply(thing(name))
    with run():
        cluster.wait(lambda: all(each.status.id for each in cluster.list(Thing)))
        cluster.wait(lambda: cluster.get(INGRESS, "web")["status"]["loadBalancer"])
    cluster.patch_status(THING, "a", {"count": 1})
    cluster.delete(Thing, "b")

    def uninstall(kubeconfig):
        return kubekin("uninstall", TARGET, "--kubeconfig", kubeconfig, env=ENV)

    refused = uninstall(cluster.new_account([allow("*", verbs=["list", "watch"])]).kubeconfig)
    assert refused.returncode == 2
    assert f"cannot release a finalizer of Thing {cluster.namespace}/a" in refused.stderr

    done = uninstall(cluster.kubeconfig)
    assert (done.returncode, done.stdout[:22]) == (0, "finalizers released: 2")
    (left,) = cluster.list(THING)
    assert (left["metadata"].get("finalizers"), left["status"]) == (None, {"count": 1})
    assert cluster.get(INGRESS, "web")["status"] == {"loadBalancer": {}}
    assert len(service.accounts) == 2


def test_uninstall_refuses_while_the_operator_holds_its_lease(cluster, namespace, run):
    def uninstall():
        flags = ["--kubeconfig", cluster.kubeconfig, "-n", namespace]
        return kubekin("uninstall", TARGET, *flags, env=ENV)

    cluster.apply(thing("a"))
    home = cluster.new_namespace()
    with run("--leader-elect", "--replica-namespace", home) as process:
        cluster.wait(lambda: cluster.require(Thing, "a").status.id)
        [lease] = cluster.list(Kind("coordination.k8s.io/v1", "Lease"), namespace=home)
        refused = uninstall()
        assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
        holder, name = lease["spec"]["holderIdentity"], lease["metadata"]["name"]
        assert f"{holder} holds the Lease {home}/{name}:" in refused.stderr
        process.terminate()
        assert process.wait(60) == 0
    assert cluster.require(Thing, "a").metadata.finalizers
    assert uninstall().returncode == 0
    assert not cluster.require(Thing, "a").metadata.finalizers
