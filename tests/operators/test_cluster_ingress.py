"""One ClusterIngress: its children and its status."""

import pytest

from kubekin import ApiError
from kubekin.models.apps_v1 import Deployment
from kubekin.models.core_v1 import Service
from kubekin.operators.cluster_ingress import Address
from operators.cluster_ingress_support import (
    AVAILABLE,
    HEALTHY,
    HOLD,
    INGRESS,
    IP,
    NO_ENDPOINTS,
    SERVICE,
    SLICE,
    SYNCED,
    World,
    conditions,
    rights,
    sent_statuses,
    verdicts,
)

PENDING = ("False", "LoadBalancerPending")
NO_SERVICE = ("False", "ServiceNotFound")
HOSTNAME = {"hostname": "lb.example.com"}


@pytest.fixture
def world(cluster):
    world = World(cluster)
    yield world
    world.close()


def foreign_service(cluster, name):
    spec = {"type": "LoadBalancer", "ports": [{"port": 8080}]}
    cluster.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}
    )
    return cluster.patch_status(SERVICE, name, {"loadBalancer": {"ingress": [IP]}})


def test_a_new_ingress_gets_both_children_and_waits_for_its_load_balancer(world, cluster):
    with world.running(cluster.new_account(rights()).kubeconfig):
        world.add()
        ingress = world.expect(Synced=SYNCED, Available=PENDING)
        world.expect_summary(Progressing=("True", "Reconciling"))

    assert (ingress.status.observed_generation, ingress.status.available_replicas) == (1, 0)
    assert ingress.status.load_balancer is None
    assert not ingress.metadata.finalizers
    for condition in ingress.status.conditions:
        assert condition.message and condition.last_transition_time
        assert condition.observed_generation == 1

    label = {"examples.kubekin.dev/cluster-ingress": "a"}
    deployment, service = world.child(Deployment), world.child(Service)
    for child in (deployment, service):
        owners = [(owner.uid, owner.controller) for owner in child.metadata.owner_references]
        assert owners == [(ingress.metadata.uid, True)]
        assert label.items() <= child.metadata.labels.items()
    assert deployment.spec.replicas == 2
    assert deployment.spec.selector.match_labels == label == service.spec.selector
    assert deployment.spec.template.metadata.labels == label
    (container,) = deployment.spec.template.spec.containers
    assert (container.name, container.image) == ("router", "router:1")
    variables = {each.name: each.value for each in container.env}
    assert variables == {"ROUTER_SERVICE_NAME": "a", "ROUTER_DOMAIN": "example.com"}
    assert [(p.name, p.container_port) for p in container.ports] == [("http", 80), ("https", 443)]
    assert (service.spec.type, service.spec.external_traffic_policy) == ("LoadBalancer", "Local")
    ports = [(p.protocol, p.port, p.target_port) for p in service.spec.ports]
    assert ports == [("TCP", 80, "http"), ("TCP", 443, "https")]


@pytest.mark.parametrize(
    "spec",
    [
        {"domain": None},
        {"domain": "not a name"},
        {"replicas": 0},
        {"highAvailability": {"type": "Metal"}},
    ],
)
def test_the_server_refuses_a_bad_spec(world, spec):
    with pytest.raises(ApiError, match=next(iter(spec))) as refusal:
        world.add(**spec)
    assert refusal.value.status == 422


def test_the_address_and_the_endpoints_may_come_in_either_order(world):
    with world.running() as running:
        world.add("a")
        world.balance(IP, {}, HOSTNAME, name="a")
        published = world.expect("a", Available=NO_ENDPOINTS).status.load_balancer.ingress
        assert published == [Address(**IP), Address(**HOSTNAME)]
        world.endpoints(name="a")
        first = world.expect("a", Available=AVAILABLE)

        world.add("b")
        world.endpoints(name="b")
        running.settle()
        assert verdicts(world.ingress("b"))["Available"] == PENDING
        world.balance(IP, {}, HOSTNAME, name="b")
        second = world.expect("b", Available=AVAILABLE)

    assert verdicts(first) == verdicts(second)
    assert first.status.load_balancer == second.status.load_balancer


