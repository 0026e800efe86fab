"""The DNSPolicy operator on the real control plane."""

from datetime import UTC, datetime, timedelta

import pytest

from kubekin._demos import dns_policy as demo
from kubekin._demos.stage import Stage
from kubekin.models.core_v1 import Namespace
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy import Settings
from kubekin.operators.dns_policy._endpoints import site_code
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord
from kubekin.testing import Cluster, ControlPlane
from operators.dns_policy_support import (
    AFFECTED,
    API,
    BALANCED,
    BOTH,
    CRD,
    GATEWAY,
    GROUP,
    POLICY,
    RECORD,
    Shop,
    condition,
    manifest,
)
from upstream import crds_for


@pytest.fixture(scope="module")
def crds(control_plane):
    Cluster(control_plane).install_crds(*crds_for(Gateway, DNSPolicy, DNSRecord))


@pytest.fixture
def stopped(crds, cluster):
    shop = Shop(cluster)
    shop.gateway()
    return shop


@pytest.fixture
def shop(stopped):
    with stopped.operated():
        yield stopped


def uid(obj):
    return obj["metadata"]["uid"]


def test_each_listener_gets_a_record_and_a_restart_writes_nothing(stopped):
    shop = stopped
    p = shop.policy(providerRefs=[{"name": "aws"}], healthCheck={"path": "/health"})
    with shop.operated():
        records = shop.records()
        shop.publish("gw-api", condition("Ready", "False"))
        assert shop.status()["totalRecords"] == 2
        assert shop.status()["observedGeneration"] == 1
    assert records.keys() == {"gw-api", "gw-web"}
    for listener, host in BOTH.items():
        meta, spec = (records[f"gw-{listener}"][part] for part in ("metadata", "spec"))
        assert spec == {
            "rootHost": host,
            "providerRef": {"name": "aws"},
            "healthCheck": p["spec"]["healthCheck"],
            "endpoints": [
                {"dnsName": host, "recordType": "A", "recordTTL": 60, "targets": ["192.0.2.1"]}
            ],
        }
        assert spec["healthCheck"]["failureThreshold"] == 5
        assert meta["labels"]["kuadrant.io/listener-name"] == listener
        assert meta["labels"]["app.kubernetes.io/managed-by"] == "kubekin-dns"
        assert [(r["uid"], r["controller"]) for r in meta["ownerReferences"]] == [(uid(p), True)]
    assert "finalizers" not in shop.cluster.get(POLICY, "p")["metadata"]

    writes = shop.cluster.writes()
    with shop.operated():
        shop.settle()
    assert shop.cluster.writes() == writes


def test_a_record_needs_a_route_an_address_and_a_hostname(shop):
    shop.policy()
    assert shop.records().keys() == {"gw-api", "gw-web"}
    shop.gateway(unrouted=["web"])
    assert shop.records().keys() == {"gw-api"}

    def why_none():
        assert shop.records() == {}
        assert shop.status()["totalRecords"] == 0
        assert shop.verdicts()["Enforced"] == "True Enforced"
        return shop.message("Enforced")

    shop.policy(excludeAddresses=["192.0.2.0/24"])
    assert "address" in why_none()
    shop.gateway(unrouted=BOTH)
    shop.policy()
    assert "route" in why_none()
    shop.gateway()
    assert len(shop.records()) == 2
    shop.gateway({"api": None, "web": "localhost"})
    assert "hostname" in why_none()


def test_a_listeners_policy_takes_its_record_over_in_place(shop):
    shop.policy(providerRefs=[{"name": "aws"}], healthCheck={})
    before = shop.records()["gw-api"]
    shop.policy("q", "api", providerRefs=[{"name": "gcp"}])
    after = shop.records()["gw-api"]
    assert uid(after) == uid(before)
    assert (after["spec"]["providerRef"], after["spec"].get("healthCheck")) == (
        {"name": "gcp"},
        None,
    )
    assert shop.owners() == {"gw-api": "q", "gw-web": "p"}
    assert [shop.verdicts(name)["Accepted"] for name in "pq"] == ["True Accepted"] * 2
    assert [shop.status(name)["totalRecords"] for name in "pq"] == [1, 1]

    shop.cluster.delete(POLICY, "q")
    shop.cluster.wait(lambda: shop.owners() == {"gw-api": "p", "gw-web": "p"})
    assert shop.records()["gw-api"]["spec"] == before["spec"]


