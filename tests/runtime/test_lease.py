"""One campaign for a Lease, without an operator."""

import asyncio

import pytest

from engine.support import manifest
from kubekin._client.client import Client
from kubekin._client.config import load_config
from kubekin._runtime.lease import Lease, LeaseLostError, Timing
from runtime.support import LEASE, running_with
from runtime.targets import split


def candidate(cluster, seconds, lost=lambda error: None, kubeconfig=None):
    return Lease(
        load_config(str(kubeconfig or cluster.kubeconfig), None),
        name="lock",
        namespace=cluster.namespace,
        identity="us",
        timing=Timing.lasting(seconds),
        acquired=lambda: None,
        lost=lost,
    )


def test_a_deleted_lease_is_taken_only_after_its_holders_whole_term(cluster, monkeypatch):
    lease = candidate(cluster, 15)

    async def takes_it_at(now):
        monkeypatch.setattr("kubekin._runtime.lease._uptime", lambda: now)
        lease._loop = asyncio.get_running_loop()
        async with Client(lease._config) as lease._client:
            await lease._acquire()
        return lease.held

    spec = {"holderIdentity": "them", "leaseDurationSeconds": 60}
    cluster.apply(manifest(LEASE, "lock", spec=spec))
    assert not asyncio.run(takes_it_at(0))
    cluster.delete(LEASE, "lock")  # they may have renewed it at 99
    assert [asyncio.run(takes_it_at(now)) for now in (100, 159, 160)] == [False, False, True]


def test_the_deadline_passes_by_the_real_clock(cluster, relay):
    errors = []
    lease = candidate(cluster, 3, errors.append, relay.kubeconfig)

    async def campaign():
        lease.start()
        await asyncio.to_thread(cluster.wait, lambda: lease.held or errors)
        with relay.answer(500, resource="leases"):
            await asyncio.to_thread(cluster.wait, lambda: errors)
        await lease.stop()

    asyncio.run(campaign())
    with pytest.raises(LeaseLostError, match="not renewed within 2 s"):
        lease.fence()


def test_a_slow_release_holds_up_no_other(cluster, launch, relay, monkeypatch):
    monkeypatch.setattr("kubekin._runtime.lease._RELEASE_SECONDS", 600)
    options = {"leader_elect": True, "replica_namespace": cluster.namespace}

    def holders():
        return [bool(each["spec"].get("holderIdentity")) for each in cluster.list(LEASE)]

    with running_with(split, relay.kubeconfig, **options) as running:
        running.settle()
        assert holders() == [True, True]
        with relay.hold(resource="leases", name="split.make"):
            running._loop.call_soon_threadsafe(running._cancel)
            cluster.wait(lambda: holders() == [False, True])
    assert holders() == [False, False]
