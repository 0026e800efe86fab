"""CertIssuer's terms and certificates, without a cluster."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from kubekin.models.meta_v1 import ObjectMeta
from kubekin.operators.cert_issuer import CertIssuer, CertIssuerSpec, Settings
from kubekin.operators.cert_issuer._certificates import (
    KeyPair,
    meets,
    new_ca,
    new_leaf,
    renewal_time,
)
from kubekin.operators.cert_issuer._terms import InvalidError, terms_of

NOW = datetime(2030, 1, 1, 0, 0, 0, 900_000, tzinfo=UTC)


def terms(name="web", domain_name="example.com", **spec):
    spec = CertIssuerSpec(domain_name=domain_name, **spec)
    return terms_of(CertIssuer(metadata=ObjectMeta(name=name), spec=spec))


def test_the_defaults_are_ninety_days_and_thirty():
    assert terms() == (["example.com", "*.example.com"], timedelta(days=90), timedelta(days=30))


def test_the_ca_lives_in_the_namespace_of_the_pod(monkeypatch):
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    assert Settings().ca_namespace == "default"
    monkeypatch.setenv("POD_NAMESPACE", "operators")
    assert Settings().ca_namespace == "operators"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1h30m", 5400), ("1.5h", 5400), (".5m", 30), ("1500ms", 1.5), ("1m5µs", 60.000005), ("0", 0)],
)
def test_go_durations(text, seconds):
    assert terms(renew_before=text).renew_before == timedelta(seconds=seconds)


def test_a_plus_sign_and_either_mu_are_go_durations_too():
    assert terms(renew_before="+5\N{GREEK SMALL LETTER MU}s").renew_before.microseconds == 5


@pytest.mark.parametrize(
    "text", ["", "90", "90d", "-1h", "1h ", "1h\n", "h", "P1D", "2562048h", "9" * 400 + "h"]
)
def test_what_is_no_go_duration(text):
    with pytest.raises(InvalidError, match=r"spec\.duration must be a duration"):
        terms(duration=text)


@pytest.mark.parametrize(
    "domain",
    ["", "a..b", "-a.com", "a_b.com", "bücher.example", "a.com\n", "n" * 64, "n." * 125 + "nn"],
)
def test_what_is_no_domain(domain):
    with pytest.raises(InvalidError, match=r"spec\.domainName"):
        terms(domain_name=domain)


def test_the_longest_name_and_duration_work():
    name = "n" * 249
    longest = terms(name, duration="2562047h")
    ca = new_ca(name, NOW)
    assert meets(new_leaf(ca, longest, NOW), ca, longest)
    with pytest.raises(InvalidError, match="too long"):
        terms(name + "n")


@pytest.mark.parametrize(("duration", "renew_before"), [("1h", "59m59.9s"), ("2ms", "1ms")])
def test_a_new_leaf_is_never_due_at_once(duration, renew_before):
    brief = terms(duration=duration, renew_before=renew_before)
    ca = new_ca("web", NOW)
    leaf = new_leaf(ca, brief, NOW)
    assert meets(leaf, ca, brief)
    assert renewal_time(leaf, brief) > NOW


def test_a_leaf_of_another_ca_or_with_another_key_is_not_kept():
    ca, namesake = new_ca("web", NOW), new_ca("web", NOW)
    leaf = new_leaf(ca, terms(), NOW)
    assert meets(KeyPair.load(leaf.dump("tls"), "tls"), ca, terms())
    assert not meets(leaf, namesake, terms())
    assert not meets(ca, ca, terms())
    assert KeyPair.load(leaf.dump("tls") | {"tls.key": ca.dump("ca")["ca.key"]}, "tls") is None


def test_openssl_accepts_the_leaf_in_a_strict_handshake(tmp_path):
    now = datetime.now(UTC)
    ca = new_ca("web", now)
    (tmp_path / "leaf.pem").write_bytes(b"".join(new_leaf(ca, terms(), now).dump("tls").values()))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "leaf.pem")
    trusting = ssl.create_default_context(cadata=ca.dump("ca")["ca.crt"].decode())
    trusting.verify_flags |= ssl.VERIFY_X509_STRICT

    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trusting.wrap_bio(down, up, server_hostname="www.example.com")
    server = serving.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    assert ("DNS", "*.example.com") in client.getpeercert()["subjectAltName"]
