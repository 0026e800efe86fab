"""What `plan` does not know, it says."""

from pathlib import Path

import pytest

from kubekin import Kind
from kubekin.testing import Running, simulate
from tools.support import PASSWORD, TARGET, config_map, ingress, manifest, operator, order, secret

KINDS = (Kind("tools.test/v1", "Order"), Kind("v1", "ConfigMap"), Kind("v1", "Secret"))


@pytest.fixture
def written(tmp_path):
    def write(code):
        path = tmp_path / "written.py"
        path.write_text(f"from kubekin import *\noperator = Operator('written')\n{code}\n")
        return path

    return write


def converged(*objects):
    """As kubectl would save them once the operator has run."""
    stored = simulate(operator, objects)._memory.objects
    return [each for kind in KINDS for each in stored.get(kind, {}).values()]


def test_an_object_that_cannot_be_indexed_may_hide_a_subject(kubekin, saved, written):
    target = written(
        "by_team = index(Kind('v1', 'ConfigMap'))(lambda obj: obj['data']['team'])\n"
        "operator.controller(by_team, name='teams')(lambda team, ctx: None)"
    )
    code, out, _ = kubekin("plan", target, "-f", saved(config_map("x")))
    assert code == 2
    assert "problem: ConfigMap default/x could not be indexed: KeyError: 'team'" in out


def test_a_misfit_s_field_is_named(kubekin, saved):
    code, out, _ = kubekin("plan", TARGET, "-f", saved(order("a", fails="perhaps")))
    assert code == 2
    assert "spec.fails" in out


def test_a_child_that_is_being_deleted_is_not_in_order(kubekin, saved):
    objects = converged(order("a", config_map("x")))
    objects[1]["metadata"] |= {"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["a/b"]}
    code, out, _ = kubekin("plan", TARGET, "-f", saved(*objects))
    assert code == 2
    assert "ConfigMap default/x is being deleted" in out


def test_objects_saved_without_managed_fields_could_hide_a_delete(kubekin, saved):
    objects = converged(order("a", config_map("x")))
    objects[0]["spec"]["children"] = []
    assert "- delete ConfigMap default/x" in kubekin("plan", TARGET, "-f", saved(*objects)).out
    for each in objects:
        del each["metadata"]["managedFields"]
    code, out, _ = kubekin("plan", TARGET, "-f", saved(*objects))
    assert code == 2
    assert "cannot tell what the operator wrote in Order a, ConfigMap x" in out


def test_what_comes_before_a_missed_require_is_shown(kubekin, saved, written):
    target = written(
        "MAP = Kind('v1', 'ConfigMap')\n"
        "@operator.controller(Kind('v1', 'Service'), reads=[MAP], owns=[MAP])\n"
        "def staged(service, ctx):\n"
        f"    ctx.own({config_map('first')})\n"
        "    ctx.require(MAP, 'first')\n"
        f"    ctx.own({config_map('second')})\n"
        "    ctx.require(MAP, 'absent')"
    )
    result = kubekin("plan", target, "-f", saved(manifest("v1", "Service", "s")), "-o", "json")
    assert result.code == 2
    assert [(c["action"], c["name"]) for c in result.json["changes"]] == [
        ("create", "first"),
        ("create", "second"),
    ]
    [problem] = result.json["problems"]
    assert "waits for ConfigMap absent" in problem


def test_a_copy_that_is_no_longer_made_is_masked_as_it_goes(kubekin, saved):
    objects = converged(secret("s"), order("a", copies="s"))
    objects[0]["spec"] = {"children": [config_map("url", url="db://db")]}
    out = kubekin("plan", TARGET, "-f", saved(*objects)).out
    assert '~ data.url: "db://a:[secret]@db" -> "db://db"' in out
    assert "- status.note: [secret]" in out
    assert PASSWORD not in out


def test_a_name_cannot_forge_a_line_in_an_error(kubekin, saved):
    path = saved(secret("a\n\x1b[2J") | {"stringData": {"n": 1}})
    assert r"Secret a\n\x1b[2J must be strings" in kubekin("plan", TARGET, "-f", path).err


def test_only_the_reports_in_the_replicas_namespace_count(kubekin, saved, monkeypatch):
    monkeypatch.delenv("POD_NAMESPACE", raising=False)

    def report(namespace):
        status = {"id": f"pod-in-{namespace}", "configUID": "u"}
        made = manifest("examples.kubekin.dev/v1", "ConfigPodStatus", "r", namespace, status=status)
        made["metadata"]["labels"] = {
            "status.kubekin.dev/name": "config",
            "status.kubekin.dev/namespace": "home",
        }
        return made

    config = manifest("examples.kubekin.dev/v1", "Config", "config", "home")
    config["metadata"]["uid"] = "u"
    command = ["plan", "kubekin.operators.config_sync", "-f"]
    path = saved(config, report("home"), report("far"))
    out = kubekin(*command, path, "--replica-namespace", "home").out
    assert "pod-in-home" in out
    assert "pod-in-far" not in out

    code, out, _ = kubekin(*command, path)
    assert code == 0
    assert "reports are read in the namespace 'default'; see --replica-namespace" in out
    assert "No changes" not in out
    assert "What the effects would do is unknown" in out


def test_a_write_that_the_server_reshapes_to_nothing_is_no_change(
    kubekin, cluster, namespace, written
):
    target = written(
        "INGRESS = Kind('networking.k8s.io/v1', 'Ingress')\n"
        "@operator.controller(INGRESS, status=[INGRESS])\n"
        "def publish(obj, ctx):\n"
        "    ctx.status(obj, {'loadBalancer': {'ingress': [{'ip': '192.0.2.1', 'hostname': ''}]}})"
    )
    cluster.apply(ingress("in"))
    loaded = {}
    exec(target.read_text(), loaded)
    with Running(loaded["operator"], cluster.kubeconfig, namespaces=[namespace]) as running:
        running.settle()
    result = kubekin("plan", target, "--kubeconfig", cluster.kubeconfig, "-n", namespace)
    assert result[:2] == (0, "No changes, for 1 subject.\n")


def test_a_misspelt_field_is_noted_by_plan_and_graph(kubekin, saved):
    path = saved(order("a", require="web"), order("b", require="web"))
    [note] = kubekin("plan", TARGET, "-f", path, "-o", "json").json["notes"]
    assert note.startswith("Order default/a, Order default/b: spec.require is not a field of Order")
    assert note.endswith("the nearest name is requires")
    code, _, err = kubekin("graph", TARGET, "-f", path)
    assert (code, err) == (0, f"note: {note}\n")


def test_a_crd_that_is_older_than_its_model_is_noted(kubekin, cluster, tmp_path):
    def notes(target):
        flags = ["--kubeconfig", cluster.kubeconfig, "-n", cluster.namespace, "-o", "json"]
        return kubekin("plan", target, *flags).json["notes"]

    assert notes(TARGET) == []
    newer, field = tmp_path / "newer.py", "    note: str | None = None\n"
    newer.write_text(Path(TARGET).read_text().replace(field, f"{field}    tally: int = 0\n"))
    [note] = notes(newer)
    assert "Order is older than its model, and lacks status.tally: apply 'kubekin crds'" in note
