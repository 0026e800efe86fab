"""What each host needs.

The subject is the host and not the Ingress, because Istio orders routes only within one
VirtualService.
"""

from ipaddress import ip_address

from kubekin import Context, Operator, Reader, Resource, Watch, derived
from kubekin.models.core_v1 import Secret
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.models.networking_v1 import IngressClass
from kubekin.operators.ingress_istio import _istio as istio
from kubekin.operators.ingress_istio._hosts import hosts, object_name, served_ingresses
from kubekin.operators.ingress_istio._inputs import (
    Address,
    AnyGateway,
    AnySecret,
    AnyVirtualService,
    Ingress,
    LoadBalancer,
    Service,
    Status,
)
from kubekin.operators.ingress_istio._routes import routes_for
from kubekin.operators.ingress_istio._settings import Settings
from kubekin.operators.ingress_istio._tls import TLS_TYPE, certificate_for

operator = Operator("kubekin-ingress", settings=Settings)

_HTTP = istio.Port(number=80, name="http", protocol="HTTP")
_HTTPS = istio.Port(number=443, name="https", protocol="HTTPS")
_ANY: dict[type[Resource], type[Resource]] = {
    istio.Gateway: AnyGateway,
    istio.VirtualService: AnyVirtualService,
    Secret: AnySecret,
}


@operator.controller(
    hosts,
    name="host",
    reads=[
        IngressClass,
        Service,
        Watch(Secret, fields=f"type={TLS_TYPE}"),
        Watch(AnySecret, namespaces=lambda settings: [settings.gateway_namespace]),
        Watch(AnyGateway, namespaces=lambda settings: [settings.gateway_namespace]),
        AnyVirtualService,
    ],
    owns=[istio.Gateway, istio.VirtualService, Secret],
    status=[Ingress],
)
def serve(host: str, ctx: Context) -> None:
    settings = ctx.settings(Settings)
    served = served_ingresses(ctx, host)
    if not served:
        return

    namespace = served[0].metadata.namespace  # The oldest Ingress claims the host for it.
    ingresses = []
    for ingress in served:
        if ingress.metadata.namespace == namespace or settings.cross_namespace_hosts:
            ingresses.append(ingress)
            ctx.status(ingress, _gateway_status(ctx), force=True)
        else:
            message = f"{host} is claimed by an older Ingress in the namespace {namespace}"
            ctx.event("HostClaimed", message, warning=True, on=ingress)

    routes = routes_for(ctx, host, ingresses)
    if not routes:
        return
    certificate = certificate_for(ctx, host, namespace, ingresses)
    children: list[Resource] = [
        *([certificate] if certificate else []),
        _gateway(settings, host, namespace, certificate),
        _virtual_service(settings, host, namespace, routes),
    ]

    for child in children:
        where, name = child.metadata.namespace, child.metadata.name
        if _is_taken(ctx, type(child), where, name):
            message = (
                f"{host} is not served while somebody else's {type(child).__name__} "
                f"is named {where}/{name}"
            )
            for ingress in ingresses:
                ctx.event("NameTaken", message, warning=True, on=ingress)
            return
    for child in children:
        ctx.own(child)


def _gateway(
    settings: Settings, host: str, namespace: str, certificate: Secret | None
) -> istio.Gateway:
    bound = [f"{namespace}/{host}"]  # Only that namespace's VirtualServices can attach.
    servers = [istio.Server(port=_HTTP, hosts=bound)]
    if certificate is not None:
        tls = istio.ServerTLS(mode="SIMPLE", credential_name=certificate.metadata.name)
        servers.append(istio.Server(port=_HTTPS, hosts=bound, tls=tls))
    return istio.Gateway(
        metadata=ObjectMeta(name=object_name(host), namespace=settings.gateway_namespace),
        spec=istio.GatewaySpec(selector=settings.gateway_selector, servers=servers),
    )


def _virtual_service(
    settings: Settings, host: str, namespace: str, routes: list[istio.Route]
) -> istio.VirtualService:
    name = object_name(host)
    gateways = [f"{settings.gateway_namespace}/{name}"]
    return istio.VirtualService(
        metadata=ObjectMeta(name=name, namespace=namespace),
        spec=istio.VirtualServiceSpec(hosts=[host], gateways=gateways, http=routes),
    )


@derived
def _gateway_status(ctx: Reader) -> Status:
    settings = ctx.settings(Settings)
    service = ctx.get(Service, settings.gateway_service, namespace=settings.gateway_namespace)
    if service is None:
        found = set()
    elif service.spec.type == "ExternalName":
        found = {_address_of(service.spec.external_name)}
    else:
        found = {each for each in service.status.load_balancer.ingress if each.ip or each.hostname}
        found |= {Address(ip=ip) for ip in service.spec.external_ips}
    addresses = sorted(found, key=lambda each: (each.hostname or "", each.ip or ""))
    return Status(load_balancer=LoadBalancer(ingress=addresses))


def _address_of(external_name: str) -> Address:
    """A Service's external name may end with a dot or spell an IP. An Ingress's may not."""
    name = external_name.removesuffix(".")
    try:
        return Address(ip=str(ip_address(name)))
    except ValueError:
        return Address(hostname=name)


@derived
def _is_taken(ctx: Reader, kind: type[Resource], namespace: str, name: str) -> bool:
    holder = ctx.get(_ANY[kind], name, namespace=namespace)
    return holder is not None and not ctx.manages(holder)
