"""The objects that run an operator in a cluster: its account, roles and Deployment."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kubekin._engine import marks
from kubekin._manifests.permissions import Grant, rules_by_namespace
from kubekin._model.kinds import Json

_RBAC = "rbac.authorization.k8s.io"
_USER = 65532


@dataclass(frozen=True, kw_only=True)
class Workload:
    operator: str
    name: str  # of every object here; installations in one namespace differ in it
    namespace: str
    image: str
    args: Sequence[str]  # of the `kubekin` command
    replicas: int = 2
    metrics_port: int = 8080
    probe_port: int = 8080


def objects_for(workload: Workload, grants: Iterable[Grant]) -> list[Json]:
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _metadata(workload)}
    return [account, *_roles(workload, grants), _deployment(workload)]


def _labels(workload: Workload) -> dict[str, str]:
    return {
        "app.kubernetes.io/name": marks.fit(workload.operator, 63),
        "app.kubernetes.io/instance": workload.name,
    }


def _metadata(workload: Workload) -> Json:
    return {"name": workload.name, "namespace": workload.namespace, "labels": _labels(workload)}


def _roles(workload: Workload, grants: Iterable[Grant]) -> Iterator[Json]:
    # So named, a role can replace neither another installation's nor one like `admin` or `view`.
    name = f"kubekin:{workload.namespace}:{workload.name}"
    subject = {"kind": "ServiceAccount", "name": workload.name, "namespace": workload.namespace}
    for namespace, rules in rules_by_namespace(grants).items():
        kind = "Role" if namespace else "ClusterRole"
        place = {"namespace": namespace} if namespace else {}
        yield {
            "apiVersion": f"{_RBAC}/v1",
            "kind": kind,
            "metadata": {"name": name, **place, "labels": _labels(workload)},
            "rules": rules,
        }
        yield {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": {"name": name, **place, "labels": _labels(workload)},
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [dict(subject)],
        }


def _deployment(workload: Workload) -> Json:
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": _labels(workload)},
    }
    pod = {
        "serviceAccountName": workload.name,
        # A Service named like the operator would set variables that read as its settings.
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [spread],
        "containers": [_container(workload)],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": _metadata(workload),
        "spec": {
            "replicas": workload.replicas,
            "selector": {"matchLabels": _labels(workload)},
            "template": {"metadata": {"labels": _labels(workload)}, "spec": pod},
        },
    }


def _container(workload: Workload) -> Json:
    ports = {workload.probe_port: "probes", workload.metrics_port: "metrics"}

    def probe(path: str, period: int) -> Json:
        place = {"path": path, "port": ports[workload.probe_port]}
        return {"httpGet": place, "periodSeconds": period, "timeoutSeconds": 3}

    def downward(name: str, path: str) -> Json:
        return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}

    return {
        "name": "operator",
        "image": workload.image,
        "command": ["kubekin"],
        # The kubelet expands $(NAME) in arguments, and reads $$ as $.
        "args": [word.replace("$", "$$") for word in workload.args],
        "env": [
            downward("POD_NAME", "metadata.name"),
            downward("POD_NAMESPACE", "metadata.namespace"),
        ],
        "ports": [{"name": name, "containerPort": port} for port, name in ports.items()],
        "startupProbe": probe("/healthz", 2) | {"failureThreshold": 60},
        "livenessProbe": probe("/healthz", 10),
        "readinessProbe": probe("/readyz", 5),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
