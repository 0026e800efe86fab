"""CertIssuer on the real control plane."""

import base64
import json
import logging
import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.verification import PolicyBuilder, Store

from kubekin import Kind
from kubekin._cli.main import main
from kubekin._manifests.crds import crd_for
from kubekin.models.core_v1 import Namespace, Secret
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.operators.cert_issuer import CertIssuer, Settings, operator
from kubekin.testing import Running

ISSUER = Kind("examples.kubekin.dev/v1", "CertIssuer")
SECRET = Kind("v1", "Secret")
HOLD = {"metadata": {"finalizers": ["example.com/hold"]}}
JUNK = base64.b64encode(b"junk").decode()


class World:
    """The issuer `web`. Its CA is in the test's own namespace, and `a` sorts before `b`."""

    def __init__(self, cluster):
        self.cluster = cluster
        cluster.install_crds(crd_for(CertIssuer))
        self.home = cluster.namespace
        self.a, self.b = cluster.new_namespace(prefix="a"), cluster.new_namespace(prefix="b")

    @contextmanager
    def running(self, kubeconfig=None):
        settings = Settings(ca_namespace=self.home)
        with Running(operator, kubeconfig or self.cluster.kubeconfig, settings=settings) as running:
            yield running

    def add(self, **spec):
        spec = {"domainName": "example.com", "namespaces": [self.b, self.a], **spec}
        body = {"metadata": {"name": "web"}, "spec": spec}
        self.cluster.create({"apiVersion": ISSUER.api_version, "kind": ISSUER.kind} | body)

    def edit(self, **spec):
        self.cluster.patch(ISSUER, "web", {"spec": spec})

    def add_namespace(self, name, **labels):
        self.cluster.create(Namespace(metadata=ObjectMeta(name=name, labels=labels)))
        self.cluster._namespaces.append(name)  # so that it goes with the test

    def expect(self, reason="Issued", namespaces=None):
        """The status and its Ready message, once they are for the present spec."""

        def check():
            issuer = self.cluster.get(CertIssuer, "web")
            (ready,) = issuer.status.conditions
            assert ready.observed_generation == issuer.metadata.generation
            said = (ready.type, ready.status, ready.reason)
            assert said == ("Ready", str(reason == "Issued"), reason), ready
            assert namespaces is None or issuer.status.namespaces == namespaces
            return issuer.status, ready.message

        return self.cluster.wait(check)

    def ca(self):
        return self.cluster.get(Secret, "web-ca", namespace=self.home)

    def copy(self, namespace):
        return self.cluster.get(Secret, "web-tls", namespace=namespace)

    def secrets(self):
        """Whole objects, versions included."""
        places = (self.home, self.a, self.b)
        return [each for place in places for each in self.cluster.list(SECRET, namespace=place)]

    def verified(self, namespace, host="example.com"):
        """The leaf in a namespace, checked as a TLS client and server would."""
        data = self.copy(namespace).data
        leaf, ca = (x509.load_pem_x509_certificate(data[key]) for key in ("tls.crt", "ca.crt"))
        policy = PolicyBuilder().store(Store([ca])).time(leaf.not_valid_before_utc)
        policy.build_server_verifier(x509.DNSName(host)).verify(leaf, [])
        assert load_pem_private_key(data["tls.key"], None).public_key() == leaf.public_key()
        return leaf


@pytest.fixture
def world(cluster, relay, caplog):
    caplog.set_level(logging.DEBUG)
    world = World(cluster)
    yield world
    shown = [cluster.get(ISSUER, "web"), cluster.events(namespace="*")]
    shown += [secret["metadata"] for secret in world.secrets()]
    shown += [vars(record) for record in caplog.get_records("call")]
    keys = [secret.get("data", {}) for secret in world.secrets()]
    keys += [write.json().get("data", {}) for write in relay.writes]
    cluster.delete(ISSUER, "web")
    assert_no_key_in(json.dumps(shown, default=str), keys)


def assert_no_key_in(text, secret_data):
    assert "PRIVATE KEY" not in text
    for data in secret_data:
        for encoded in (value for name, value in data.items() if name.endswith(".key")):
            for form in (encoded, *base64.b64decode(encoded).decode().splitlines()[1:3]):
                assert form not in text


def cas_sent(relay, name, *, stored):
    writes = [w for w in relay.writes if w.name == name and w.verb == "patch"]
    return {w.json()["data"]["ca.crt"] for w in writes if not stored or w.code in (200, 201)}