def test_a_newer_policy_is_conflicted_until_the_older_goes(shop):
    shop.policy()
    shop.policy("q")
    assert shop.verdicts("q") == {"Accepted": "False Conflicted"}
    assert f"{shop.cluster.namespace}/p" in shop.message("Accepted", "q")
    assert shop.status("q").keys() == {"conditions", "observedGeneration"}
    shop.cluster.delete(POLICY, "p")
    shop.cluster.wait(lambda: shop.owners() == {"gw-api": "q", "gw-web": "q"})
    assert shop.verdicts("q")["Accepted"] == "True Accepted"


def test_a_policy_that_is_being_deleted_is_ignored(shop):
    shop.policy()
    shop.policy("q")
    shop.cluster.patch(POLICY, "p", {"metadata": {"finalizers": ["example.com/slow"]}})
    assert shop.owners() == {"gw-api": "p", "gw-web": "p"}
    shop.cluster.delete(POLICY, "p")
    assert shop.owners() == {"gw-api": "q", "gw-web": "q"}
    assert shop.affected()[""].endswith(f"DNSPolicy {shop.cluster.namespace}/q")


def test_a_policy_waits_for_its_target(shop):
    shop.policy(section="admin")
    shop.cluster.apply(manifest(POLICY, "empty"))
    for name in "p", "empty":
        assert shop.verdicts(name) == {"Accepted": "False TargetNotFound"}
    assert shop.affected() == {}
    shop.gateway(BOTH | {"admin": "*.admin.example.com"})
    assert shop.verdicts()["Accepted"] == "True Accepted"
    assert shop.owners() == {"gw-admin": "p"}
    assert shop.affected().keys() == {"admin"}


@pytest.mark.parametrize(
    "mistake", [{"excludeAddresses": ["10.0.0.0/99"]}, {"loadBalancing": BALANCED | {"weight": -1}}]
)
def test_an_invalid_policy_freezes_its_records(stopped, mistake):
    shop = stopped
    with shop.operated():
        shop.policy(healthCheck={})
        shop.publish("gw-api", condition("Ready", "False"))
        before = shop.records()
    shop.policy(**mistake)
    shop.gateway(addresses=["192.0.2.9"], unrouted=["api"])
    with shop.operated():
        assert shop.verdicts() == {"Accepted": "False Invalid"}
        assert shop.status().keys() == {"conditions", "observedGeneration"}
        assert shop.records() == before
        assert shop.affected() == {}
        shop.gateway(API | {"new": "new.example.com"})
        assert shop.records() == {"gw-api": before["gw-api"]}


def test_an_invalid_policy_on_a_listener_keeps_anothers_record(shop):
    shop.policy()
    before = shop.records()
    shop.policy("q", "api", excludeAddresses=["a/b"])
    assert shop.verdicts("q") == {"Accepted": "False Invalid"}
    assert shop.records() == before


def test_load_balancing_names_this_cluster_and_takes_its_ttls_from_the_settings(stopped):
    shop = stopped
    shop.policy(loadBalancing=BALANCED)
    with shop.operated(settings=Settings(ttl=5, load_balanced_ttl=7)):
        endpoints = shop.records()["gw-api"]["spec"]["endpoints"]
    cluster_id = shop.cluster.get(Namespace, "kube-system").metadata.uid
    site = f"{site_code(cluster_id, 'gw', shop.cluster.namespace)}.klb.api.example.com"
    assert [each["recordTTL"] for each in endpoints if each["dnsName"] == site] == [5]
    assert sorted(each["recordTTL"] for each in endpoints) == [5, 5, 7, 7, 7]
    weights = [e["providerSpecific"] for e in endpoints if e.get("setIdentifier") == site]
    assert weights == [[{"name": "weight", "value": "120"}]]


def test_a_geo_that_spells_the_sites_own_name_is_written_once(shop):
    cluster_id = shop.cluster.get(Namespace, "kube-system").metadata.uid
    geo = site_code(cluster_id, "gw", shop.cluster.namespace)
    shop.policy(section="api", loadBalancing=BALANCED | {"geo": geo})
    shop.settle()
    assert [w.verb for w in shop.cluster.writes() if w.resource == "dnsrecords"] == ["patch"]


