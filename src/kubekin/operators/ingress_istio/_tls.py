"""A host's certificate.

Istio looks for it in the gateway's namespace. If an Ingress could name a Secret there, it could
use anybody's, so the gateway gets a copy of the one in the Ingress's own namespace.
"""

from kubekin import Context, Reader, derived
from kubekin.models.core_v1 import Secret
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.models.networking_v1 import IngressTLS
from kubekin.operators.ingress_istio._hosts import ANY_HOST, short_hash
from kubekin.operators.ingress_istio._inputs import Ingress
from kubekin.operators.ingress_istio._settings import Settings

TLS_TYPE = "kubernetes.io/tls"

_KEYS = ("tls.crt", "tls.key")


def certificate_for(
    ctx: Context, host: str, namespace: str, ingresses: list[Ingress]
) -> Secret | None:
    """The copy that the host needs. The oldest Ingress in the claiming `namespace` chooses."""
    wishes = [
        (ingress, (ingress.metadata.namespace, entry.secret_name or ""))
        for ingress in ingresses
        if (entry := _covering_entry(ingress, host)) is not None
    ]
    chosen = next((source for _, source in wishes if source[0] == namespace), None)
    copy = None if chosen is None else _copy(ctx, *chosen)
    for ingress, source in wishes:
        if source != chosen:
            message = (
                f"the certificate of {host} is chosen by the oldest Ingress in {namespace} "
                "that asks for one"
            )
            ctx.event("TLSConflict", message, warning=True, on=ingress)
        elif copy is None:
            lack = (
                f"there is no Secret {source[1]} of type {TLS_TYPE} with {' and '.join(_KEYS)}"
                if source[1]
                else "its tls entry has no secretName"
            )
            ctx.event("TLSSecretInvalid", f"{host} has no HTTPS: {lack}", warning=True, on=ingress)
    return copy


def _covering_entry(ingress: Ingress, host: str) -> IngressTLS | None:
    entries = ingress.spec.tls or []
    names = [] if host == ANY_HOST else [host, f"*.{host.partition('.')[2]}"]
    listing = [entry for name in names for entry in entries if name in (entry.hosts or ())]
    hostless = [entry for entry in entries if not entry.hosts]
    return next(iter(listing + hostless), None)


@derived
def _copy(ctx: Reader, namespace: str, name: str) -> Secret | None:
    source = ctx.get(Secret, name, namespace=namespace)
    data = source.data if source is not None and source.type == TLS_TYPE else None
    if not data or not all(data.get(key) for key in _KEYS):
        return None
    metadata = ObjectMeta(
        name=f"kubekin-tls-{short_hash(f'{namespace}/{name}')}",
        namespace=ctx.settings(Settings).gateway_namespace,
    )
    return Secret(metadata=metadata, type=TLS_TYPE, data={key: data[key] for key in _KEYS})