def test_every_target_gets_the_same_leaf_of_one_ca_though_the_watch_lags(world, cluster, relay):
    with world.running(relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="secrets"):
            world.add()
            status, _ = world.expect(namespaces=[world.a, world.b])
            world.edit(renewBefore="1h")
            world.expect()
        running.settle()

    leaf = world.verified(world.a)
    assert world.verified(world.b, "www.example.com") == leaf
    assert status.not_after == leaf.not_valid_after_utc
    assert leaf.not_valid_after_utc - leaf.not_valid_before_utc == timedelta(hours=2160)
    assert [w.name for w in cluster.writes() if w.resource == "secrets"] == [
        "web-ca",
        "web-tls",
        "web-tls",
    ]
    assert [w.subresource for w in cluster.writes()].count("status") == 2  # one for each spec

    source, uid = world.ca(), cluster.get(CertIssuer, "web").metadata.uid
    assert sorted(source.data) == ["ca.crt", "ca.key", "tls.crt", "tls.key"]
    for copy in (world.copy(world.a), world.copy(world.b)):
        assert copy.type == "kubernetes.io/tls"
        assert copy.data == {key: value for key, value in source.data.items() if key != "ca.key"}
    for secret in (source, world.copy(world.a), world.copy(world.b)):
        assert [(o.uid, o.controller) for o in secret.metadata.owner_references] == [(uid, True)]


@pytest.mark.parametrize(
    "damage",
    [
        {"data": {"tls.crt": JUNK}},
        {"data": {"ca.crt": None}},
        {"data": {"tls.key": JUNK}, "immutable": True},
        None,
    ],
)
def test_a_damaged_or_deleted_copy_is_restored_with_the_same_leaf(world, cluster, damage):
    with world.running() as running:
        world.add()
        world.expect()
        data, status = world.copy(world.a).data, cluster.get(ISSUER, "web")["status"]
        if damage:
            cluster.patch(Secret, "web-tls", damage, namespace=world.a)
        else:
            cluster.delete(Secret, "web-tls", namespace=world.a)
        cluster.wait(lambda: world.copy(world.a).data == data)
        running.settle()
    assert cluster.get(ISSUER, "web")["status"] == status
    assert [w.subresource for w in cluster.writes()].count("status") == 1


def test_copies_follow_the_list_and_the_labels(world, cluster):
    label = {"tls": world.home}
    late = f"c-{world.home}"
    with world.running():
        world.add(namespaceSelector={"matchLabels": label})
        world.expect()
        leaf = world.verified(world.a)
        world.edit(namespaces=[world.a, world.a])
        world.expect(namespaces=[world.a])
        cluster.wait(lambda: world.copy(world.b) is None)

        world.add_namespace(late, **label)
        for name in (world.a, world.b):
            cluster.patch(Namespace, name, {"metadata": {"labels": label}})
        world.expect(namespaces=[world.a, world.b, late])
        assert world.verified(world.b) == world.verified(late) == leaf

        cluster.patch(Namespace, late, {"metadata": {"labels": {"tls": None}}})
        cluster.wait(lambda: world.copy(late) is None)
        world.edit(namespaces=None, namespaceSelector=None)
        cluster.wait(lambda: not world.expect()[0].namespaces and len(world.secrets()) == 1)


def test_a_missing_or_terminating_target_is_waited_for(world, cluster):
    late = f"c-{world.home}"
    with world.running() as running:
        world.add(namespaces=[world.a, world.b, late])
        _, message = world.expect("NamespaceMissing", [world.a, world.b])
        assert late in message and world.a not in message
        world.add_namespace(late)
        world.expect(namespaces=[world.a, world.b, late])

        cluster.delete(Namespace, world.b)
        _, message = world.expect("NamespaceMissing", [world.a, late])
        assert world.b in message
        running.settle()
    assert {w.code for w in cluster.writes() if w.resource == "secrets"} <= {200, 201}


def test_a_missing_namespace_for_the_ca_is_waited_for(world, cluster):
    world.home = f"ca-{world.home}"
    with world.running():
        world.add()
        assert world.home in world.expect("NamespaceMissing")[1]
        assert not world.secrets()
        world.add_namespace(world.home)
        world.expect(namespaces=[world.a, world.b])


def test_a_new_domain_or_duration_gets_a_new_leaf_from_the_same_ca(world, cluster):
    longest = ".".join(["n" * 62] * 4)
    with world.running():
        world.add()
        world.expect()
        ca = world.ca().data["ca.crt"]
        world.edit(domainName=longest.upper())
        world.expect()
        assert world.verified(world.a, longest) == world.verified(world.b, longest)

        world.edit(duration="1000h30m")
        status, _ = world.expect()
    leaf = world.verified(world.a, longest)
    assert status.not_after - leaf.not_valid_before_utc == timedelta(hours=1000.5)
    assert world.copy(world.a).data["ca.crt"] == world.copy(world.b).data["ca.crt"] == ca


