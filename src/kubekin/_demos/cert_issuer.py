"""One certificate in several namespaces. Only its public parts are ever shown."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from kubekin._demos.stage import Stage
from kubekin.models.core_v1 import Namespace, Secret
from kubekin.models.meta_v1 import Condition, LabelSelector, ObjectMeta
from kubekin.operators.cert_issuer import CertIssuer, CertIssuerSpec, Settings, operator

_HOME = "certs"
_COPY = "web-tls"
_LABEL = {"tls": "web"}
_ISSUER = CertIssuer(
    metadata=ObjectMeta(name="web"),
    spec=CertIssuerSpec(
        domain_name="example.com",
        namespaces=["shop"],
        namespace_selector=LabelSelector(match_labels=_LABEL),
    ),
)


def play(stage: Stage) -> None:
    stage.install(CertIssuer)
    stage.namespaces(_HOME, "shop", "blog", "legacy")
    stage.start(operator, settings=Settings(ca_namespace=_HOME))

    _issuer_arrives(stage)
    _copy_returns(stage)
    _leaf_is_renewed(stage)
    stage.step("A restart writes nothing")
    stage.see_quiet_restart()
    _stranger_stays(stage)
    _issuer_goes(stage)

    if stage.keep:
        stage.step("The CertIssuer comes back, for you to play with")
        stage.user("deletes the hand-made Secret, and creates the CertIssuer again")
        stage.cluster.delete(Secret, _COPY, namespace="legacy")
        stage.cluster.create(_ISSUER)
        stage.see("three copies", lambda: _shared_leaf(stage, "blog", "legacy", "shop"))
        stage.suggest(
            "get certissuers,secrets -A", "label namespace default tls=web", "edit certissuer web"
        )


def _issuer_arrives(stage: Stage) -> None:
    stage.step("A cluster-scoped CertIssuer puts one certificate in several namespaces")
    stage.user("creates the CertIssuer web: example.com, for shop and whatever has tls=web")
    stage.cluster.create(_ISSUER)
    leaf = stage.see(
        "a certificate in shop that verifies for www.example.com",
        lambda: _shared_leaf(stage, "shop"),
    )
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    stage.show("names", names.get_values_for_type(x509.DNSName))
    _show_leaf(stage, leaf)

    stage.user("labels the namespace blog with tls=web")
    stage.cluster.patch(Namespace, "blog", {"metadata": {"labels": _LABEL}})
    stage.see("the same certificate in blog", lambda: _shared_leaf(stage, "blog") == leaf)
    for secret in stage.cluster.list(Secret, namespace="*"):
        stage.show(_name(secret), sorted(secret.data or ()))


def _copy_returns(stage: Stage) -> None:
    stage.step("A deleted copy returns, and nothing is issued anew")
    stage.user(f"deletes the Secret shop/{_COPY}")
    stage.cluster.delete(Secret, _COPY, namespace="shop")
    leaf = stage.see("the same certificate again", lambda: _shared_leaf(stage, "shop", "blog"))
    _show_leaf(stage, leaf)


def _leaf_is_renewed(stage: Stage) -> None:
    def successor(old: x509.Certificate) -> x509.Certificate | None:
        new = _shared_leaf(stage, "shop", "blog")
        return new if new != old and _public(stage, "shop", "ca.crt") == ca else None

    stage.step("The certificate is renewed on time")
    ca, first = _public(stage, "shop", "ca.crt"), _public(stage, "shop", "tls.crt")
    stage.user("asks for certificates that last 1h, and are renewed 59m57s before their end")
    stage.cluster.patch(CertIssuer, "web", {"spec": {"duration": "1h", "renewBefore": "59m57s"}})
    second = stage.see("a new one from the same CA, in both", lambda: successor(first))
    _show_leaf(stage, second)
    _show_leaf(stage, stage.see("the next, with no further event", lambda: successor(second)))
    stage.user("sets renewBefore to 10m, which ends the hurry")
    stage.cluster.patch(CertIssuer, "web", {"spec": {"renewBefore": "10m"}})


def _stranger_stays(stage: Stage) -> None:
    def conflict() -> Condition | None:
        conditions = cluster.list(CertIssuer)[0].status.conditions or ()
        return next((each for each in conditions if each.reason == "NameConflict"), None)

    cluster = stage.cluster
    stage.step("Somebody else's Secret is left alone")
    stage.user(f"makes a Secret legacy/{_COPY} by hand, and labels that namespace")
    meta = ObjectMeta(name=_COPY, namespace="legacy")
    mine = cluster.create(Secret(metadata=meta, data={"note": b"by hand"}))
    cluster.patch(Namespace, "legacy", {"metadata": {"labels": _LABEL}})
    ready = stage.see("the conflict, on the CertIssuer", conflict)
    stage.show("Ready", f"{ready.status}, {ready.reason}")
    stage.show("served", cluster.list(CertIssuer)[0].status.namespaces)
    stage.see("that Secret unchanged", lambda: cluster.list(Secret, namespace="legacy") == [mine])


def _issuer_goes(stage: Stage) -> None:
    def names() -> list[str]:
        return [_name(secret) for secret in stage.cluster.list(Secret, namespace="*")]

    stage.step("The CertIssuer goes, and so do its Secrets")
    before = names()
    stage.user("deletes the CertIssuer")
    stage.cluster.delete(CertIssuer, "web")
    stage.see("only the hand-made Secret left", lambda: names() == [f"legacy/{_COPY}"])
    stage.show("before", before)
    stage.show("after", names())


def _shared_leaf(stage: Stage, *namespaces: str) -> x509.Certificate | None:
    """The leaf, if all these namespaces have the same one and a TLS client would accept it."""
    leaves = {_public(stage, namespace, "tls.crt") for namespace in namespaces}
    policy = PolicyBuilder().store(Store([_public(stage, namespaces[0], "ca.crt")]))
    leaf = leaves.pop()
    try:
        policy.build_server_verifier(x509.DNSName("www.example.com")).verify(leaf, [])
    except VerificationError:
        return None
    return None if leaves else leaf


def _public(stage: Stage, namespace: str, key: str) -> x509.Certificate:
    secret = stage.cluster.get(Secret, _COPY, namespace=namespace)
    return x509.load_pem_x509_certificate(((secret and secret.data) or {})[key])


def _show_leaf(stage: Stage, leaf: x509.Certificate) -> None:
    stage.show("fingerprint", leaf.fingerprint(hashes.SHA256())[:8].hex(":"))
    stage.show("expires", f"{leaf.not_valid_after_utc:%Y-%m-%d %H:%M:%S} UTC")


def _name(secret: Secret) -> str:
    return f"{secret.metadata.namespace}/{secret.metadata.name}"
