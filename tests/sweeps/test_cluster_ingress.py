from datetime import timedelta

import pytest

from kubekin.models.apps_v1 import Deployment
from kubekin.operators.cluster_ingress import ClusterIngress, OperatorStatus, Settings, operator
from operators.cluster_ingress_support import (
    AVAILABLE,
    HEALTHY,
    INGRESS,
    IP,
    SLICE,
    SUMMARY,
    verdicts,
)
from sweeps.support import SERVICE, put, sweep

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]


def at_first_there_are_none(cluster):
    """The versions are those last seen rolled out, so every round must see them once."""
    assert cluster.get(OperatorStatus, SUMMARY).status.versions[0].version != "unknown"


def two_ingresses(cluster):
    for name in "ab":
        put(cluster, INGRESS, name, spec={"domain": f"{name}.example.com"})


def one_comes_up(cluster):
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 2)
    cluster.patch_status(Deployment, "router-a", {"observedGeneration": 1, **counts})
    cluster.patch_status(SERVICE, "router-a", {"loadBalancer": {"ingress": [IP]}})
    labels = {"kubernetes.io/service-name": "router-a"}
    endpoints = [{"addresses": ["10.1.0.1"], "conditions": {"ready": True}}]
    put(cluster, SLICE, "a", labels=labels, addressType="IPv4", endpoints=endpoints)


def the_other_goes(cluster):
    cluster.delete(INGRESS, "b")


def it_leaves_the_cloud(cluster):
    cluster.patch(INGRESS, "a", {"spec": {"highAvailability": {"type": "UserDefined"}}})


def all_is_well_until_its_service_is_deleted(cluster):
    assert verdicts(cluster.get(ClusterIngress, "a"))["Available"] == AVAILABLE
    assert verdicts(cluster.get(OperatorStatus, SUMMARY)) == HEALTHY
    cluster.delete(SERVICE, "router-a")


def test_it_converges(cluster):
    steps = [
        at_first_there_are_none,
        two_ingresses,
        one_comes_up,
        the_other_goes,
        it_leaves_the_cloud,
        all_is_well_until_its_service_is_deleted,
    ]
    sweep(operator, steps, cluster, settings=Settings(degraded_after=timedelta(days=1)))
