"""Projections of what the operator reads. Other fields cost no memory and wake nothing."""

import msgspec

from kubekin import Resource, Struct, resource
from kubekin.models.networking_v1 import IngressSpec
from kubekin.operators.ingress_istio._istio import API_VERSION


@resource("networking.k8s.io/v1")
class Ingress(Resource):
    spec: IngressSpec = IngressSpec()

    def __str__(self) -> str:
        return f"Ingress {self.metadata.namespace}/{self.metadata.name}"


class ServicePort(Struct):
    port: int
    name: str | None = None


class ServiceSpec(Struct):
    type: str | None = None
    ports: list[ServicePort] = []
    external_name: str = ""
    external_ips: list[str] = msgspec.field(default_factory=list, name="externalIPs")


class Address(Struct):
    """The part of a load balancer's address that a Service and an Ingress both have."""

    ip: str | None = None
    hostname: str | None = None


class LoadBalancer(Struct):
    ingress: list[Address] = []


class Status(Struct):
    load_balancer: LoadBalancer = LoadBalancer()


@resource("v1")
class Service(Resource):
    spec: ServiceSpec = ServiceSpec()
    status: Status = Status()


# Metadata alone, which is enough to tell who holds a name.


@resource(API_VERSION, kind="Gateway")
class AnyGateway(Resource): ...


@resource(API_VERSION, kind="VirtualService")
class AnyVirtualService(Resource): ...


@resource("v1", kind="Secret")
class AnySecret(Resource): ...
