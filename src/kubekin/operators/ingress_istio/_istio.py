"""As much of Istio's API as the operator writes."""

from kubekin import Column, Resource, Struct, resource

API_VERSION = "networking.istio.io/v1"


class Port(Struct):
    number: int
    name: str
    protocol: str


class ServerTLS(Struct):
    mode: str | None = None
    credential_name: str | None = None


class Server(Struct):
    port: Port
    hosts: list[str]
    tls: ServerTLS | None = None


class GatewaySpec(Struct):
    selector: dict[str, str] = {}
    servers: list[Server] = []


@resource(API_VERSION, short_names=["gw"])
class Gateway(Resource):
    """The ports on which the gateway's pods accept a host."""

    spec: GatewaySpec = GatewaySpec()


class StringMatch(Struct):
    exact: str | None = None
    prefix: str | None = None
    regex: str | None = None


class Match(Struct):
    uri: StringMatch | None = None
    authority: StringMatch | None = None


class PortNumber(Struct):
    number: int | None = None


class Destination(Struct):
    host: str
    port: PortNumber | None = None


class RouteDestination(Struct):
    destination: Destination


class DirectResponse(Struct):
    status: int


class Route(Struct):
    match: list[Match] | None = None
    route: list[RouteDestination] | None = None
    direct_response: DirectResponse | None = None


class VirtualServiceSpec(Struct):
    hosts: list[str] = []
    gateways: list[str] = []
    http: list[Route] = []


@resource(API_VERSION, short_names=["vs"], columns=[Column("Hosts", ".spec.hosts")])
class VirtualService(Resource):
    """A host's routes. The first that matches a request takes it."""

    spec: VirtualServiceSpec = VirtualServiceSpec()