NAMED = [{"type": "Hostname", "value": "lb.example.net"}]


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (
            lambda shop: shop.gateway(BOTH | {"api": "new.example.com"}),
            lambda spec: spec["rootHost"] == "new.example.com",
        ),
        (lambda shop: shop.policy("q", "api", delegate=True), lambda spec: spec["delegate"]),
        (
            lambda shop: shop.gateway(addresses=NAMED),
            lambda spec: spec["endpoints"][0]["recordType"] == "CNAME",
        ),
        (
            lambda shop: shop.policy("q", "api", loadBalancing=BALANCED),
            lambda spec: len(spec["endpoints"]) == 5,
        ),
    ],
    ids=["hostname", "delegate", "address type", "strategy"],
)
def test_what_cannot_be_edited_is_made_anew_once_the_finalizer_lifts(shop, change, check):
    shop.policy()
    shop.hold("gw-api")
    before = shop.records()["gw-api"]
    change(shop)
    dying = shop.records()["gw-api"]
    assert "deletionTimestamp" in dying["metadata"]
    assert (uid(dying), dying["spec"]) == (uid(before), before["spec"])
    shop.hold("gw-api", False)
    after = shop.cluster.wait(lambda: shop.records()["gw-api"])
    assert uid(after) != uid(before)
    assert check(after["spec"])


def test_other_changes_and_drift_are_mended_in_place(shop):
    shop.policy(delegate=False)
    before = shop.records()["gw-api"]
    assert "delegate" not in before["spec"]
    shop.cluster.patch(RECORD, "gw-api", {"spec": {"endpoints": []}})
    assert shop.records()["gw-api"]["spec"] == before["spec"]
    shop.gateway(addresses=["2001:db8::1"])
    after = shop.records()["gw-api"]
    assert (uid(after), after["spec"]["endpoints"][0]["recordType"]) == (uid(before), "AAAA")


def test_enforced_follows_the_records(shop):
    def accepted_since():
        conditions = shop.status()["conditions"]
        return next(c["lastTransitionTime"] for c in conditions if c["type"] == "Accepted")

    shop.policy()
    assert shop.verdicts() == {"Accepted": "True Accepted", "Enforced": "False Unknown"}
    since = accepted_since()
    failing = condition("Ready", "False")
    shop.publish("gw-api", failing)
    shop.publish("gw-web", failing, condition("Other"))
    assert shop.verdicts()["Enforced"] == "False Unknown"
    assert shop.status()["recordConditions"] == {host: [failing] for host in BOTH.values()}

    shop.publish("gw-api", condition("Ready"))
    assert shop.verdicts()["Enforced"] == "True Enforced"
    assert shop.message("Enforced") == "partially enforced; not ready: gw-web"
    assert shop.status()["recordConditions"] == {"web.example.com": [failing]}

    shop.publish("gw-web", condition("Ready"))
    assert shop.message("Enforced") == "every record is ready"
    assert "recordConditions" not in shop.status()
    assert accepted_since() == since


def test_health(shop):
    shop.policy(healthCheck={})
    assert shop.verdicts()["SubResourcesHealthy"] == "True SubResourcesHealthy"
    ill, unsure = condition("Healthy", "False"), condition("Synced", "Unknown")
    probes = [{"id": n, "host": "h", "ipAddress": "i", "conditions": [unsure]} for n in "12"]
    shop.publish("gw-web", ill, healthCheck={"conditions": [unsure], "probes": probes})
    assert shop.verdicts()["SubResourcesHealthy"] == "False Unknown"
    assert shop.message("SubResourcesHealthy") == "not healthy: gw-web"
    assert shop.status()["recordConditions"] == {"web.example.com": [ill, *[unsure] * 3]}
    shop.policy()
    assert "SubResourcesHealthy" not in shop.verdicts()


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (lambda shop: shop.gateway(API), {"gw-api": "p"}),
        (lambda shop: shop.cluster.delete(GATEWAY, "gw"), {}),
        (lambda shop: shop.cluster.delete(POLICY, "p"), {}),
        (lambda shop: shop.policy(gateway="other"), {"other-api": "p"}),
    ],
    ids=["listener", "gateway", "policy", "retargeted"],
)
def test_orphans_made_during_a_stop_go_and_a_stranger_stays(stopped, change, left):
    shop = stopped
    shop.gateway(API, name="other")
    shop.policy()
    stranger = shop.cluster.apply(manifest(RECORD, "gw-old", spec={"rootHost": "old.example.com"}))
    with shop.operated():
        assert len(shop.records()) == 3
    change(shop)
    with shop.operated() as running:
        assert shop.owners() == {"gw-old": "", **left}
        cached = running._instance.engine.cache.kinds[RECORD].sources
        assert {name for source in cached for _, name in source.entries} == left.keys()
    assert shop.records()["gw-old"] == stranger


