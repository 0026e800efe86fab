"""Dashboards and alerts are written against these."""

import asyncio
import re

from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from engine.support import CONFIG_MAP, Thing, config_map, thing
from kubekin import Kind, Lifespan, Operator, Watch
from kubekin._metacontroller.hooks import Callers
from kubekin._metacontroller.metrics import HookMetrics, QueueMetrics
from kubekin.operators import config_sync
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
CONFIG_SYNC = {
    "kubekin_sync": "group kind status version",
    "kubekin_watch_manager_intended_watch_gvk": "",
    "kubekin_watch_manager_watched_gvk": "",
}
OF_A_HOOK = {
    "dns_duration_histogram_seconds": "controller_name controller_type event url",
    "in_flight_requests": "controller_name controller_type url",
    "request_duration_histogram_seconds": "controller_name controller_type method url",
    "requests_total": "code controller_name controller_type method url",
    "tls_duration_histogram_seconds": "controller_name controller_type event url",
}
METACONTROLLER = {
    **{
        f"metacontroller_{hook}_{name}": labels
        for hook in ("sync", "finalize", "customize")
        for name, labels in OF_A_HOOK.items()
    },
    "workqueue_adds_total": "name",
    "workqueue_depth": "name",
    "workqueue_longest_running_processor_seconds": "name",
    "workqueue_queue_duration_seconds": "name",
    "workqueue_retries_total": "name",
    "workqueue_unfinished_work_seconds": "name",
    "workqueue_work_duration_seconds": "name",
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


def test_those_of_metacontroller():
    families = [*QueueMetrics("queue").collect()]
    for hook in Callers._fields:
        metrics = HookMetrics(hook, "url", "CompositeController", "name")
        with metrics.calling() as call:
            call.reached("dns", "dns_done")
            call.reached("tls", "tls_handshake_done")
            call.answered(200)
        families += metrics.registry.collect()
    samples = [s for each in families for s in each.samples if not s.name.endswith("_created")]
    found = {
        re.sub("_(bucket|count|sum)$", "", each.name): " ".join(sorted(each.labels.keys() - {"le"}))
        for each in samples
    }
    assert found == METACONTROLLER


def test_those_of_config_sync():
    app = Lifespan(None, None, None)

    async def start():
        await anext(config_sync.export(app))

    asyncio.run(start())
    assert {each.name: " ".join(sorted(each.labels)) for each in app._gauges} == CONFIG_SYNC


def test_the_manual_lists_them():
    listed = re.findall(r"^\| `(\w+)`", (TESTS.parent / "docs/metrics.md").read_text(), re.M)
    assert set(listed) == {re.sub("_(bucket|count|sum)$", "", name) for name in LABELS}