def test_renewal_needs_no_event_and_ready_never_flickers(world, cluster, relay):
    with world.running(relay.kubeconfig):
        world.add(duration="1h", renewBefore="59m58s")
        first = world.expect()[0].not_after
        cluster.wait(lambda: world.expect()[0].not_after > first)
    leaf = world.verified(world.a)
    assert world.verified(world.b) == leaf
    assert first + timedelta(seconds=2) <= leaf.not_valid_after_utc
    assert leaf.not_valid_before_utc <= datetime.now(UTC)
    assert len(cas_sent(relay, "web-tls", stored=False)) == 1
    statuses = [write.json()["status"] for write in relay.writes if write.subresource]
    assert {status["conditions"][0]["reason"] for status in statuses} == {"Issued"}


def test_a_restart_writes_nothing(world, cluster):
    with world.running() as running:
        world.add()
        world.expect()
        running.settle()
    writes = cluster.writes()
    with world.running() as running:
        running.settle()
        assert running.runs
    assert cluster.writes() == writes


def test_a_hand_made_secret_is_untouched_and_the_others_are_served(world, cluster):
    meta = ObjectMeta(name="web-tls", namespace=world.a)
    cluster.create(Secret(metadata=meta, data={"mine": b"by hand"}))
    stranger = cluster.get(SECRET, "web-tls", namespace=world.a)
    with world.running():
        world.add(namespaces=[world.a, world.b, "absent"])
        _, message = world.expect("NameConflict", [world.b])
        assert world.a in message and "absent" in message and world.b not in message
        assert cluster.get(SECRET, "web-tls", namespace=world.a) == stranger

        cluster.delete(Secret, "web-tls", namespace=world.a)
        world.expect("NamespaceMissing", [world.a, world.b])
        assert world.verified(world.a) == world.verified(world.b)


def test_a_copy_that_is_no_longer_wanted_goes_though_another_is_stuck(world, cluster):
    cluster.create(Secret(metadata=ObjectMeta(name="web-tls", namespace=world.a)))
    with world.running() as running:
        world.add()
        world.expect("NameConflict", [world.b])
        world.edit(namespaces=[world.a])
        running.settle()
        assert world.copy(world.b) is None
        world.expect("NameConflict")


def test_a_target_that_can_name_no_namespace_is_merely_missing(world):
    with world.running():
        world.add(namespaces=[world.a, "", "..", f"{world.b}/x", world.b.upper(), "n" * 300])
        world.expect("NamespaceMissing", [world.a])


@pytest.mark.parametrize("operator_runs", [True, False])
def test_deleting_the_issuer_deletes_all_its_secrets(world, cluster, relay, operator_runs):
    with world.running(relay.kubeconfig) as running:
        world.add()
        world.expect()
        if operator_runs:
            # The loss of its Secrets reaches the operator first, and must not make a new CA.
            with relay.stall(resource="certissuers"):
                cluster.delete(ISSUER, "web")
                cluster.wait(lambda: not world.secrets())
            running.settle()
    cluster.delete(ISSUER, "web")
    cluster.wait(lambda: not world.secrets())
    assert len(cas_sent(relay, "web-ca", stored=False)) == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("renewBefore", "2160h"),
        ("duration", "90d"),
        ("domainName", "*.example.com"),
        ("namespaceSelector", {"matchExpressions": [{"key": "a", "operator": "Near"}]}),
        ("namespaceSelector", {"matchLabels": {"tls": "web, shop"}}),
        ("namespaceSelector", {"matchExpressions": [{"key": "a=b", "operator": "DoesNotExist"}]}),
    ],
)
def test_an_invalid_spec_leaves_the_secrets_as_they_are(world, cluster, field, value):
    with world.running() as running:
        world.add()
        issued, _ = world.expect()
        secrets = world.secrets()
        world.edit(**{field: value}, namespaces=[world.a])
        status, message = world.expect("Invalid", [world.a, world.b])
        assert f"spec.{field}" in message
        assert status.not_after == issued.not_after
        running.settle()
    writes = cluster.writes()
    with world.running() as running:
        running.settle()
        assert (world.secrets(), cluster.writes()) == (secrets, writes)

        world.edit(**{field: "example.com" if field == "domainName" else None})
        assert world.expect(namespaces=[world.a])[0].not_after == issued.not_after
        cluster.wait(lambda: world.copy(world.b) is None)


def test_no_copy_is_made_while_a_stranger_holds_the_name_of_the_ca(world, cluster):
    cluster.create(Secret(metadata=ObjectMeta(name="web-ca"), data={"mine": b"by hand"}))
    secrets = world.secrets()
    with world.running() as running:
        world.add()
        status, message = world.expect("NameConflict")
        running.settle()
        assert world.home in message
        assert (status.not_after, status.namespaces, world.secrets()) == (None, None, secrets)

        cluster.delete(Secret, "web-ca")
        world.expect()
    assert world.copy(world.a).data["ca.crt"] == world.ca().data["ca.crt"]


