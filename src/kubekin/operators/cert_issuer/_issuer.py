"""One CertIssuer: its CA, its certificate, and a copy in each target namespace."""

from typing import NamedTuple

from kubekin import Child, Context, KubekinError, Operator
from kubekin.models.core_v1 import Namespace, Secret
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.operators.cert_issuer._certificates import (
    KeyPair,
    meets,
    new_ca,
    new_leaf,
    renewal_time,
)
from kubekin.operators.cert_issuer._models import CertIssuer, CertIssuerStatus, Settings
from kubekin.operators.cert_issuer._terms import InvalidError, terms_of

REASONS = ("Invalid", "NameConflict", "NamespaceMissing", "SyncFailed")  # the gravest first

operator = Operator("cert-issuer", settings=Settings)


class Fault(NamedTuple):
    reason: str
    message: str


@operator.controller(
    CertIssuer, name="issue", reads=[Namespace], owns=[Secret], status=[CertIssuer]
)
def issue(issuer: CertIssuer, ctx: Context) -> None:
    name, home = issuer.metadata.name, ctx.settings(Settings).ca_namespace
    stored = ctx.get(Secret, f"{name}-ca", namespace=home)
    try:
        terms = terms_of(issuer)
        targets = targets_of(issuer, ctx)
        ca = ca_in(stored) if stored else first_ca(name, ctx)
    except InvalidError as error:
        return halt(issuer, ctx, Fault("Invalid", str(error)))
    if not is_open(home, ctx):
        return halt(issuer, ctx, missing(home))

    leaf = KeyPair.load(stored.data or {}, "tls") if stored else None
    if leaf is None or not meets(leaf, ca, terms) or renewal_time(leaf, terms) <= ctx.now:
        leaf = new_leaf(ca, terms, ctx.now)
    ctx.requeue(renewal_time(leaf, terms) - ctx.now)

    everything = ca.dump("ca") | leaf.dump("tls")
    source = ctx.own(
        Secret(metadata=ObjectMeta(name=f"{name}-ca", namespace=home), data=everything)
    )
    if not source.synced:
        # Keys that are not stored would be lost with this run, so no copy may be made of them.
        stuck = source.error or (stored and stored.metadata.deletion_timestamp)
        return halt(issuer, ctx, fault_of(source, home)) if stuck else ctx.keep()

    data = {key: everything[key] for key in ("tls.crt", "tls.key", "ca.crt")}
    served, faults = [], []
    for namespace in targets:
        if not is_open(namespace, ctx):
            faults.append(missing(namespace))
            continue
        meta = ObjectMeta(name=f"{name}-tls", namespace=namespace)
        secret = Secret(metadata=meta, type="kubernetes.io/tls", data=data)
        # Independent, or one stuck copy would keep the key in namespaces that have lost it.
        copy = ctx.own(secret, recreate=True, independent=True)
        if copy.synced:
            served.append(namespace)
        else:
            faults.append(fault_of(copy, namespace))

    expiry = leaf.certificate.not_valid_after_utc
    ctx.status(issuer, CertIssuerStatus(not_after=expiry, namespaces=served))
    return report(issuer, ctx, faults)


def targets_of(issuer: CertIssuer, ctx: Context) -> list[str]:
    selector = issuer.spec.namespace_selector
    try:
        selected = [] if selector is None else ctx.list(Namespace, labels=selector)
    except KubekinError as error:
        raise InvalidError(f"spec.namespaceSelector: {error}") from None
    return sorted({*issuer.spec.namespaces, *(each.metadata.name for each in selected)})


def is_open(name: str, ctx: Context) -> bool:
    namespace = ctx.get(Namespace, name)
    return namespace is not None and namespace.metadata.deletion_timestamp is None


def ca_in(secret: Secret) -> KeyPair:
    """Clients trust this CA, so a damaged one is for a person to restore or give up."""
    if ca := KeyPair.load(secret.data or {}, "ca"):
        return ca
    raise InvalidError(
        f"Secret {secret.metadata.namespace}/{secret.metadata.name} has no usable ca.crt and "
        "ca.key: restore them, or delete the Secret to get a new CA"
    )


def first_ca(name: str, ctx: Context) -> KeyPair:
    """A start with the wrong setting must not cost the CA that is in another namespace."""
    for secret in ctx.list(Secret):
        if secret.metadata.name == f"{name}-ca" and ctx.manages(secret):
            raise InvalidError(
                f"the CA is in the namespace {secret.metadata.namespace}: name that in "
                f"--ca-namespace, or delete the Secret {name}-ca there to get a new CA"
            )
    return new_ca(name, ctx.now)


def missing(namespace: str) -> Fault:
    return Fault("NamespaceMissing", f"{namespace}: the namespace is absent or terminating")


def fault_of(secret: Child[Secret], namespace: str) -> Fault:
    if (error := secret.error) is None:
        return Fault("SyncFailed", f"{namespace}: the Secret is not in place")
    reason = "NameConflict" if error.reason == "NameTaken" else "SyncFailed"
    return Fault(reason, f"{namespace}: {error.message}")


def halt(issuer: CertIssuer, ctx: Context, fault: Fault) -> None:
    """Say why, and leave every Secret as it is."""
    ctx.keep()
    report(issuer, ctx, [fault])


def report(issuer: CertIssuer, ctx: Context, faults: list[Fault]) -> None:
    reason = min((fault.reason for fault in faults), key=REASONS.index, default="Issued")
    message = "; ".join(fault.message for fault in faults) or "every target has the certificate"
    ctx.condition(issuer, "Ready", not faults, reason=reason, message=message)
