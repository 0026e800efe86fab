"""The output of `kubekin manifests`, and a cluster with it applied."""

import contextlib
import io
import secrets

import yaml

from kubekin import Kind
from kubekin._cli.main import main

RBAC = "rbac.authorization.k8s.io/v1"


def manifests(target, *flags, namespace="ops"):
    output = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(output):
        assert main(["manifests", target, "--image=image:1", "-n", namespace, *flags]) == 0
    return list(yaml.safe_load_all(output.buffer.getvalue()))


def only(objects, kind):
    (found,) = [each for each in objects if each["kind"] == kind]
    return found


def container(objects):
    return only(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]


def rules(objects):
    """The verbs, by namespace (`*` for all) and resource."""
    return {
        (
            role["metadata"].get("namespace", "*"),
            *rule["resources"],
            *rule.get("resourceNames", ()),
        ): " ".join(rule["verbs"])
        for role in objects
        if role["kind"] in ("Role", "ClusterRole")
        for rule in role["rules"]
    }


@contextlib.contextmanager
def applied(cluster, objects):
    cluster.install_crds(*(each for each in objects if each["kind"] == "CustomResourceDefinition"))
    for each in objects:
        if each["kind"] != "CustomResourceDefinition":
            cluster.apply(each)
    # The authorizer's caches of roles and bindings have ours once they have these later ones.
    probe = secrets.token_hex(8)
    for kind in ("ClusterRole", "Role"):
        rule = {"apiGroups": [probe], "resources": [kind.lower()], "verbs": ["get"]}
        head = {"apiVersion": RBAC, "metadata": {"name": probe}}
        cluster.apply({**head, "kind": kind, "rules": [rule]})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": probe}
        subjects = [{"kind": "User", "name": probe}]
        cluster.apply({**head, "kind": f"{kind}Binding", "roleRef": role, "subjects": subjects})
        asked = {"group": probe, "resource": kind.lower(), "verb": "get"}
        review = {"user": probe, "resourceAttributes": {**asked, "namespace": cluster.namespace}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        cluster.wait(lambda: cluster.request("POST", path, {"spec": review})["status"]["allowed"])  # noqa: B023
    try:
        yield
    finally:
        for kind in ("ClusterRole", "ClusterRoleBinding"):
            for name in (probe, *(o["metadata"]["name"] for o in objects if o["kind"] == kind)):
                cluster.delete(Kind(RBAC, kind), name)
