"""The objects that the workloads use.

Each is a template. Its copies differ where it holds a mark, and a mark's replacement has the
mark's length, so a copy can be made from the stored bytes without decoding them.
"""

from typing import Any

Json = dict[str, Any]

SERIAL = "7654321"
NODE = "node-98989"
ADDRESS = "10.199.199.199"
SOURCE = "source-8787878"
QUIET, NOISY = "probe passed: a", "probe passed: b"
READERS = 10  # Widgets that name the same source


def serial(number: int) -> str:
    return f"{number:07d}"


def marks(number: int) -> dict[str, str]:
    return {
        NODE: f"node-{number // 100:05d}",
        SOURCE: f"source-{serial(number // READERS)}",
        ADDRESS: f"10.{100 + number // 22500}.{100 + number // 150 % 150}.{100 + number % 150}",
        SERIAL: serial(number),
    }


def _strings(*names: str) -> Json:
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


WIDGET_CRD: Json = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.bench.kubekin.dev"},
    "spec": {
        "group": "bench.kubekin.dev",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "properties": {
                            "spec": _strings("value", "source"),
                            "status": _strings("value"),
                        },
                    }
                },
            }
        ],
    },
}

WIDGET: Json = {
    "apiVersion": "bench.kubekin.dev/v1",
    "kind": "Widget",
    "metadata": {"name": f"widget-{SERIAL}"},
    "spec": {"value": f"value-{SERIAL}", "source": SOURCE},
}

EMPTY_SOURCE: Json = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": f"source-{SERIAL}"},
}

_IMAGE = "registry.example.com/shop/web:1.42.0"
_STARTED = "2025-01-01T00:00:00Z"

POD: Json = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {
        "name": f"web-5d8f9c7b6d-{SERIAL}",
        "labels": {"app": "web", "tier": "front", "pod-template-hash": "5d8f9c7b6d"},
        "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
    },
    "spec": {
        "nodeName": NODE,
        "containers": [
            {
                "name": "web",
                "image": _IMAGE,
                "args": ["--listen=:8080", "--log-format=json"],
                "ports": [{"name": "http", "containerPort": 8080}],
                "env": [{"name": f"OPTION_{each}", "value": f"value-{each}"} for each in "ABC"],
                "resources": {
                    "requests": {"cpu": "100m", "memory": "128Mi"},
                    "limits": {"memory": "256Mi"},
                },
                "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
                "volumeMounts": [{"name": "config", "mountPath": "/etc/web"}],
            }
        ],
        "volumes": [{"name": "config", "configMap": {"name": "web"}}],
    },
    "status": {
        "phase": "Running",
        "podIP": ADDRESS,
        "startTime": _STARTED,
        "message": QUIET,
        "conditions": [
            {"type": each, "status": "True", "lastTransitionTime": _STARTED}
            for each in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
        ],
        "containerStatuses": [
            {
                "name": "web",
                "image": _IMAGE,
                "imageID": _IMAGE,
                "containerID": f"containerd://{SERIAL}{'f' * 57}",
                "ready": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": _STARTED}},
            }
        ],
    },
}
