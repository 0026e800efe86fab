import base64
import io
import sys

import pytest

from kubekin import Kind
from kubekin._client.config import load_config
from kubekin._inspection.dry_run import WouldChangeError, connect
from kubekin.models.core_v1 import ConfigMap
from kubekin.testing import Running
from tools.support import (
    DEPLOYMENT,
    PASSWORD,
    TARGET,
    Order,
    as_list,
    config_map,
    deployment,
    ingress,
    manifest,
    operator,
    order,
    secret,
)

CONFIG_MAP = Kind("v1", "ConfigMap")


@pytest.fixture
def plan(kubekin, cluster, namespace):
    """Every plan in this file is checked against the server's audit log."""

    def run(*arguments, target=TARGET, kubeconfig=cluster.kubeconfig):
        before = cluster.writes()
        result = kubekin("plan", target, "--kubeconfig", kubeconfig, *arguments)
        assert cluster.writes() == before
        return result

    return run


@pytest.fixture
def converge(cluster):
    def run(*objects):
        for each in objects:
            cluster.apply(each)
        with Running(operator, cluster.kubeconfig) as running:
            running.settle()

    return run


def changes(result):
    """Without what each status change repeats."""
    return {
        (change["action"], change["name"]): {
            field["path"]: (field["before"], field["after"])
            for field in change["fields"]
            if "observedGeneration" not in field["path"]
        }
        for change in result.json["changes"]
    }


def test_a_plan_shows_creates_updates_prunes_and_status_without_defaults(plan, cluster, converge):
    converge(ingress("in"), order("a", deployment("d"), config_map("old")))
    assert plan()[:2] == (0, "No changes, for 1 subject.\n")

    cluster.apply(order("a", deployment("d", "web:2"), config_map("new"), publishes="in"))
    result = plan("-o", "json")
    assert result.code == 1
    assert changes(result) == {
        ("create", "new"): {"data.key": (None, "value")},
        ("delete", "old"): {},
        ("update", "d"): {"spec.template.spec.containers[name=web].image": ("web:1", "web:2")},
        ("status", "in"): {"status.loadBalancer.ingress[0].ip": (None, "192.0.2.1")},
        ("status", "a"): {},
    }
    text = plan().out
    assert '~ spec.template.spec.containers[name=web].image: "web:1" -> "web:2"' in text
    assert text.endswith(
        "1 to create, 1 to update, 1 to delete, 2 status changes, for 1 subject.\n"
    )

    before = len(cluster.writes())
    converge()
    written = {write.name for write in cluster.writes()[before:]}
    assert written == {name for _, name in changes(result)}
    assert plan().code == 0


def test_writes_that_build_on_planned_ones_are_shown(plan, cluster, namespace):
    new = f"{namespace}-new"
    cluster.apply(order("a", config_map("x", new), manifest("v1", "Namespace", new)))
    result = plan("-o", "json")
    assert result.json["problems"] == []
    assert {c["name"]: c["checked"] for c in result.json["changes"]} == {
        "x": False,
        new: True,
        "a": True,
    }
    assert changes(result)["status", "a"]["status.conditions[type=Ready].status"] == (None, "True")


def test_a_replacement_and_an_adoption_are_shown_and_not_done(plan, cluster, converge):
    converge(order("a", deployment("d")), config_map("theirs", key="old"))
    uid = cluster.get(DEPLOYMENT, "d")["metadata"]["uid"]
    options = {"recreate": True, "adopt": True}
    cluster.apply(order("a", deployment("d", app="new"), config_map("theirs"), options=options))
    found = changes(plan("-o", "json"))
    assert found["replace", "d"] == {
        "spec.selector.matchLabels.app": ("web", "new"),
        "spec.template.metadata.labels.app": ("web", "new"),
    }
    assert found["update", "theirs"]["data.key"] == ("old", "value")
    assert cluster.get(DEPLOYMENT, "d")["metadata"]["uid"] == uid


def test_the_child_of_a_subject_that_went_meanwhile_is_swept(plan, cluster, converge, namespace):
    converge(order("a", config_map("x", cluster.new_namespace())))
    cluster.delete(Order, "a")
    [change] = plan("-o", "json").json["changes"]
    assert (change["action"], change["subjects"]) == ("delete", [f"Order {namespace}/a"])


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (order("a", fails=True), "/a fails: ValueError: out of stock"),
        (order("a", requires="web"), "/a waits for Service web"),
        (order("a", config_map("NOT A NAME")), "cannot create ConfigMap"),
    ],
)
def test_trouble_never_reads_as_no_changes(plan, cluster, given, problem):
    cluster.apply(given)
    code, out, _ = plan()
    assert code == 2
    assert problem in out
    assert "The plan is incomplete: 1 problem." in out


def test_a_forbidden_kind_is_not_empty(plan, cluster, converge):
    converge(order("a", config_map("x")))
    rules = [{"apiGroups": ["*"], "resources": ["configmaps"], "verbs": ["*"]}]
    result = plan("-o", "json", kubeconfig=cluster.new_account(rules).kubeconfig)
    assert (result.code, result.json["changes"]) == (2, [])
    assert any("cannot watch Order" in problem for problem in result.json["problems"])