def test_reordering_and_restarting_cause_no_write(world, cluster):
    with world.running() as running:
        world.add_available()
        world.balance(IP, HOSTNAME)
        running.settle()
        before, writes = conditions(world.ingress()), cluster.writes()

        world.balance(HOSTNAME, IP)
        stored = cluster.get(INGRESS, "a")["status"]["conditions"]
        cluster.patch_status(INGRESS, "a", {"conditions": stored[::-1]})
        running.settle()
    with world.running() as running:
        running.settle()
        assert running.runs >= 2
    assert cluster.writes() == writes
    assert conditions(world.ingress()) == before


def test_foreign_conditions_stay_and_only_a_new_status_moves_the_time(world, cluster):
    long_ago = {"lastTransitionTime": "2020-01-01T00:00:00Z"}
    with world.running():
        world.add()
        world.expect(Available=PENDING)
        stored = cluster.get(INGRESS, "a")["status"]["conditions"]
        foreign = {"type": "Audited", "status": "True", "reason": "Passed"}
        cluster.patch_status(
            INGRESS, "a", {"conditions": [c | long_ago for c in [*stored, foreign]]}
        )

        world.balance(IP)
        waiting = conditions(world.expect(Available=NO_ENDPOINTS))
        world.endpoints()
        serving = conditions(world.expect(Available=AVAILABLE, Audited=("True", "Passed")))

    assert waiting["Available"].last_transition_time.year == 2020
    assert serving["Available"].last_transition_time.year > 2020
    assert serving["Synced"].last_transition_time.year == 2020


def test_leaving_the_cloud_keeps_the_service_and_clears_the_address(world, cluster, relay):
    with world.running(relay.kubeconfig) as running:
        world.add_available()
        running.settle()
        uid, earlier = (
            world.child(Service).metadata.uid,
            len(sent_statuses(relay, "clusteringresses")),
        )
        with relay.stall(resource="services"):
            world.edit(highAvailability={"type": "UserDefined"})
            cluster.wait(lambda: "loadBalancer" not in cluster.get(INGRESS, "a")["status"])
        running.settle()
        service = world.child(Service)
        assert (service.metadata.uid, service.spec.type) == (uid, "ClusterIP")
        assert service.spec.external_traffic_policy is None
        assert verdicts(world.ingress()) == {"Synced": SYNCED, "Available": AVAILABLE}
        assert len(sent_statuses(relay, "clusteringresses")) == earlier + 1

        world.edit(highAvailability={"type": "Cloud"})
        world.expect(Synced=SYNCED, Available=PENDING)
        service = world.child(Service)
        assert (service.metadata.uid, service.spec.type) == (uid, "LoadBalancer")


def test_the_address_goes_though_the_service_still_shows_it(world, cluster, relay):
    with world.running(relay.kubeconfig):
        world.add_available()
        with relay.answer(500, verb="patch", resource="services"):
            world.edit(highAvailability={"type": "UserDefined"})
            ingress = world.expect(Synced=("False", "SyncFailed"), Available=AVAILABLE)
            assert world.child(Service).status.load_balancer.ingress
            assert ingress.status.load_balancer is None
        world.expect(Synced=SYNCED)


def test_the_address_goes_whoever_wrote_it_last(world, cluster):
    with world.running() as running:
        world.add_available()
        world.balance(IP, HOSTNAME)
        running.settle()
        cluster.patch_status(INGRESS, "a", {"loadBalancer": {"ingress": [HOSTNAME, IP]}})
        world.edit(highAvailability={"type": "UserDefined"})
        running.settle()
        assert "loadBalancer" not in cluster.get(INGRESS, "a")["status"]


