"""Removing a test's namespaces at once.

The namespace controller waits five seconds, then tries every kind, and waits for ever on a
finalizer; meanwhile the next test's operator would see the leftovers. The audit log already says
which few kinds to empty.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from kubekin._controlplane.cluster import Cluster
from kubekin._errors import ApiError


def sweep(cluster: Cluster) -> None:
    """Remove the namespaces that `cluster.new_namespace` made, whatever finalizers say."""
    namespaces = set(cluster._namespaces)
    for namespace in namespaces:
        # From here on the server refuses new objects there.
        with tolerating(404, 409):
            cluster.request("DELETE", f"/api/v1/namespaces/{namespace}")
    for path in _collections(cluster, namespaces):
        with tolerating(404, 405):
            _empty(cluster, path)
    for namespace in namespaces:
        with tolerating(404, 409):
            finalize(cluster, namespace)


def finalize(cluster: Cluster, namespace: str) -> None:
    """Let a namespace go without waiting for the namespace controller."""
    finished = {"metadata": {"name": namespace}, "spec": {"finalizers": []}}
    cluster.request("PUT", f"/api/v1/namespaces/{namespace}/finalize", finished)


def _collections(cluster: Cluster, namespaces: set[str]) -> list[str]:
    paths = set()
    for entry in cluster._audit.entries() if cluster._audit else ():
        to = entry.object_ref
        if entry.as_write().namespace in namespaces and entry.response_status.code < 300:
            api = f"/apis/{to.api_group}" if to.api_group else "/api"
            paths.add(f"{api}/{to.api_version}/namespaces/{to.namespace}/{to.resource}")
    return sorted(paths)


def _empty(cluster: Cluster, path: str) -> None:
    options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
    for item in cluster.request("DELETE", path, options).get("items") or ():
        if item["metadata"].get("finalizers"):
            with tolerating(404):
                name = item["metadata"]["name"]
                cluster.request("PATCH", f"{path}/{name}", {"metadata": {"finalizers": None}})


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise
