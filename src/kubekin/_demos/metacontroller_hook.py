"""A whole controller as a webhook: each Ingress gets Istio routes and its router's address."""

import json
from http.server import BaseHTTPRequestHandler
from typing import Any

INGRESSES, ISTIO = "Ingress.networking.k8s.io/v1", "networking.istio.io/v1"


def customize(request: Any) -> Any:
    rules = [{"apiVersion": "networking.k8s.io/v1", "resource": "ingresses"}]
    for ingress in request["related"].get(INGRESSES, {}).values():  # what the last answer found
        if backend := ingress["spec"].get("defaultBackend", {}).get("service"):
            place = {"namespace": ingress["metadata"]["namespace"], "names": [backend["name"]]}
            rules.append({"apiVersion": "v1", "resource": "services", **place})
    return {"relatedResources": rules}


def sync(request: Any) -> Any:
    router, related = request["parent"]["spec"], request["related"]
    server = {"hosts": ["*"], "port": {"name": "http", "number": 80, "protocol": "HTTP"}}
    children = [istio("Gateway", router["namespace"], "edge", servers=[server])]
    address = {"loadBalancer": {"ingress": [{"ip": router["address"]}]}}
    statuses = []
    for ingress in related[INGRESSES].values():
        namespace, name = ingress["metadata"]["namespace"], ingress["metadata"]["name"]
        backend = ingress["spec"].get("defaultBackend", {}).get("service", {}).get("name")
        if service := related.get("Service.v1", {}).get(f"{namespace}/{backend}"):
            to = {"host": backend, "port": {"number": service["spec"]["ports"][0]["port"]}}
            spec = {"gateways": [f"{router['namespace']}/edge"], "hosts": [f"{name}.example.com"]}
            routes = [{"route": [{"destination": to}]}]
            children.append(istio("VirtualService", namespace, name, http=routes, **spec))
            statuses.append({**ingress, "status": address})
    return {"children": children, "relatedStatus": statuses, "status": {"routes": len(statuses)}}


def istio(kind: str, namespace: str, name: str, **spec: Any) -> Any:
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": ISTIO, "kind": kind, "metadata": metadata, "spec": spec}


class Hook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = customize(request) if self.path == "/customize" else sync(request)
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())
