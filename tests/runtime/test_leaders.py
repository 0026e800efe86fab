"""Leader election, partitions and operations, with real processes."""

import asyncio
import threading
from datetime import datetime

import pytest
from cli.support import kubekin
from engine.support import CONFIG_MAP, THING, Thing, config_map, event, manifest, names, thing, uid
from runtime.support import LEASE, TESTS, running_with

from kubekin import KubekinError, Operator

MAKER = "runtime.targets"
SHORT = 4


def work(cluster):
    return [write for write in cluster.writes() if write.resource != "leases"]


def lease(cluster, name="maker"):
    return cluster.get(LEASE, name)["spec"]


def synced(cluster, name):
    cluster.wait(lambda: cluster.get(THING, name)["status"]["conditions"][0]["status"] == "True")


def between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def test_a_standby_takes_over_a_released_lease_and_writes_nothing(cluster, launch):
    cluster.apply(thing("a", config_map("one")))
    cluster.apply(thing("broken", fail=True))
    first = launch(MAKER, "first", "--leader-elect", "--lease-duration=600")
    synced(cluster, "a")
    event(cluster, "broken", "RunFailed")
    second = launch(MAKER, "second", "--leader-elect", "--lease-duration=600").ready()
    second.says("standing by: first_")
    assert second.metric("kubekin_cache_objects", kind="Thing") == 2
    assert second.metric("controller_runtime_reconcile_total") == 0
    assert (first.leads, second.leads) == (True, False)

    before = work(cluster)
    first.stop()
    cluster.wait(lambda: second.metric("controller_runtime_reconcile_total", result="success"))
    second.says("told to fail")
    cluster.wait(lambda: second.metric("kubekin_events_total"))
    held = lease(cluster)
    second.stop()
    assert work(cluster) == before
    assert held["holderIdentity"].startswith("second_")
    assert (held["leaseTransitions"], held["leaseDurationSeconds"]) == (1, 600)
    assert not lease(cluster).get("holderIdentity")


def test_a_killed_or_frozen_leader_is_replaced_and_changes_nothing_after(cluster, launch, relay):
    flags = ("--leader-elect", f"--lease-duration={SHORT}")
    cluster.apply(thing("a", config_map("one", key="old")))
    frozen = launch(MAKER, "frozen", *flags, kubeconfig=relay.kubeconfig)
    synced(cluster, "a")
    killed = launch(MAKER, "killed", *flags)
    killed.says("standing by")

    # It is frozen with a write that it will repeat as soon as it can.
    with relay.answer(503, verb="patch", resource="configmaps") as refusal:
        cluster.apply(thing("a", config_map("one", key="stale")))
        refusal.wait()
        frozen.pause()
        cluster.apply(thing("a", config_map("one", key="new")))
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "one")["data"] == {"key": "new"})
    cluster.apply(thing("b", config_map("two")))
    synced(cluster, "b")
    last = launch(MAKER, "last", *flags)
    sent = len(relay.writes)
    frozen.resume()
    assert frozen.process.wait(30) == 2
    assert f"kubekin: lost the Lease {cluster.namespace}/maker: it was not renewed" in frozen.log
    assert relay.writes[sent:] == []

    last.says("standing by: killed_")
    before = work(cluster)
    killed.process.kill()
    killed.process.wait()
    renewed = lease(cluster)["renewTime"]
    cluster.wait(lambda: last.metric("controller_runtime_reconcile_total") >= 2)
    assert between(renewed, lease(cluster)["acquireTime"]) >= SHORT
    last.stop()
    assert work(cluster) == before


def test_a_busy_loop_keeps_its_lease_and_a_taken_lease_ends_the_process(cluster, launch, tmp_path):
    busy = tmp_path / "busy"
    busy.touch()
    cluster.apply(thing("a", config_map("one"), value=str(busy)))
    leader = launch(f"{MAKER}:spinner", "one", "--leader-elect", f"--lease-duration={SHORT}")
    since = cluster.wait(lambda: lease(cluster, "spinner"))["acquireTime"]
    cluster.wait(lambda: between(since, lease(cluster, "spinner")["renewTime"]) > SHORT)
    assert leader.metric("kubekin_loop_blocked_seconds") > 0
    busy.unlink()
    cluster.wait(lambda: names(cluster) == ["one"])

    cluster.patch(LEASE, "spinner", {"spec": {"holderIdentity": "usurper"}})
    assert leader.process.wait(30) == 2
    assert "usurper holds it" in leader.log.splitlines()[-1]
    assert lease(cluster, "spinner")["holderIdentity"] == "usurper"


