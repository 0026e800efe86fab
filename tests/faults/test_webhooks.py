"""A real mutating webhook, on loopback, changes what the operator declared."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from engine.support import (
    DEPLOYMENT,
    SECRET,
    assert_quiet,
    deployment,
    maker,
    manifest,
    run_once,
    thing,
    writes_to,
)
from kubekin import Kind
from kubekin._controlplane.certificates import Authority
from kubekin.testing import Running

WEBHOOK = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
CONTAINERS = "/spec/template/spec/containers"


def containers(obj):
    return obj["spec"]["template"]["spec"]["containers"]


def mirror_the_image(obj):
    image = containers(obj)[0]["image"].removeprefix("mirror/")
    return [{"op": "replace", "path": f"{CONTAINERS}/0/image", "value": f"mirror/{image}"}]


def put_a_sidecar_first(obj):
    if any(each["name"] == "proxy" for each in containers(obj)):
        return []
    return [{"op": "add", "path": f"{CONTAINERS}/0", "value": {"name": "proxy", "image": "proxy"}}]


def drop_the_env(obj):
    return [{"op": "remove", "path": f"{CONTAINERS}/0/env"}] * ("env" in containers(obj)[0])


def extend_the_args(obj):
    args = [*(arg for arg in containers(obj)[0]["args"] if arg != "--safe"), "--safe"]
    return [{"op": "replace", "path": f"{CONTAINERS}/0/args", "value": args}]


def add_a_key(obj):
    return [{"op": "add", "path": "/data/added", "value": "eA=="}]


def resolve_a_reference(obj):
    return [{"op": "replace", "path": "/data/password", "value": "eA=="}]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = {"uid": request["uid"], "allowed": True}
        if request["name"] == "probe":
            patch = [{"op": "add", "path": "/metadata/labels", "value": {"mutated": "yes"}}]
        else:
            patch = self.server.mutate(request["object"])
        if patch:
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            response |= {"patchType": "JSONPatch", "patch": encoded}
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(cluster, namespace, tmp_path):
    authority, tls = Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "pem").write_bytes(b"".join(authority.issue("webhook")))
    tls.load_cert_chain(tmp_path / "pem")

    def is_in_force():
        path, probe = f"/api/v1/namespaces/{namespace}/secrets", manifest(SECRET, "probe")
        return cluster.request("POST", path, probe, params={"dryRun": "All"})["metadata"]["labels"]

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
        hook = {
            "name": "mutate.faults.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(authority.certificate).decode(),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [rule | {"resources": ["deployments", "secrets"]}],
        }
        cluster.apply(manifest(WEBHOOK, namespace, webhooks=[hook]))
        cluster.wait(is_in_force)
        yield server
        cluster.delete(WEBHOOK, namespace)
        server.shutdown()


def a_deployment(version):
    return deployment("x", args=[version], env=[{"name": "A", "value": "1"}])


def a_secret(version):
    return manifest(SECRET, "x", stringData={"password": "vault:password", "version": version})


def settled_under(mutate, child, cluster, webhook):
    """Two versions of a child take two writes, whatever else touches it."""
    kind, plural = (SECRET, "secrets") if child is a_secret else (DEPLOYMENT, "deployments")
    operator, mutations = maker(kind, reports=True), []
    webhook.mutate = lambda obj: mutations.append(mutate(obj)) or mutations[-1]
    with Running(operator, cluster.kubeconfig) as running:
        for version in "12":
            cluster.apply(thing("a", child(version)))
            running.settle()
            cluster.patch(kind, "x", {"metadata": {"labels": {"touched": version}}})
            running.settle()
    assert mutations[0]
    assert [write.code for write in writes_to(cluster, plural)] == [201, 200]
    return operator


@pytest.mark.parametrize(
    ("mutate", "child"),
    [
        (mirror_the_image, a_deployment),
        (put_a_sidecar_first, a_deployment),
        (extend_the_args, a_deployment),
        (add_a_key, a_secret),
        (drop_the_env, a_deployment),
        (resolve_a_reference, a_secret),
    ],
)
def test_what_a_webhook_changes_is_written_once(cluster, webhook, mutate, child):
    assert_quiet(settled_under(mutate, child, cluster, webhook), cluster)


def test_an_edit_made_while_down_is_still_repaired(cluster, webhook):
    operator = settled_under(resolve_a_reference, a_secret, cluster, webhook)
    settled = cluster.get(SECRET, "x")["data"]
    cluster.patch(SECRET, "x", {"stringData": {"version": "edited"}})
    assert [write.resource for write in run_once(operator, cluster)] == ["secrets"]
    assert cluster.get(SECRET, "x")["data"] == settled