def test_no_record_goes_before_the_gateways_are_listed(stopped, relay):
    shop = stopped
    shop.policy()
    with shop.operated():
        before = shop.records()
    shop.gateway(API)
    refusal = relay.answer(500, resource="gateways", verb="list")
    with shop.operated(relay.kubeconfig):
        refusal.wait()
        assert shop.records() == before
        refusal.release()
        shop.cluster.wait(lambda: shop.records().keys() == {"gw-api"})


def test_a_strangers_record_keeps_its_name(shop):
    stranger = shop.cluster.apply(manifest(RECORD, "gw-api", spec={"rootHost": "a.example.com"}))
    shop.policy()
    shop.publish("gw-web", condition("Ready"))
    assert shop.records()["gw-api"] == stranger
    assert shop.status()["totalRecords"] == 1
    assert "partially" in shop.message("Enforced")
    assert "gw-api exists and is not this controller's" in shop.message("Enforced")
    shop.cluster.delete(RECORD, "gw-api")
    shop.cluster.wait(lambda: shop.owners() == {"gw-api": "p", "gw-web": "p"})


def test_an_orphan_goes_though_a_stranger_holds_a_siblings_name(shop):
    shop.cluster.apply(manifest(RECORD, "gw-api", spec={"rootHost": "a.example.com"}))
    shop.policy()
    assert shop.owners() == {"gw-api": "", "gw-web": "p"}
    shop.gateway(API)
    assert shop.owners() == {"gw-api": ""}
    assert "PruneWaiting" not in [each.reason for each in shop.cluster.events("p")]


def test_an_orphan_goes_though_a_finalizer_holds_a_sibling(shop):
    shop.policy()
    shop.hold("gw-api")
    shop.gateway(BOTH | {"api": "new.example.com"})
    assert "deletionTimestamp" in shop.records()["gw-api"]["metadata"]
    shop.gateway({"api": "new.example.com"})
    assert shop.records().keys() == {"gw-api"}
    shop.hold("gw-api", False)


def test_records_last_as_long_as_a_finalizer_holds_their_policy(shop):
    shop.policy()
    shop.cluster.patch(POLICY, "p", {"metadata": {"finalizers": ["example.com/slow"]}})
    before = shop.records()
    shop.cluster.delete(POLICY, "p")
    assert (shop.records(), shop.affected()) == (before, {})
    shop.cluster.patch(POLICY, "p", {"metadata": {"finalizers": None}})
    shop.cluster.wait(lambda: shop.records() == {})


def test_records_stay_when_their_policy_orphans_them(shop):
    shop.policy()
    before = {name: uid(record) for name, record in shop.records().items()}
    shop.cluster.delete(POLICY, "p", propagation="Orphan")
    shop.cluster.wait(lambda: shop.cluster.get(POLICY, "p") is None)
    assert before.keys() == {"gw-api", "gw-web"}
    assert {name: uid(record) for name, record in shop.records().items()} == before


def test_a_name_that_two_listeners_spell_belongs_to_the_older_gateway(shop):
    shop.gateway({"c": "older.example.com"}, name="a-b")
    born = shop.cluster.get(Gateway, "a-b").metadata.creation_timestamp
    # Timestamps are in seconds, and on a tie the name "a" would come first.
    shop.cluster.wait(lambda: datetime.now(UTC) > born + timedelta(seconds=1))
    shop.gateway({"b-c": "newer.example.com"}, name="a")
    shop.policy("newer", gateway="a")
    assert shop.owners() == {"a-b-c": "newer"}
    shop.policy("older", gateway="a-b")
    assert shop.owners() == {"a-b-c": "older"}
    assert shop.records()["a-b-c"]["spec"]["rootHost"] == "older.example.com"
    assert shop.verdicts("newer")["Enforced"] == "False Unknown"
    assert "listener c of the Gateway a-b" in shop.message("Enforced", "newer")