@pytest.mark.parametrize("status", [403, 409, 500])
def test_no_copy_is_made_of_what_could_not_be_stored(world, relay, status):
    def refusing():
        return relay.answer(status, verb="patch", name="web-ca")

    with world.running(relay.kubeconfig):
        with refusing():
            world.add()
            world.expect("SyncFailed")
            assert not world.secrets()
        world.expect()
        secrets = world.secrets()
        with refusing():
            world.edit(domainName="example.org")
            world.expect("SyncFailed")
            assert world.secrets() == secrets
        world.expect()
    assert world.verified(world.a, "example.org")
    stored = cas_sent(relay, "web-ca", stored=True)
    assert len(stored) == 1 and cas_sent(relay, "web-tls", stored=False) == stored


def test_a_ca_whose_answer_was_lost_is_not_made_again(world, relay):
    with world.running(relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="secrets"):
            relay.lose_response(verb="patch", name="web-ca", times=1)
            world.add()
            world.expect()
        running.settle()
    stored = cas_sent(relay, "web-ca", stored=True)
    assert len(stored) == 1 and cas_sent(relay, "web-tls", stored=False) == stored


def test_one_refused_copy_holds_no_other_back(world, relay):
    with world.running(relay.kubeconfig):
        with relay.answer(403, verb="patch", namespace=world.a):
            world.add()
            assert world.a in world.expect("SyncFailed", [world.b])[1]
        world.expect(namespaces=[world.a, world.b])


def test_the_ca_survives_the_loss_of_its_labels_and_of_its_leaf(world, cluster):
    with world.running() as running:
        world.add()
        world.expect()
        before = world.ca()
        cluster.patch(Secret, "web-ca", {"metadata": {"labels": None}})
        cluster.wait(lambda: world.ca() == before)
        cluster.patch(Secret, "web-ca", {"data": {"tls.key": JUNK}})
        running.settle()
    assert world.ca().data["ca.key"] == before.data["ca.key"]
    assert world.ca().data["tls.crt"] != before.data["tls.crt"]
    assert world.verified(world.a) == world.verified(world.b)
    assert world.copy(world.a).data["tls.crt"] == world.ca().data["tls.crt"]


def test_a_damaged_ca_is_replaced_only_once_it_is_deleted(world, cluster):
    with world.running() as running:
        world.add()
        world.expect()
        old = world.ca().data["ca.crt"]
        cluster.patch(Secret, "web-ca", HOLD)
        cluster.delete(Secret, "web-ca")
        world.expect("SyncFailed")
        cluster.patch(Secret, "web-ca", {"data": {"ca.key": JUNK}})
        secrets = world.secrets()
        assert f"{world.home}/web-ca" in world.expect("Invalid")[1]
        running.settle()
        assert world.secrets() == secrets

        cluster.patch(Secret, "web-ca", {"metadata": {"finalizers": None}})
        world.expect()
    assert world.verified(world.a) == world.verified(world.b)
    assert world.copy(world.a).data["ca.crt"] == world.ca().data["ca.crt"] != old


def test_a_start_with_another_namespace_for_the_ca_loses_nothing(world, cluster):
    with world.running():
        world.add()
        world.expect()
    old, secrets = world.home, world.secrets()
    world.home = cluster.new_namespace()
    with world.running() as running:
        assert old in world.expect("Invalid")[1]
        running.settle()
        assert cluster.list(SECRET, namespace=old) + world.secrets() == secrets

        cluster.delete(Secret, "web-ca", namespace=old)
        world.expect()
    assert world.copy(world.a).data["ca.crt"] == world.ca().data["ca.crt"]


def test_a_ca_restored_from_a_backup_is_kept_when_it_is_adopted(world, cluster):
    with world.running():
        world.add()
        world.expect()
    backup = world.ca()
    cluster.delete(Secret, "web-ca")
    restored = cluster.create(backup)
    with world.running():
        assert "kubectl annotate" in world.expect("NameConflict")[1]
        adopt = {"kubekin.dev/adopt": restored.metadata.uid}
        cluster.patch(Secret, "web-ca", {"metadata": {"annotations": adopt}})
        world.expect()
    assert world.ca().data == backup.data


def test_the_demo_shows_three_certificates_and_no_key(capsys):
    assert main(["demo", "cert-issuer"]) == 0
    output = capsys.readouterr().out
    first, restored, *renewed = re.findall(r"fingerprint: (\S+)", output)
    assert first == restored and len({first, *renewed}) == 3
    for line in [
        "names: example.com, *.example.com",
        "blog/web-tls: ca.crt, tls.crt, tls.key",
        "writes since: 0",
        "Ready: False, NameConflict",
        "after: legacy/web-tls\n",
    ]:
        assert line in output
    assert not re.search(r"PRIVATE KEY|[A-Za-z0-9+/]{40}", output)
