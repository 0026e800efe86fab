"""Leader election, partitions and operations, with real processes."""

import asyncio
import os
import threading
from datetime import UTC, datetime

import pytest

from cli.support import kubekin
from engine.support import (
    CONFIG_MAP,
    THING,
    Thing,
    config_map,
    event,
    maker,
    manifest,
    names,
    thing,
    uid,
)
from kubekin import KubekinError, Operator
from runtime.support import LEASE, TESTS, running_with, work

MAKER = "runtime.targets"
DEADLINE = 10  # of a Lease that lasts 15 s


def lease(cluster, name="maker"):
    return cluster.get(LEASE, name)["spec"]


def synced(cluster, name):
    cluster.wait(lambda: cluster.get(THING, name)["status"]["conditions"][0]["status"] == "True")


def between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def cut_short(cluster, seconds):
    """Make the Lease look as if its holder had just renewed it for so long."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    cluster.patch(LEASE, "maker", {"spec": {"leaseDurationSeconds": seconds, "renewTime": now}})
    return now


def test_a_standby_takes_over_a_released_lease_and_writes_nothing(cluster, launch):
    cluster.apply(thing("a", config_map("one")))
    cluster.apply(thing("broken", fail=True))
    first = launch(MAKER, "first", "--leader-elect")
    synced(cluster, "a")
    event(cluster, "broken", "RunFailed")
    second = launch(MAKER, "second", "--leader-elect").ready()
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


def test_a_killed_or_frozen_leader_is_replaced_and_changes_nothing_after(
    cluster, launch, relay, tmp_path
):
    flags, clock = ("--leader-elect",), tmp_path / "clock"
    cluster.apply(thing("a", config_map("one", key="old")))
    frozen = launch(
        MAKER, "frozen", *flags, "--lease-duration=15", kubeconfig=relay.kubeconfig, clock=clock
    )
    synced(cluster, "a")
    killed = launch(MAKER, "killed", *flags)
    killed.says("standing by")

    # It is frozen with a write that it will repeat as soon as it can. Told to wait, it sends
    # nothing meanwhile: a freeze between a write's check and its sending would let that one out.
    with relay.answer(503, retry_after=1, verb="patch", resource="configmaps") as refusal:
        cluster.apply(thing("a", config_map("one", key="stale")))
        refusal.wait()
        frozen.metric("kubekin_events_total")  # a turn of its loop, in which it reads the refusal
        frozen.pause()
        os.truncate(clock, DEADLINE)
        cut_short(cluster, 1)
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
    renewed = cut_short(cluster, 2)
    cluster.wait(lambda: last.metric("controller_runtime_reconcile_total") >= 2)
    assert between(renewed, lease(cluster)["acquireTime"]) >= 2
    last.stop()
    assert work(cluster) == before


def test_a_busy_loop_keeps_its_lease_and_a_taken_lease_ends_the_process(cluster, launch, tmp_path):
    busy = tmp_path / "busy"
    busy.touch()
    cluster.apply(thing("a", config_map("one"), value=str(busy)))
    flags = ("--leader-elect", "--lease-duration=15")
    leader = launch(f"{MAKER}:spinner", "one", *flags, clock=tmp_path / "clock")
    leader.says("spinning")
    renewed = lease(cluster, "spinner")["renewTime"]
    cluster.wait(lambda: lease(cluster, "spinner")["renewTime"] != renewed)
    cluster.wait(lambda: leader.metric("kubekin_loop_blocked_seconds") > 0)
    busy.unlink()
    cluster.wait(lambda: names(cluster) == ["one"])

    cluster.patch(LEASE, "spinner", {"spec": {"holderIdentity": "usurper"}})
    assert leader.process.wait(30) == 2
    assert "usurper holds it" in leader.log.splitlines()[-1]
    assert lease(cluster, "spinner")["holderIdentity"] == "usurper"


def test_a_leader_that_cannot_renew_cancels_its_effects(cluster, launch, relay, monkeypatch):
    monkeypatch.setattr("kubekin._runtime.lease._uptime", lambda: 0)
    monkeypatch.setattr("kubekin._runtime.instance._EFFECT_GRACE", 600)  # of a clean stop
    operator, begun, cancelled = Operator("slow"), threading.Event(), threading.Event()

    @operator.effect(Thing)
    async def linger(obj, ctx):
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    cluster.apply(thing("a"))
    options = {"leader_elect": True, "lease_duration": 15, "replica_namespace": cluster.namespace}
    with pytest.raises(KubekinError, match=r"lost the Lease .*not renewed within .*\(.+\)"):
        with running_with(operator, relay.kubeconfig, **options) as running:
            cluster.wait(begun.is_set)
            relay.answer(500, resource="leases")
            cluster.wait(running._instance.leadership.problems)
            assert not cancelled.is_set()
            monkeypatch.setattr("kubekin._runtime.lease._uptime", lambda: DEADLINE)
            cluster.wait(cancelled.is_set)


def test_namespaces_are_partitions_too(cluster, launch):
    places = [cluster.namespace, cluster.new_namespace()]
    for place in places:
        cluster.apply(thing("a", config_map("one"), namespace=place))
    options = {"leader_elect": True, "replica_namespace": cluster.namespace}
    with running_with(maker(), cluster.kubeconfig, namespaces=places[:1], **options) as first:
        first.settle()
        assert (names(cluster), names(cluster, namespace=places[1])) == (["one"], [])
        with running_with(maker(), cluster.kubeconfig, namespaces=places[1:], **options) as second:
            second.settle()
            assert names(cluster) == names(cluster, namespace=places[1]) == ["one"]
            assert len(cluster.list(LEASE)) == 2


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

    making = launch(f"{MAKER}:split", "maker", "--leader-elect", "--operation=make")
    cluster.wait(lambda: names(cluster) == ["one"])
    making.stop()
    assert names(cluster, LEASE) == ["split.call", "split.make"]
    assert "called with" not in making.log
    assert [write.resource for write in work(cluster)] == ["things", "configmaps"]
