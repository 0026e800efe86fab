"""Load handlers as a feature of any kind."""

import asyncio
import itertools
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.support import names
from kubekin import Kind, KubekinError, Operator
from kubekin._effects.by_pod import label_value, object_name
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import kind_of
from kubekin._model.replicas import uid_field
from kubekin._operator import defined_models
from kubekin.models.core_v1 import ConfigMap, Secret
from kubekin.models.meta_v1 import ObjectMeta
from runtime.support import fetch, running_with
from runtime.targets import Rule, RuleSpec

GROUP = kind_of(Rule).api_version
REPORT = Kind(GROUP, "RulePodStatus")


def rule(name, text="", **meta):
    return Rule(metadata=ObjectMeta(name=name, **meta), spec=RuleSpec(text=text))


@pytest.fixture
def replica(cluster):
    def replica(function=lambda obj, ctx: None, name="a", unload=None, reads=(), **options):
        operator = Operator("rules")
        handler = operator.load(Rule, name="load", operation="serve", reads=reads)(function)
        if unload:
            handler.unload(unload)
        if not installed:
            installed.extend(map(crd_for, defined_models(operator)))
            cluster.install_crds(*installed)
        options |= {"replica_id": name, "replica_namespace": cluster.namespace}
        return running_with(operator, options.pop("kubeconfig", cluster.kubeconfig), **options)

    installed = []
    replica()
    yield replica
    for each in cluster.list(Rule):
        cluster.patch(Rule, each.metadata.name, {"metadata": {"finalizers": None}})
        cluster.delete(Rule, each.metadata.name)


def by_pod(cluster, name):
    return cluster.get(Rule, name).status.by_pod or []


def leftover(cluster, pod, name, subject=None):
    labels = {"status.kubekin.dev/pod": pod, "status.kubekin.dev/name": subject}
    meta = {"name": name, "labels": {key: value for key, value in labels.items() if value}}
    return cluster.apply({"apiVersion": GROUP, "kind": REPORT.kind, "metadata": meta, "status": {}})


def test_awkward_names_stay_distinct_and_reach_their_subjects(cluster, replica, launch):
    subjects = ["c", "b-c", "x" * 250, "x" * 249 + "y"]
    for name in subjects:
        cluster.apply(rule(name))
    processes = [launch("runtime.targets:echoer", name) for name in ("a-b", "a")]

    cluster.wait(lambda: all(len(by_pod(cluster, name)) == 2 for name in subjects), timeout=60)
    for name in subjects:
        entries = [(each.id, each.errors[0].message) for each in by_pod(cluster, name)]
        assert entries == [("a", name), ("a-b", name)]
    metas = [each["metadata"] for each in cluster.list(REPORT)]
    assert len(metas) == 8
    assert {"a--b-c", "a-b--c"} < {meta["name"] for meta in metas}
    assert {meta["annotations"]["status.kubekin.dev/name"] for meta in metas} == set(subjects)
    assert not any("ownerReferences" in meta for meta in metas)

    for each in processes:
        each.stop()
    assert cluster.list(REPORT) == []


def test_an_exception_is_reported_without_secrets_and_retried(cluster, replica):
    cluster.apply(Secret(metadata=ObjectMeta(name="s"), string_data={"key": "hunter2!"}))
    mended = threading.Event()

    def load(obj, ctx):
        ctx.require(ConfigMap, "wanted", namespace=cluster.namespace)
        secret = ctx.get(Secret, "s", namespace=cluster.namespace)
        if not mended.is_set():
            raise ValueError(f"bad key {secret.data['key']}")

    def messages():
        return [error.message for error in by_pod(cluster, "a")[0].errors or ()]

    cluster.apply(rule("a"))
    cluster.patch_status(Rule, "a", {"note": "theirs"})
    with replica(load, reads=[Secret, ConfigMap]):
        cluster.wait(lambda: messages() == [f"waiting for ConfigMap {cluster.namespace}/wanted"])
        cluster.apply(ConfigMap(metadata=ObjectMeta(name="wanted")))
        cluster.wait(lambda: messages()[0].startswith("ValueError: bad key"))
        assert "[secret]" in messages()[0] and "hunter2" not in messages()[0]
        mended.set()
        cluster.wait(lambda: messages() == [])
    assert cluster.get(Rule, "a").status.note == "theirs"


