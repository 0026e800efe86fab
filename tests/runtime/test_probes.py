"""`--listen`, and the check of permissions at start-up."""

import asyncio
import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path

import pytest

from engine.support import CONFIG_MAP, THING, Thing, allow, config_map, maker, names, thing
from kubekin import Kind, KubekinError, Operator, Resource, Struct, Watch, resource
from kubekin._cli.main import main
from kubekin._runtime.options import Address
from runtime.support import fetch, running_with

MAKER = "runtime.targets"


def get(running, path):
    return fetch(running._instance.listeners[0].address.port, path)


def test_missing_permissions_are_listed_at_once_and_named_until_granted(cluster, launch):
    account = cluster.new_account([allow("things"), allow("configmaps", verbs=["get", "list"])])
    cluster.apply(thing("a", config_map("one")))
    process = launch(MAKER, "one", "--leader-elect", kubeconfig=account.kubeconfig)
    block = process.says(r"permissions are missing.*\n((?:    .*\n)+)")[1]
    here = f"in the namespace {cluster.namespace}"
    assert [line.strip() for line in block.splitlines()] == [
        "watch, create, patch, delete: configmaps in the whole cluster",
        "get, create, patch: events in the whole cluster",
        "update: things.engine.test/finalizers in the whole cluster",
        "patch: things.engine.test/status in the whole cluster",
        f"create: leases.coordination.k8s.io {here}",
        f"get, update: leases.coordination.k8s.io named maker {here}",
    ]
    cluster.wait(lambda: "cannot watch ConfigMap (v1)" in process.get("/readyz")[1])
    cluster.wait(lambda: f"cannot use the Lease {cluster.namespace}/" in process.get("/readyz")[1])
    assert process.get("/readyz")[0] == 503
    assert process.get("/healthz") == (200, "ok\n")
    assert process.metric("kubekin_watch_synced", kind="ConfigMap") == 0
    assert process.metric("kubekin_watch_errors_total", kind="ConfigMap", reason="Forbidden") == 1

    account.grant([allow("*")])
    cluster.wait(lambda: names(cluster) == ["one"])
    cluster.wait(lambda: process.get("/readyz") == (200, "ok\n"))


