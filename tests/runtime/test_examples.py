"""The examples in the pages on replicas, deployment and metrics are run as they stand."""

import re
import runpy
import subprocess
import sys

from engine.support import Thing, manifest
from kubekin import Kind
from kubekin._manifests.crds import crd_for
from kubekin._operator import defined_models
from manifests.support import manifests, rules
from runtime.support import TESTS, fetch, running_with


def saved(page, folder, more=""):
    text = (TESTS.parent / "docs" / f"{page}.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    path = folder / f"{page}_example.py"
    path.write_text(example + more)
    return path


def test_the_examples_pass_mypy(tmp_path):
    paths = [saved(page, tmp_path) for page in ("replicas", "deployment", "metrics")]
    command = [sys.executable, "-m", "mypy", "--strict", *paths]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_replicas(cluster, tmp_path):
    module = runpy.run_path(saved("replicas", tmp_path))
    operator, patterns = module["operator"], module["load"]._function.__globals__["patterns"]
    cluster.install_crds(*map(crd_for, defined_models(operator)))
    kind = Kind("example.com/v1", "Policy")
    for name, deny in (("good", "a+"), ("bad", "(")):
        cluster.apply(manifest(kind, name, spec={"deny": deny}))

    def entry(name):
        return cluster.wait(lambda: cluster.get(kind, name)["status"]["byPod"][0])

    with running_with(operator, cluster.kubeconfig, replica_namespace=cluster.namespace):
        assert "errors" not in entry("good")
        assert "unterminated subpattern" in entry("bad")["errors"][0]["message"]
        assert [each.pattern for each in patterns.values()] == ["a+"]
        cluster.delete(kind, "good")
        cluster.wait(lambda: not patterns)


def test_deployment(tmp_path):
    effect = 'operator.effect(Pod, name="drain", operation="sync")(lambda pod, ctx: None)\n'
    found = rules(manifests(str(saved("deployment", tmp_path, effect))))
    assert (found["*", "pods/eviction"], found["vault", "secrets"]) == ("create", "get")


def test_metrics(cluster, launch, tmp_path):
    operator = runpy.run_path(saved("metrics", tmp_path))["operator"]
    operator.controller(Thing, name="idle")(lambda obj, ctx: None)
    with running_with(operator, cluster.kubeconfig, listen="127.0.0.1:0") as running:
        port = running._instance.listeners[0].address.port
        cluster.wait(lambda: 'pool_size{pool="web"} 2.0\n' in fetch(port, "/metrics")[1])