def test_any_one_slice_is_enough(world, cluster):
    with world.running() as running:
        world.add_available()
        world.endpoints("two", ready=None)
        running.settle()
        writes = cluster.writes()
        cluster.delete(SLICE, "a-one")
        running.settle()
        assert cluster.writes() == writes

        world.endpoints("two", ready=False)
        world.expect(Available=NO_ENDPOINTS)


def test_only_the_live_slices_of_this_service_count(world, cluster):
    def owned_by(service):
        meta = service["metadata"]
        return [{"apiVersion": "v1", "kind": "Service", "name": meta["name"], "uid": meta["uid"]}]

    with world.running() as running:
        world.add(highAvailability={"type": "UserDefined"})
        world.endpoints("stale", ownerReferences=owned_by(foreign_service(cluster, "x")))
        world.endpoints("elsewhere", namespace=cluster.new_namespace())
        world.endpoints("unlabelled", labels={})
        world.endpoints("longer", labels={"kubernetes.io/service-name": "router-ab"})
        world.endpoints("empty")
        cluster.patch(SLICE, "a-empty", {"endpoints": None})
        world.endpoints("leaving", finalizers=HOLD)
        cluster.delete(SLICE, "a-leaving")
        running.settle()
        assert verdicts(world.ingress())["Available"] == NO_ENDPOINTS

        world.endpoints("ours", ownerReferences=owned_by(world.child(SERVICE)))
        world.expect(Available=AVAILABLE)


def test_a_terminating_child_is_gone_and_comes_back_once_it_has_vanished(world, cluster):
    with world.running():
        world.add_available()
        uids = {kind: world.child(kind).metadata.uid for kind in (Service, Deployment)}
        for kind in uids:
            cluster.patch(kind, "router-a", {"metadata": {"finalizers": HOLD}})
            cluster.delete(kind, "router-a")
        ingress = world.expect(Available=NO_SERVICE, Synced=("False", "SyncFailed"))
        assert ingress.status.load_balancer is None
        cluster.wait(lambda: world.ingress().status.available_replicas == 0)

        for kind in uids:
            cluster.patch(kind, "router-a", {"metadata": {"finalizers": None}})
        world.expect(Available=PENDING, Synced=SYNCED)
        assert all(world.child(kind).metadata.uid != uid for kind, uid in uids.items())


def test_a_failed_status_write_is_retried_with_no_further_event(world, relay):
    status = {"verb": "patch", "resource": "clusteringresses", "subresource": "status"}
    with world.running(relay.kubeconfig) as running:
        world.add_available()
        running.settle()
        earlier = len(relay.writes)
        relay.answer(409, times=1, **status)
        relay.answer(500, times=1, **status)
        world.endpoints(ready=False)
        world.expect(Available=NO_ENDPOINTS)
        running.settle()
    codes = [w.code for w in relay.writes[earlier:] if w.resource == "clusteringresses"]
    assert codes == [409, 500, 200]


def test_a_status_write_that_finds_the_ingress_gone_ends_quietly(world, cluster, relay, caplog):
    with world.running(relay.kubeconfig) as running:
        world.add_available()
        running.settle()
        with relay.hold(resource="clusteringresses", subresource="status") as hold:
            world.endpoints(ready=False)
            hold.wait()
            cluster.delete(INGRESS, "a")
        world.expect_summary(Available=("True", "NoIngresses"))
        running.settle()
    assert [w.code for w in relay.writes if w.resource == "clusteringresses"][-1] == 404
    assert not [record.message for record in caplog.records if record.levelname != "INFO"]