def test_metrics_count_the_work_and_name_no_object(cluster, launch, relay):
    cluster.apply(thing("peculiar", config_map("singular")))
    cluster.apply(thing("particular", fail=True))
    with relay.hold(verb="list", resource="configmaps"):
        process = launch(MAKER, "one", kubeconfig=relay.kubeconfig)
        waiting = (503, "not ready\nConfigMap (v1) is not synced yet\n")
        cluster.wait(lambda: process.get("/readyz") == waiting)
    metric = process.ready().metric
    cluster.wait(lambda: metric("kubekin_writes_total", verb="apply status", outcome="ok"))
    assert metric("kubekin_writes_total", controller="make", verb="apply", outcome="ok") == 1
    assert metric("controller_runtime_reconcile_errors_total", controller="make") >= 1
    assert metric("controller_runtime_reconcile_time_seconds_bucket", le="+Inf") >= 2
    assert metric("kubekin_failing_subjects") == 1
    assert metric("kubekin_cache_objects", group="", version="v1", kind="ConfigMap") == 1
    assert metric("workqueue_depth", name="make") is not None
    assert metric("kubekin_problems_total", reason="Fight") == 0
    assert metric("kubekin_watch_restarts_total") == 0

    cluster.wait(lambda: len(relay.watches) >= 2)
    relay.cut(resource="things").release()
    cluster.wait(lambda: metric("kubekin_watch_restarts_total", kind="Thing"))
    text = process.get("/metrics")[1]
    assert not any(word in text for word in ("peculiar", "singular", "particular"))
    assert process.get("/other")[0] == 404


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_without_the_flag_no_port_is_open(cluster, launch):
    process = launch(MAKER, "one", "--leader-elect", listen=False)
    process.says("leading")
    folder = Path(f"/proc/{process.process.pid}")
    sockets = set()
    for each in (folder / "fd").iterdir():
        with contextlib.suppress(OSError):
            sockets.add(os.readlink(each))
    tables = [path.read_text() for path in (folder / "net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    states = {row[3] for row in rows if f"socket:[{row[9]}]" in sockets}
    assert states and "0A" not in states  # 0A is LISTEN


def test_healthz_fails_while_the_loop_is_wedged(cluster, launch):
    operator, free = Operator("wedged"), threading.Event()

    @operator.controller(Thing)
    def wedge(obj, ctx):
        free.wait()

    options = {"listen": "127.0.0.1:0", "wedged_after": 0.2}
    with running_with(operator, cluster.kubeconfig, **options) as running:
        try:
            cluster.wait(lambda: get(running, "/readyz")[0] == 200)
            cluster.apply(thing("a"))
            cluster.wait(lambda: "has been blocked" in get(running, "/healthz")[1])
            assert get(running, "/healthz")[0] == 503
        finally:
            free.set()
        cluster.wait(lambda: get(running, "/healthz") == (200, "ok\n"))


def test_optional_and_dynamic_kinds_do_not_block_readiness(cluster, launch):
    operator = Operator("lenient")

    @operator.controller(Thing, reads=[Watch(Kind("no.test/v1", "A"), optional=True)], dynamic=True)
    def read(obj, ctx):
        ctx.list(Kind("no.test/v1", "B"))

    cluster.apply(thing("a"))
    with running_with(operator, cluster.kubeconfig, listen="127.0.0.1:0") as running:
        cluster.wait(lambda: "cannot watch B" in get(running, "/readyz")[1])
        assert get(running, "/readyz")[0] == 200


def test_an_authors_gauges_are_served_and_a_broken_one_hides_no_other(cluster, launch):
    operator = maker()

    @operator.lifespan
    async def export(app):
        app.gauge("broken", "Raises", lambda: 1 / 0)
        app.gauge("sizes", "By text", lambda: {'a"\nb': 2}, labels=["text"])
        with pytest.raises(KubekinError, match="cannot name a metric"):
            app.gauge("a-b", "", time.time)
        yield

    with running_with(operator, cluster.kubeconfig, listen="127.0.0.1:0") as running:
        assert 'sizes{text="a\\"\\nb"} 2.0\n' in get(running, "/metrics")[1]


def test_a_standby_records_no_event_and_its_takeover_raises_no_count(cluster, launch):
    class Narrow(Struct):
        value: int = 0

    @resource(THING.api_version, kind="Thing")
    class Counted(Resource):
        spec: Narrow

    def replica():
        options = {"leader_elect": True, "replica_namespace": cluster.namespace}
        return running_with(maker(CONFIG_MAP, subject=Counted), cluster.kubeconfig, **options)

    with contextlib.ExitStack() as first:
        leader = first.enter_context(replica())
        leader.settle()
        with replica() as standby:
            standby.settle()
            cluster.apply(thing("a", value="not a number"))
            leader.settle()
            standby.settle()
            first.close()
            cluster.wait(lambda: standby._instance.engine.stats.total("events"))
    assert [(each.reason, each.count) for each in cluster.events("a")] == [("DoesNotFit", 1)]


def test_a_port_in_use_is_one_clear_error(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(KubekinError, match=f"cannot listen on {listen}: Address already"):
            asyncio.run(maker().run(kubeconfig=cluster.kubeconfig, listen=listen))


@pytest.mark.parametrize(
    ("text", "address"),
    [(":80", ("", 80)), ("localhost:0", ("localhost", 0)), ("[::1]:9", ("::1", 9))],
)
def test_addresses(text, address):
    assert Address.parse(text) == address
    assert str(Address.parse(text)) == text


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--listen=8080", "takes HOST:PORT"),
        ("--listen=:65536", "takes HOST:PORT"),
        ("--listen=http://a:1", "takes HOST:PORT"),
        ("--lease-duration=0", "whole seconds"),
        ("--readiness-retries=-2", "-1 for no limit"),
        ("--replica-id=Not_Valid", "could not name a Pod"),
        ("--replica-namespace=a.b", "not the name of a namespace"),
        ("--operation=any", "this operator declares none"),
    ],
)
def test_a_bad_flag_gets_one_line(flag, message, capsys):
    assert main(["run", MAKER, flag]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