def test_an_unload_comes_between_the_loads_of_namesakes(cluster, replica):
    calls, go_on = [], threading.Event()

    async def load(obj, ctx):
        calls.append(f"begin {obj.spec.text}")
        await asyncio.to_thread(go_on.wait)
        calls.append(f"end {obj.spec.text}")

    with replica(load, unload=lambda obj, app: calls.append(f"unload {obj.spec.text}")) as running:
        try:
            cluster.apply(rule("a", "old"))
            cluster.wait(lambda: calls)
            cluster.delete(Rule, "a")
            new = cluster.apply(rule("a", "new", finalizers=["loads.test/other"]))
            marks = running._instance.engine.controllers[0].by_mark
            cluster.wait(lambda: new.metadata.uid in marks)
        finally:
            go_on.set()
        running.settle()
        assert calls == ["begin old", "end old", "unload old", "begin new", "end new"]
        assert cluster.get(REPORT, "a-a")["status"]["ruleUID"] == new.metadata.uid
        assert cluster.get(Rule, "a").metadata.finalizers == ["loads.test/other"]

        cluster.delete(Rule, "a")
        running.settle()
        assert calls[5:] == ["unload new"]
        assert cluster.list(REPORT) == []


def test_a_restart_deletes_only_its_own_orphans_and_edits_are_repaired(cluster, replica):
    leftover(cluster, "a", "a-gone", "gone")
    leftover(cluster, "b", "b-gone", "gone")
    leftover(cluster, "b", "names-none")
    cluster.apply(rule("here"))
    with replica() as running:
        running.settle()
        assert names(cluster, REPORT) == ["a-here", "b-gone", "names-none"]
        good = cluster.get(REPORT, "a-here")
        for damage in (
            {"status": {"id": "other"}},
            {"metadata": {"labels": {"status.kubekin.dev/pod": None}}},
        ):
            cluster.patch(REPORT, "a-here", damage)
            cluster.wait(
                lambda: (
                    (now := cluster.get(REPORT, "a-here"))["status"] == good["status"]
                    and now["metadata"]["labels"] == good["metadata"]["labels"]
                )
            )


def test_an_orphan_is_kept_until_the_subjects_are_listed_and_no_longer(cluster, replica, relay):
    cluster.apply(rule("here"))
    needed = leftover(cluster, "a", "a-here", "here")["metadata"]["uid"]
    leftover(cluster, "a", "a-gone", "gone")
    leftover(cluster, "a", "judged-last")
    with (
        relay.hold(verb="list", resource="rules") as unlisted,
        replica(kubeconfig=relay.kubeconfig) as running,
    ):
        cluster.wait(lambda: "judged-last" not in names(cluster, REPORT))
        assert names(cluster, REPORT) == ["a-gone", "a-here"]
        unlisted.release()
        running.settle()
        assert [each["metadata"]["uid"] for each in cluster.list(REPORT)] == [needed]


def test_a_leftover_goes_with_a_subject_that_was_never_loaded(cluster, replica, relay):
    cluster.apply(rule("brief"))
    leftover(cluster, "a", "a-brief", "brief")
    leftover(cluster, "a", "judged-last")
    with (
        relay.hold(verb="list", resource="configmaps") as unstarted,
        replica(reads=[ConfigMap], kubeconfig=relay.kubeconfig) as running,
    ):
        subjects = running._instance.engine.controllers[0].subject_view.entries
        cluster.wait(lambda: subjects and names(cluster, REPORT) == ["a-brief"])
        cluster.delete(Rule, "brief")
        cluster.wait(lambda: not subjects)
        unstarted.release()
        running.settle()
        assert names(cluster, REPORT) == []