@pytest.mark.parametrize(("optional", "code", "word"), [(False, 2, "problem"), (True, 0, "note")])
def test_a_missing_kind_and_an_effect_are_mentioned(plan, tmp_path, optional, code, word):
    target = tmp_path / "lacking.py"
    target.write_text(
        "from kubekin import Kind, Operator, Watch\n"
        "operator = Operator('lacking')\n"
        f"absent = Watch(Kind('absent.test/v1', 'Absent'), optional={optional})\n"
        "operator.controller(absent, name='c')(lambda obj, ctx: None)\n"
        "effect = operator.effect(Kind('v1', 'Namespace'), name='outside')(lambda o, c: 1 / 0)\n"
        "effect.cleanup(lambda obj, ctx: None)\n"
    )
    result = plan(target=target)
    assert result.code == code
    assert next(line for line in result.out.splitlines() if "Absent" in line).startswith(word)
    assert "effects are not run, so this leaves out: outside" in result.out


def test_secret_values_are_masked_in_every_format(plan, kubekin, cluster, converge):
    old, new = "old-generated-key", "new-generated-key"
    converge(secret("s", "the-last-password"), order("a", secret("made", old), copies="s"))
    cluster.apply(secret("s"))
    cluster.apply(order("a", secret("made", new), secret("more", new), copies="s"))
    cluster.apply(order("b", copies="s", fails=True))
    results = [plan("-o", form) for form in ("text", "json")]
    for form in ("tree", "dot", "mermaid", "json"):
        results.append(kubekin("graph", TARGET, "--kubeconfig", cluster.kubeconfig, "-o", form))
    said = "".join(result.out + result.err for result in results)
    for value in (PASSWORD, "the-last-password", old, new):
        assert value not in said
        assert base64.b64encode(value.encode()).decode() not in said
    found = changes(results[1])
    assert found["update", "made"] == {"data.password": ("[secret]", "[secret]")}
    assert found["update", "url"] == {"data.url": ("[secret]", "[secret]")}
    assert "cannot use [secret]" in results[0].err


def test_nothing_but_a_dry_run_can_be_sent(cluster, namespace):
    uid = cluster.apply(config_map("x"))["metadata"]["uid"]
    with connect(load_config(str(cluster.kubeconfig), None)) as end:
        client = end.client
        place = (end.describe(CONFIG_MAP, with_schema=False)[0], namespace, "x")
        for write in (
            client.apply(*place, config_map("x", key="new"), manager="m"),
            client.merge_patch(*place, {"data": None}, manager="m"),
            client.create(*place[:2], config_map("y"), manager="m"),
            client.delete(*place, uid=uid, resource_version=None),
            client.request("DELETE", f"/api/v1/namespaces/{namespace}/configmaps/x?dryRun=All"),
        ):
            with pytest.raises(WouldChangeError):
                end.wait(write)
    assert cluster.writes() == []
    assert [each.data for each in cluster.list(ConfigMap)] == [{"key": "value"}]


def test_objects_saved_from_a_cluster_plan_the_same_offline(kubekin, saved, cluster, converge):
    converge(order("a", deployment("d"), config_map("x")))

    def offline():
        kinds = (Kind("tools.test/v1", "Order"), CONFIG_MAP, DEPLOYMENT)
        path = saved(*(each for kind in kinds for each in cluster.list(kind)))
        return kubekin("plan", TARGET, "-f", path, "-o", "json")

    assert offline().code == 0
    cluster.apply(order("a", config_map("x", key="new")))
    assert changes(offline()) == {
        ("update", "x"): {"data.key": ("value", "new")},
        ("delete", "d"): {},
        ("status", "a"): {},
    }


def test_files_folders_and_standard_input_are_read(kubekin, tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    text = "apiVersion: tools.test/v1\r\nkind: OrderList\r\nitems:\r\n- metadata: {name: a}\r\n"
    (tmp_path / "deep" / "a.yaml").write_bytes(
        f"---\r\n# nothing\r\n---\r\n{text}".encode("utf-16")
    )
    nested = as_list({"apiVersion": "v1", "kind": "List", "items": [order("b")]})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(nested.encode())))
    result = kubekin("plan", TARGET, "-f", tmp_path, "-f", "-", "-o", "json")
    assert list(changes(result)) == [("status", "a"), ("status", "b")]


def test_a_kind_that_no_controller_reads_is_mentioned(kubekin, saved):
    result = kubekin("plan", TARGET, "-f", saved(order("a") | {"apiVersion": "tool.test/v1"}))
    assert "note: no controller reads Order (tool.test/v1)" in result.out


def test_text_from_objects_cannot_forge_lines_or_markup(kubekin, saved):
    path = saved(order("a", config_map("x\n+ create \x1b[2J[red]", key="[bold]\x9b")))
    out = kubekin("plan", TARGET, "-f", path).out
    assert r"+ create ConfigMap default/x\n+ create \x1b[2J[red]" in out
    assert r'+ data.key: "[bold]\x9b"' in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: b\n c: d\n", "objects.yaml, line 2"),
        ("just words\n", "objects.yaml: expected an object"),
        ("kind: Order\n", "objects.yaml: an object has no apiVersion"),
        ("{apiVersion: v1, kind: Service, metadata: {name: 12}}", "reads as 12: quote it"),
        ("{apiVersion: v1, kind: Service, metadata: {name: a, labels: {a: on}}}", "is malformed"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: 1}}", "quote them"),
        ("{apiVersion: tools.test/v1, kind: order, metadata: {name: a}}", "write it as Order"),
        ("# nothing\n", "there is no object in"),
    ],
)
def test_a_bad_file_gets_one_line(kubekin, tmp_path, text, message):
    (tmp_path / "objects.yaml").write_text(text)
    code, out, err = kubekin("plan", TARGET, "-f", tmp_path / "objects.yaml")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
