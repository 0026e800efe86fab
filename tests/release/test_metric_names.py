"""Dashboards and alerts are written against these."""

import re

from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from engine.support import CONFIG_MAP, Thing, config_map, thing
from kubekin import Kind, Operator, Watch
from kubekin.testing import crds_of
from runtime.support import TESTS, fetch, running_with

LABELS = {
    "controller_runtime_active_workers": "controller",
    "controller_runtime_max_concurrent_reconciles": "controller",
    "controller_runtime_reconcile_errors_total": "controller",
    "controller_runtime_reconcile_time_seconds_bucket": "controller le",
    "controller_runtime_reconcile_time_seconds_count": "controller",
    "controller_runtime_reconcile_time_seconds_sum": "controller",
    "controller_runtime_reconcile_total": "controller result",
    "kubekin_cache_objects": "group kind version",
    "kubekin_events_total": "outcome",
    "kubekin_failing_subjects": "controller",
    "kubekin_loop_blocked_seconds": "",
    "kubekin_problems_total": "controller reason",
    "kubekin_replica_objects": "kind status",
    "kubekin_watch_errors_total": "kind reason",
    "kubekin_watch_restarts_total": "kind",
    "kubekin_watch_synced": "group kind version",
    "kubekin_write_queue_depth": "",
    "kubekin_writes_total": "controller outcome verb",
    "leader_election_master_status": "name",
    "workqueue_depth": "controller name",
}


def test_the_names_and_labels(cluster):
    operator = Operator("measured")
    operator.load(Thing, name="load", operation="serve")(lambda obj, ctx: None)

    @operator.controller(Thing, owns=[CONFIG_MAP], reads=[Watch(Kind("absent.test/v1", "Absent"))])
    def never_synced(obj, ctx):
        pass

    @operator.controller(Thing, owns=[CONFIG_MAP])
    def make(obj, ctx):
        ctx.own(config_map("x"))
        ctx.event("Made", "a ConfigMap")

    cluster.install_crds(*crds_of(operator))
    cluster.apply(thing("a"))
    options = {"leader_elect": True, "replica_namespace": cluster.namespace}
    with running_with(operator, cluster.kubeconfig, listen="127.0.0.1:0", **options) as running:
        port = running._instance.listeners[0].address.port
        pythons = {family.name for family in REGISTRY.collect()}

        def served():
            families = text_string_to_metric_families(fetch(port, "/metrics")[1])
            samples = (s for each in families if each.name not in pythons for s in each.samples)
            return {each.name: " ".join(sorted(each.labels)) for each in samples}

        cluster.wait(lambda: served().keys() >= LABELS.keys())
        assert served() == LABELS


def test_the_manual_lists_them():
    listed = re.findall(r"^\| `(\w+)`", (TESTS.parent / "docs/metrics.md").read_text(), re.M)
    assert set(listed) == {re.sub("_(bucket|count|sum)$", "", name) for name in LABELS}