def test_a_status_object_that_keeps_going_is_restored_ever_more_slowly(cluster, replica, caplog):
    cluster.apply(rule("a"))
    with replica():

        def warned():
            cluster.delete(REPORT, "a-a")
            return "keeps being changed or deleted" in caplog.text

        cluster.wait(warned)
        cluster.wait(lambda: cluster.get(REPORT, "a-a"))


def test_readiness_drops_an_object_whose_deletion_the_watch_missed(cluster, replica, relay):
    cluster.apply(rule("bad"))
    options = {"kubeconfig": relay.kubeconfig, "listen": "127.0.0.1:0", "readiness_retries": -1}
    with (
        relay.stall(resource="rules"),
        replica(lambda obj, ctx: ctx.fail("no"), **options) as running,
    ):
        port = running._instance.listeners[0].address.port
        blocked = (503, "not ready\nRule bad is not loaded yet: no\n")
        cluster.wait(lambda: fetch(port, "/readyz") == blocked)
        cluster.apply(rule("later"))
        cluster.delete(Rule, "bad")
        cluster.wait(lambda: fetch(port, "/readyz")[0] == 200)


def test_a_replica_that_loads_nothing_is_unready_while_its_lease_fails(cluster, replica, relay):
    options = {"kubeconfig": relay.kubeconfig, "listen": "127.0.0.1:0", "operations": ["status"]}
    with relay.answer(403, resource="leases") as refusal, replica(**options) as running:
        running.settle()
        port = running._instance.listeners[0].address.port
        cluster.wait(lambda: "cannot use the Lease" in fetch(port, "/readyz")[1])
        assert fetch(port, "/readyz")[0] == 503
        refusal.release()
        cluster.wait(lambda: fetch(port, "/readyz")[0] == 200)


def test_a_refused_report_is_counted_and_retried(cluster, replica, relay):
    cluster.apply(rule("a"))
    with (
        relay.answer(500, verb="create", resource="rulepodstatuses") as refusal,
        replica(kubeconfig=relay.kubeconfig) as running,
    ):
        counts = running._instance.engine.stats.counts
        cluster.wait(lambda: counts["writes", "load", "create", "500"])
        refusal.release()
        cluster.wait(lambda: by_pod(cluster, "a"))


def test_no_two_reports_share_a_name():
    words = ["a", "a-a", "a--a", "a-a-a", "a.a", "a" * 250, "a" * 251]
    triples = list(itertools.product(words, ["", *words[:4]], words))
    assert len({object_name(pod, (space, name)) for pod, space, name in triples}) == len(triples)


@given(st.text(min_size=1), st.integers(1, 100))
def test_any_text_gives_a_valid_name_and_label(text, times):
    name, label = object_name("pod", ("", text * times)), label_value(text * times)
    part = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
    assert len(name) <= 253 and re.fullmatch(rf"{part}(\.{part})*", name)
    assert len(label) <= 63 and re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", label, re.ASCII)


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        ("Config", "configUID"),
        ("DNSPolicy", "dnsPolicyUID"),
        ("MyRule", "myRuleUID"),
        ("CA", "caUID"),
    ],
)
def test_the_uid_is_named_after_the_kind(kind, field):
    assert uid_field(Kind(GROUP, kind)) == field


def test_mistakes_in_a_declaration():
    operator = Operator("rules")
    with pytest.raises(KubekinError, match="load a kind of your own"):
        operator.load(ConfigMap, operation="serve")
    with pytest.raises(KubekinError, match="an operation of its own"):
        operator.load(Rule, operation="status")
    with pytest.raises(KubekinError, match="cannot name an operation"):
        operator.load(Rule, name="load", operation="a,b")(lambda obj, ctx: None)
    operator.load(Rule, name="load", operation="serve")(lambda obj, ctx: None)
    with pytest.raises(KubekinError, match="already has a load handler"):
        operator.load(Rule, operation="audit")
