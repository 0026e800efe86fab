"""Which Leases tell `uninstall` that an operator is running."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from engine.support import CONFIG_MAP, allow, manifest
from kubekin import Kind, Operator
from kubekin._client.client import Client
from kubekin._client.config import load_config
from kubekin._runtime.live_leases import live_lease
from runtime.support import LEASE

RBAC = "rbac.authorization.k8s.io"

operator = Operator("seen")
operator.controller(CONFIG_MAP, name="plain")(lambda obj, ctx: None)
operator.controller(CONFIG_MAP, name="audits", operation="audit")(lambda obj, ctx: None)


def lease(name, holder="pod_1", age=0):
    renewed = (datetime.now(UTC) - timedelta(seconds=age)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 600}
    return manifest(LEASE, name, spec=spec)


def found(kubeconfig, *likely):
    async def look():
        async with Client(load_config(str(kubeconfig), None)) as client:
            return await live_lease(client, operator, likely)

    return asyncio.run(look())


@pytest.mark.parametrize("name", ["seen", "seen.audit", "seen.0123456789", "seen.audit.abcdef0123"])
def test_each_operation_and_partition_counts(cluster, namespace, name):
    cluster.apply(lease(name, age=100))
    assert found(cluster.kubeconfig) == (namespace, name, "pod_1")


def test_released_expired_and_others_leases_do_not(cluster):
    others = map(lease, ["seen-too", "seen.example.com", "unseen.audit"])
    for each in (lease("seen", holder=""), lease("seen.audit", age=601), *others):
        cluster.apply(each)
    assert found(cluster.kubeconfig) is None


def test_it_looks_wherever_it_may(cluster, namespace):
    cluster.apply(lease("seen"))
    blind, sighted = cluster.new_account([]), cluster.new_account([allow("namespaces")])
    assert found(sighted.kubeconfig, namespace) is None

    cluster.apply(manifest(Kind(f"{RBAC}/v1", "Role"), "leases", rules=[allow("leases")]))
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "leases"},
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": "system:serviceaccounts"}],
    }
    cluster.apply(manifest(Kind(f"{RBAC}/v1", "RoleBinding"), "leases", **binding))
    assert cluster.wait(lambda: found(sighted.kubeconfig)).namespace == namespace
    assert found(blind.kubeconfig) is None
    assert found(blind.kubeconfig, namespace).namespace == namespace
