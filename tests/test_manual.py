"""The manual's examples are run as they stand."""

import importlib
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from engine.support import CONFIG_MAP, DEPLOYMENT, INGRESS, SECRET, SERVICE, manifest, run_once
from kubekin import Kind
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import kind_of
from kubekin._model.wire import from_wire, to_wire
from kubekin._operator import defined_models
from kubekin.operators import cert_issuer, cluster_ingress, config_sync, dns_policy, ingress_istio
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord
from kubekin.testing import Running, simulate

ROOT = Path(__file__).parent.parent
PAGES = ["docs/controllers.md", "docs/ownership.md", "docs/status.md", "docs/effects.md"]
NAMESPACE = Kind("v1", "Namespace")


def example(page, number=0):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[number]


def saved(page, folder, number=0):
    path = folder / f"{Path(page).stem}.py"
    path.write_text(example(page, number))
    return path


@pytest.fixture
def load(cluster, tmp_path):
    def load(page):
        module = runpy.run_path(saved(page, tmp_path))
        cluster.install_crds(*map(crd_for, defined_models(module["operator"])))
        return module

    return load


def test_the_examples_pass_mypy(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", *(saved(page, tmp_path) for page in PAGES)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_the_waits_pass_mypy(tmp_path):
    path = tmp_path / "waits.py"
    path.write_text(
        (ROOT / "examples/sites.py").read_text()
        + "from kubekin.models.apps_v1 import Deployment\n"
        + "from kubekin.testing import Cluster, Simulation\n"
        + "cluster: Cluster\nsim: Simulation\n"
        + example("docs/control-plane.md", 1)
        + "print(status.address, sim.require(Site, 'shop').spec.service)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_the_readme_shows_the_example():
    assert example("README.md") in (ROOT / "examples/sites.py").read_text()


def test_every_link_leads_to_a_page():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_models(tmp_path, monkeypatch):
    # Descriptions are read from the source, so the module must stay imported.
    saved("docs/models.md", tmp_path).rename(tmp_path / "models_example.py")
    monkeypatch.syspath_prepend(tmp_path)
    site = importlib.import_module("models_example").Site
    schema = crd_for(site)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert schema["required"] == ["serviceName"]
    assert schema["properties"]["serviceName"]["description"] == "The Service to publish."
    assert from_wire(b'{"spec": {"serviceName": "web"}}', site).spec.replicas == 1


def shown_in(page):
    text = (ROOT / f"docs/operators/{page}.md").read_text()
    (block,) = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    return yaml.safe_load(block)


@pytest.mark.parametrize(
    ("page", "model"),
    [
        ("cert-issuer", cert_issuer.CertIssuer),
        ("cluster-ingress", cluster_ingress.ClusterIngress),
        ("config-sync", config_sync.Config),
        ("dns-policy", DNSPolicy),
    ],
)
def test_an_operator_s_model_reads_every_field_of_its_example(page, model):
    def within(part, whole):
        if isinstance(part, dict):
            return all(key in whole and within(part[key], whole[key]) for key in part)
        return part == whole

    shown = shown_in(page)
    assert Kind(shown["apiVersion"], shown["kind"]) == kind_of(model)
    assert within(shown["spec"], to_wire(from_wire(json.dumps(shown).encode(), model))["spec"])


def test_cert_issuer():
    places = [manifest(NAMESPACE, name) for name in ("default", "shop", "other")]
    places.append(manifest(NAMESPACE, "blog", metadata={"labels": {"tls": "web"}}))
    settings = cert_issuer.Settings(ca_namespace="default")
    sim = simulate(cert_issuer.operator, [shown_in("cert-issuer"), *places], settings=settings)
    made = [(each["metadata"]["namespace"], each["metadata"]["name"]) for each in sim.list(SECRET)]
    assert made == [("blog", "web-tls"), ("default", "web-ca"), ("shop", "web-tls")]


def test_cluster_ingress():
    sim = simulate(cluster_ingress.operator, shown_in("cluster-ingress"))
    assert sim.get(DEPLOYMENT, "router-public")["spec"]["replicas"] == 2
    assert sim.get(SERVICE, "router-public")["spec"]["type"] == "LoadBalancer"


def test_dns_policy():
    kind = Kind("gateway.networking.k8s.io/v1", "Gateway")
    listener = {"name": "api", "hostname": "api.example.com", "port": 80, "protocol": "HTTP"}
    spec = {"gatewayClassName": "edge", "listeners": [listener]}
    status = {
        "addresses": [{"value": "192.0.2.1"}, {"value": "10.0.0.1"}],
        "listeners": [{"name": "api", "attachedRoutes": 1, "conditions": []}],
    }
    gateway = manifest(kind, "store", "shop", spec=spec, status=status)
    objects = [shown_in("dns-policy"), gateway, manifest(NAMESPACE, "kube-system")]
    record = simulate(dns_policy.operator, objects).get(DNSRecord, "store-api", namespace="shop")
    targets = {target for each in record.spec.endpoints for target in each.targets}
    assert {"192.0.2.1", "eu.klb.api.example.com"} <= targets and "10.0.0.1" not in targets


def test_ingress_istio():
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    rules = [{"host": "shop.example.com", "http": {"paths": paths}}]
    ingress = manifest(INGRESS, "a", "shop", spec={"ingressClassName": "kubekin", "rules": rules})
    sim = simulate(ingress_istio.operator, [shown_in("ingress-istio"), ingress])
    made = sim.children(Kind("networking.istio.io/v1", "VirtualService"))
    assert [each["metadata"]["name"] for each in made] == ["shop-example-com-951623a26f"]


def test_controllers(cluster, load):
    module = load("docs/controllers.md")
    labels = {"labels": {"team": "red"}}
    cluster.apply(manifest(SERVICE, "web", spec={"ports": [{"port": 80}]}, metadata=labels))
    settings = module["Settings"](directory=cluster.namespace)
    with Running(module["operator"], cluster.kubeconfig, settings=settings) as running:
        stage = {"metadata": {"labels": {"stage": "live"}}}
        cluster.patch(NAMESPACE, cluster.namespace, stage)
        running.settle()
    assert cluster.get(CONFIG_MAP, "team-red")["data"] == {f"web.{cluster.namespace}": "live"}


def test_ownership(cluster, load):
    operator, other = load("docs/ownership.md")["operator"], cluster.new_namespace()
    kind = Kind("example.com/v1", "Login")
    cluster.apply(manifest(kind, "a", spec={"shareWith": [other]}))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
    copy = cluster.get(SECRET, f"a.{cluster.namespace}.copy", namespace=other)
    assert copy["data"] == cluster.get(SECRET, "a.password")["data"]
    assert cluster.get(kind, "a")["status"]["conditions"][0]["status"] == "True"
    assert len(cluster.writes()) == 3


def test_status(cluster, load):
    operator = load("docs/status.md")["operator"]
    kind = Kind("example.com/v1", "Address")
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    cluster.apply(manifest(INGRESS, "web", spec={"defaultBackend": backend}))
    for name, ip in (("a", "192.0.2.1"), ("b", "192.0.2.2")):
        cluster.apply(manifest(kind, name, spec={"ingress": "web", "ip": ip}))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
    assert cluster.get(INGRESS, "web")["status"]["loadBalancer"]["ingress"] == [{"ip": "192.0.2.1"}]
    reasons = [each["status"]["conditions"][0]["reason"] for each in cluster.list(kind)]
    assert reasons == ["Published", "Conflict"]


def test_coming_from_kopf(cluster, tmp_path):
    """Over objects that bear kopf's marks; kopf itself is not run."""
    new, leave = (runpy.run_path(saved("docs/kopf.md", tmp_path, number)) for number in (0, 1))
    bucket = new["Bucket"]
    cluster.install_crds(crd_for(bucket))
    kopfs = {
        "finalizers": ["kopf.zalando.org/KopfFinalizerMarker"],
        "annotations": {"kopf.zalando.org/last-handled-configuration": "{}", "note": "stays"},
    }
    owner = cluster.create(manifest(leave["BUCKET"], "a", metadata=kopfs))["metadata"]
    reference = {"apiVersion": "example.com/v1", "kind": "Bucket", "name": "a", "controller": True}
    adopted = {"ownerReferences": [{**reference, "uid": owner["uid"]}]}
    child = manifest(SECRET, "a", metadata=adopted, data={"key": "b2xk"})
    path = f"/api/v1/namespaces/{cluster.namespace}/secrets"
    old = cluster.request("POST", path, child, params={"fieldManager": leave["OLD_MANAGER"]})

    with Running(new["operator"], cluster.kubeconfig) as running:
        running.settle()
        run_once(leave["operator"], cluster)
        running.settle()
        meta, secret = cluster.get(bucket, "a").metadata, cluster.get(SECRET, "a")
        assert (meta.finalizers, meta.annotations) == ([leave["OURS"]], {"note": "stays"})
        assert (secret["metadata"]["uid"], secret["data"]) == (old["metadata"]["uid"], old["data"])
        managers = [each["manager"] for each in secret["metadata"]["managedFields"]]
        assert managers == ["kubekin/buckets/credentials"]
        assert new["buckets"] == {owner["uid"]}
        cluster.delete(bucket, "a")
        cluster.wait(lambda: cluster.get(SECRET, "a") is None)
    assert new["buckets"] == set()


def test_effects(cluster, load):
    operator = load("docs/effects.md")["operator"]
    kind = Kind("example.com/v1", "Note")
    cluster.apply(manifest(kind, "a", spec={"text": "hello"}))
    with Running(operator, cluster.kubeconfig):
        path = Path(cluster.wait(lambda: cluster.get(kind, "a")["status"]["path"]))
        assert path.read_text() == "hello"
        cluster.delete(kind, "a")
        cluster.wait(lambda: cluster.get(kind, "a") is None)
        assert list(path.parent.iterdir()) == []


def test_a_login_never_takes_a_copy_of_anothers_password_for_its_own(tmp_path):
    operator = runpy.run_path(saved("docs/ownership.md", tmp_path))["operator"]
    kind = Kind("example.com/v1", "Login")
    sim = simulate(operator, [manifest(kind, "x", "a", spec={"shareWith": ["b"]})])
    sim.apply(manifest(kind, "x", "b", spec={}))
    assert len({each["data"]["password"] for each in sim.list(SECRET)}) == 2