def test_a_name_that_is_too_long_skips_its_listener(shop):
    name = "g" * 189
    hosts = {"x" * 63: "a.example.com", "y" * 64: "b.example.com"}
    shop.gateway(hosts, name=name)
    shop.policy(gateway=name)
    shop.gateway(hosts)
    shop.policy("q")
    assert shop.owners() == {f"{name}-{'x' * 63}": "p", f"gw-{'x' * 63}": "q"}
    assert "longer than 253" in shop.message("Enforced")
    assert "longer than a label's 63" in shop.message("Enforced", "q")


def test_the_gateway_is_marked_beside_its_own_conditions(shop):
    theirs = shop.gateway_conditions()
    shop.policy()
    shop.policy("q", "api")
    p, q = (f"{shop.cluster.namespace}/{name}" for name in "pq")
    lead = "affected by DNSPolicy"
    assert shop.affected() == {"": f"{lead} {p}", "web": f"{lead} {p}", "api": f"{lead} {p}, {q}"}
    for place, found in shop.gateway_conditions().items():
        ours = found.pop(AFFECTED)
        assert (ours["status"], ours["reason"], ours["observedGeneration"]) == (
            "True",
            "Accepted",
            1,
        )
        assert found == theirs[place]

    shop.gateway(API)
    del theirs["web"]
    assert shop.gateway_conditions().keys() == shop.affected().keys() == theirs.keys()
    shop.cluster.delete(POLICY, "p")
    assert shop.affected() == {"api": f"{lead} {q}"}
    shop.cluster.delete(POLICY, "q")
    assert shop.gateway_conditions() == theirs


def test_marks_are_withdrawn_after_a_stop_and_no_listener_entry_is_made(stopped):
    shop = stopped
    late = {"name": "late", "port": 99, "protocol": "HTTP"}
    listeners = [*shop.cluster.get(GATEWAY, "gw")["spec"]["listeners"], late]
    shop.cluster.patch(GATEWAY, "gw", {"spec": {"listeners": listeners}})
    theirs = shop.gateway_conditions()
    shop.policy()
    with shop.operated():
        assert shop.gateway_conditions().keys() == shop.affected().keys() == {"", "api", "web"}
    shop.cluster.delete(POLICY, "p")
    with shop.operated():
        assert shop.gateway_conditions() == theirs


def test_a_full_list_of_conditions_is_logged_and_stops_nothing(shop, caplog):
    shop.gateway(marks=7)
    shop.policy()
    assert shop.affected().keys() == {"api", "web"}
    assert len(shop.records()) == 2
    assert "status.conditions is full at 8 entries" in caplog.text


def test_a_missing_crd_is_reported_until_it_is_installed():
    with ControlPlane() as plane:
        shop = Shop(Cluster(plane))
        shop.cluster.install_crds(*crds_for(DNSPolicy))
        shop.policy()
        with shop.operated():
            assert shop.verdicts() == {"Accepted": "False MissingDependency"}
            assert shop.message("Accepted") == "install the CRD of DNSRecord and Gateway"
        shop.cluster.install_crds(*crds_for(Gateway))
        shop.gateway()
        with shop.operated():
            assert shop.message("Accepted") == "install the CRD of DNSRecord"
            assert shop.affected() == {}
            shop.cluster.install_crds(*crds_for(DNSRecord))
            shop.cluster.wait(lambda: len(shop.records()) == 2)
            assert shop.verdicts()["Accepted"] == "True Accepted"

        shop.cluster.delete(CRD, f"gateways.{GROUP}")
        shop.cluster.wait(lambda: shop.cluster.get(CRD, f"gateways.{GROUP}") is None)
        with shop.operated():
            assert shop.verdicts() == {"Accepted": "False MissingDependency"}
            assert len(shop.records()) == 2


def test_the_demo_shows_four_orphans(capsys):
    with Stage(keep=True) as stage:
        demo.play(stage)
    told = capsys.readouterr().out
    assert "-> DNSRecord store-web: web.example.com A 192.0.2.1" in told
    for name in "store-web", "blog-news", "store-admin", "store-api":
        assert f"{name} gone" in told
    assert "\n   log" not in told