def test_drift_is_repaired_and_the_rest_is_kept_with_no_flicker(world, cluster):
    with world.running() as running:
        world.add_available()
        running.settle()
        before, earlier = world.child(Service), len(cluster.writes())
        note = {"metadata": {"annotations": {"example.com/note": "mine"}}}
        cluster.patch(Service, "router-a", note | {"spec": {"selector": {"app": "other"}}})
        container = {"name": "router", "image": "wrong"}
        spec = {"replicas": 7, "template": {"spec": {"containers": [container]}}}
        cluster.patch(Deployment, "router-a", {"spec": spec})
        running.settle()

    service, deployment = world.child(Service), world.child(Deployment)
    assert service.spec == before.spec
    assert service.metadata.annotations["example.com/note"] == "mine"
    (container,) = deployment.spec.template.spec.containers
    assert (deployment.spec.replicas, container.image, len(container.env)) == (2, "router:1", 2)
    assert "clusteringresses" not in {write.resource for write in cluster.writes()[earlier:]}


def test_a_foreign_service_is_neither_changed_nor_believed(world, cluster):
    strangers = [foreign_service(cluster, name) for name in ("router-a", "x")]
    world.endpoints()
    with world.running() as running:
        world.add()
        ingress = world.expect(Synced=("False", "NameConflict"), Available=NO_SERVICE)
        summary = world.expect_summary(Degraded=("True", "IngressDegraded"))
        running.settle()
        assert ingress.status.load_balancer is None
        assert conditions(summary)["Degraded"].message == f"{cluster.namespace}/a: NameConflict"
        assert [cluster.get(SERVICE, name) for name in ("router-a", "x")] == strangers
        assert cluster.get(Deployment, "router-a")

        cluster.delete(Service, "router-a")
        world.expect(Synced=SYNCED)


@pytest.mark.parametrize("name", ["a.b", "n" * 57])
def test_a_name_that_cannot_name_a_service_makes_nothing(world, cluster, name):
    with world.running() as running:
        world.add(name)
        world.add("n" * 56)
        world.expect(name, Synced=("False", "InvalidName"), Available=NO_SERVICE)
        world.expect("n" * 56, Synced=SYNCED)
        world.expect_summary(Degraded=("True", "IngressDegraded"))
        running.settle()
    assert f"router-{name}" not in {write.name for write in cluster.writes()}


def test_a_denied_child_holds_nothing_else_back_and_heals(world, cluster):
    account = cluster.new_account(rights(deployments=["create"]))
    with world.running(account.kubeconfig):
        world.add()
        ingress = world.expect(Synced=("False", "Forbidden"), Available=PENDING)
        world.expect_summary(Degraded=("True", "Forbidden"))
        assert "create Deployment" in conditions(ingress)["Synced"].message
        assert cluster.get(Service, "router-a")

        account.grant(rights())
        world.expect(Synced=SYNCED)
        world.expect_summary(Degraded=HEALTHY["Degraded"])


def test_a_denial_outranks_a_conflict(world, cluster):
    foreign_service(cluster, "router-a")
    with world.running(cluster.new_account(rights(deployments=["create"])).kubeconfig) as running:
        world.add()
        running.settle()
        assert verdicts(world.ingress())["Synced"] == ("False", "Forbidden")


def test_a_terminating_namespace_is_no_denial(world, cluster, relay):
    with world.running(relay.kubeconfig):
        with relay.hold(verb="patch", resource="services") as hold:
            world.add()
            hold.wait()
            cluster.request("DELETE", f"/api/v1/namespaces/{cluster.namespace}")
        ingress = world.expect(Synced=("False", "SyncFailed"))
    assert "being terminated" in conditions(ingress)["Synced"].message


def test_a_terminating_ingress_is_left_alone_and_its_children_go_with_it(world, cluster):
    with world.running(cluster.new_account(rights()).kubeconfig) as running:
        world.add_available(finalizers=HOLD)
        cluster.delete(INGRESS, "a")
        world.expect_summary(Available=("True", "NoIngresses"))
        running.settle()
        writes = cluster.writes()
        cluster.delete(Service, "router-a")
        running.settle()
        assert cluster.writes() == writes

        cluster.patch(INGRESS, "a", {"metadata": {"finalizers": None}})
        cluster.wait(lambda: cluster.get(Deployment, "router-a") is None)
