"""Short ways to write steps."""

from kubekin import Kind
from kubekin.testing import check_convergence

NAMESPACE = Kind("v1", "Namespace")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")


def put(cluster, kind, name, namespace=None, labels=None, **content):
    metadata = {"name": name, "labels": labels or {}}
    metadata |= {"namespace": namespace} if namespace else {}
    head = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
    return cluster.apply(head | content)


def names(cluster, kind):
    """In every namespace; the round's own is left unsaid."""
    found = (each["metadata"] for each in cluster.list(kind, namespace="*"))
    return {
        f"{m.get('namespace')}/{m['name']}".removeprefix(f"{cluster.namespace}/") for m in found
    }


def sweep(operator, steps, cluster, **options):
    faults = check_convergence(operator, steps, cluster=cluster, **options)
    assert "killed after write 2" in faults
    print(f"{len(faults)} rounds")