def test_a_leader_that_cannot_renew_cancels_its_effects(cluster, launch, relay):
    operator, begun, cancelled = Operator("slow"), threading.Event(), threading.Event()

    @operator.effect(Thing)
    async def linger(obj, ctx):
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    cluster.apply(thing("a"))
    options = {
        "leader_elect": True,
        "lease_duration": SHORT,
        "replica_namespace": cluster.namespace,
    }
    with pytest.raises(KubekinError, match=r"lost the Lease .*not renewed within .*\(.+\)"):
        with running_with(operator, relay.kubeconfig, **options):
            cluster.wait(begun.is_set)
            relay.answer(500, resource="leases")
            cluster.wait(cancelled.is_set, timeout=14)  # a clean stop would give it 15 s


def test_namespaces_are_partitions_too(cluster, launch):
    places = [cluster.namespace, cluster.new_namespace()]
    for place in places:
        cluster.apply(thing("a", config_map("one"), namespace=place))
    first = launch(MAKER, "first", "--leader-elect", "-n", places[0])
    synced(cluster, "a")
    assert names(cluster, namespace=places[1]) == []
    second = launch(MAKER, "second", "--leader-elect", "-n", places[1])
    cluster.wait(lambda: names(cluster, namespace=places[1]))
    assert (first.leads, second.leads, names(cluster)) == (True, True, ["one"])


def test_expiry_goes_by_our_own_clock_and_the_holders_duration(cluster, launch):
    long_ago = "2001-01-01T00:00:00.000000Z"
    spec = {"holderIdentity": "go", "leaseDurationSeconds": 600, "renewTime": long_ago}
    cluster.apply(manifest(LEASE, "maker", spec=spec, metadata={"labels": {"theirs": "yes"}}))
    standby = launch(MAKER, "one", "--leader-elect", "--lease-duration=300")
    standby.says("standing by: go holds")
    cluster.patch(LEASE, "maker", {"spec": {"leaseDurationSeconds": 1}})
    standby.says("leading")
    assert cluster.get(LEASE, "maker")["metadata"]["labels"] == {"theirs": "yes"}


def test_partitions_lead_side_by_side_and_hand_a_subject_over(cluster, launch):
    other = cluster.new_namespace()
    for name in ("red", "blue"):
        cluster.apply(thing(name, config_map(name), config_map(name, other), labels={"team": name}))
    red = launch(MAKER, "red", "--leader-elect", "--selector=team=red")
    blue = launch(MAKER, "blue", "--leader-elect", "--selector=team=blue")
    synced(cluster, "red")
    synced(cluster, "blue")
    assert (red.leads, blue.leads, len(cluster.list(LEASE))) == (True, True, 2)
    before = [uid(cluster, CONFIG_MAP, "red", namespace) for namespace in (None, other)]

    children = [config_map("red", namespace, key="moved") for namespace in (None, other)]
    cluster.apply(thing("red", *children, labels={"team": "blue"}))
    cluster.wait(lambda: cluster.get(CONFIG_MAP, "red", namespace=other)["data"]["key"] == "moved")
    synced(cluster, "red")
    red.stop()
    assert [uid(cluster, CONFIG_MAP, "red", namespace) for namespace in (None, other)] == before
    assert [write for write in cluster.writes() if write.verb == "delete"] == []


def test_an_operator_that_cannot_be_split_refuses(cluster):
    result = kubekin(
        *("run", f"{MAKER}:keyed", "--leader-elect", "-l", "a=b"),
        *("--kubeconfig", cluster.kubeconfig),
        env={"PYTHONPATH": str(TESTS)},
    )
    assert result.returncode == 2
    assert "run it without --namespace and --selector" in result.stderr


def test_each_operation_has_its_own_lease_and_keeps_the_others_finalizer(cluster, launch):
    cluster.apply(thing("a", config_map("one"), value="first"))
    caller = launch(f"{MAKER}:split", "caller", "--leader-elect", "--operation=call")
    caller.says("called with first")
    assert caller.metric("kubekin_cache_objects", kind="ConfigMap") is None
    assert names(cluster) == []

    maker = launch(f"{MAKER}:split", "maker", "--leader-elect", "--operation=make")
    cluster.wait(lambda: names(cluster) == ["one"])
    maker.stop()
    assert names(cluster, LEASE) == ["split.call", "split.make"]
    assert "called with" not in maker.log
    assert [write.resource for write in work(cluster)] == ["things", "configmaps"]
