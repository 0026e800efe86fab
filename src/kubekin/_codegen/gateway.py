"""`kubekin.models.gateway_v1`, whose CRDs have lost the names that Gateway API gives its types."""

from kubekin._codegen.modules import one_module, shipped_docstring
from kubekin._codegen.sources import Source
from kubekin._errors import KubekinError

_API_VERSION = "gateway.networking.k8s.io/v1"
_KINDS = {"GatewayClass", "Gateway", "HTTPRoute", "GRPCRoute", "ReferenceGrant"}

# By place, with list names in the singular. The first pattern that matches counts.
_NAMES = {
    "GatewayClass.spec.parametersRef": "ParametersReference",
    "Gateway.spec.address": "GatewaySpecAddress",
    "Gateway.spec.allowedListeners.namespaces": "ListenerNamespaces",
    "Gateway.spec.infrastructure": "GatewayInfrastructure",
    "Gateway.spec.infrastructure.parametersRef": "LocalParametersReference",
    "Gateway.spec.listener": "Listener",
    "Gateway.spec.listener.allowedRoutes.kind": "RouteGroupKind",
    "Gateway.spec.listener.allowedRoutes.namespaces": "RouteNamespaces",
    "Gateway.spec.listener.tls": "ListenerTLSConfig",
    "Gateway.spec.tls": "GatewayTLSConfig",
    "Gateway.spec.tls.backend": "GatewayBackendTLS",
    "Gateway.spec.tls.frontend": "FrontendTLSConfig",
    "Gateway.spec.tls.frontend.default": "TLSConfig",
    "Gateway.spec.tls.frontend.perPort": "TLSPortConfig",
    "Gateway.spec.tls.frontend.perPort.tls": "TLSConfig",
    "Gateway.*.validation": "FrontendTLSValidation",
    "Gateway.*.caCertificateRef": "ObjectReference",
    "Gateway.*[cC]ertificateRef": "SecretObjectReference",
    "Gateway.status.address": "GatewayStatusAddress",
    "Gateway.status.listener": "ListenerStatus",
    "Gateway.status.listener.supportedKind": "RouteGroupKind",
    "GRPCRoute.spec.rule": "GRPCRouteRule",
    "GRPCRoute.spec.rule.backendRef": "GRPCBackendRef",
    "GRPCRoute.spec.rule.match": "GRPCRouteMatch",
    "GRPCRoute.spec.rule.match.header": "GRPCHeaderMatch",
    "GRPCRoute.spec.rule.match.method": "GRPCMethodMatch",
    "GRPCRoute.*.filter": "GRPCRouteFilter",
    "HTTPRoute.spec.rule": "HTTPRouteRule",
    "HTTPRoute.spec.rule.backendRef": "HTTPBackendRef",
    "HTTPRoute.spec.rule.match": "HTTPRouteMatch",
    "HTTPRoute.spec.rule.match.header": "HTTPHeaderMatch",
    "HTTPRoute.spec.rule.match.path": "HTTPPathMatch",
    "HTTPRoute.spec.rule.match.queryParam": "HTTPQueryParamMatch",
    "HTTPRoute.spec.rule.timeouts": "HTTPRouteTimeouts",
    "HTTPRoute.*.filter": "HTTPRouteFilter",
    "*.filter.cors": "HTTPCORSFilter",
    "*.filter.extensionRef": "LocalObjectReference",
    "*.filter.*.path": "HTTPPathModifier",
    "*.filter.requestMirror": "HTTPRequestMirrorFilter",
    "*.filter.requestMirror.backendRef": "BackendObjectReference",
    "*.filter.requestRedirect": "HTTPRequestRedirectFilter",
    "*.filter.urlRewrite": "HTTPURLRewriteFilter",
    "*HeaderModifier": "HTTPHeaderFilter",
    "*HeaderModifier.*": "HTTPHeader",
    "*.parentRef": "ParentReference",
    "*.status.parent": "RouteParentStatus",
}


def gateway_module(crds: Source) -> str:
    """The module's text, from a source that holds Gateway API's standard CRDs among others."""
    kinds = {
        name: served
        for name, served in crds.kinds.items()
        if served.api_version == _API_VERSION and served.kind in _KINDS
    }
    if missing := _KINDS - {served.kind for served in kinds.values()}:
        raise KubekinError(f"no CRD serves {', '.join(sorted(missing))} as {_API_VERSION}")
    source = Source(kinds, {name: crds.definitions[name] for name in kinds})
    return one_module(source, shipped_docstring(_API_VERSION), "gateway_v1", _NAMES)
