"""The manual's examples are run as they stand."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from engine.support import CONFIG_MAP, INGRESS, SECRET, SERVICE, manifest, run_once
from kubekin import Kind
from kubekin._manifests.crds import crd_for
from kubekin._operator import defined_models
from kubekin.testing import Running

ROOT = Path(__file__).parent.parent
PAGES = ["docs/controllers.md", "docs/ownership.md", "docs/status.md", "docs/effects.md"]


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


def test_the_readme_shows_the_example():
    assert example("README.md") in (ROOT / "examples/sites.py").read_text()


def test_every_link_leads_to_a_page():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_controllers(cluster, load):
    module = load("docs/controllers.md")
    labels = {"labels": {"team": "red"}}
    cluster.apply(manifest(SERVICE, "web", spec={"ports": [{"port": 80}]}, metadata=labels))
    settings = module["Settings"](directory=cluster.namespace)
    with Running(module["operator"], cluster.kubeconfig, settings=settings) as running:
        stage = {"metadata": {"labels": {"stage": "live"}}}
        cluster.patch(Kind("v1", "Namespace"), cluster.namespace, stage)
        running.settle()
    assert cluster.get(CONFIG_MAP, "team-red")["data"] == {f"web.{cluster.namespace}": "live"}


def test_ownership(cluster, load):
    operator, other = load("docs/ownership.md")["operator"], cluster.new_namespace()
    kind = Kind("example.com/v1", "Login")
    cluster.apply(manifest(kind, "a", spec={"shareWith": [other]}))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
    assert cluster.get(SECRET, "a")["data"] == cluster.get(SECRET, "a", namespace=other)["data"]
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
