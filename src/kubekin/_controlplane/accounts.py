"""Service accounts with chosen permissions."""

import dataclasses
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kubekin._controlplane.kubeconfig import Access
from kubekin._controlplane.waiting import wait
from kubekin._model.kinds import Json

if TYPE_CHECKING:
    from kubekin._controlplane.cluster import Cluster

_RBAC = "rbac.authorization.k8s.io"
_DAY = 24 * 3600


class Account:
    """A ServiceAccount bound to a ClusterRole of its own. Only `Cluster.new_account` makes one."""

    kubeconfig: Path
    """Signs in as the account."""

    def __init__(self, cluster: "Cluster", admin: Access, folder: Path) -> None:
        self._cluster = cluster
        self._name = f"account-{secrets.token_hex(4)}"
        self._namespace = cluster.namespace
        metadata = {"name": self._name}
        cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        cluster.create(
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": metadata,
                "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": self._name},
                "subjects": [{"kind": "ServiceAccount", "namespace": self._namespace, **metadata}],
            }
        )
        path = f"/api/v1/namespaces/{self._namespace}/serviceaccounts/{self._name}/token"
        issued = cluster.request("POST", path, {"spec": {"expirationSeconds": 7 * _DAY}})
        access = dataclasses.replace(admin, token=issued["status"]["token"])
        self.kubeconfig = access.write(folder / f"{self._name}.kubeconfig")

    def grant(self, rules: Sequence[Json]) -> None:
        """Replace the ClusterRole's rules, and wait until the server enforces the new ones."""
        # The authorizer's cache has the new rules, removals too, once it has this one.
        probe = f"/kubekin/{secrets.token_hex(8)}"
        self._cluster.apply(
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": "ClusterRole",
                "metadata": {"name": self._name},
                "rules": [*rules, {"nonResourceURLs": [probe], "verbs": ["get"]}],
            }
        )
        review = {
            "spec": {
                "user": f"system:serviceaccount:{self._namespace}:{self._name}",
                "nonResourceAttributes": {"path": probe, "verb": "get"},
            }
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait(
            lambda: self._cluster.request("POST", path, review)["status"]["allowed"],
            what=f"the rules of {self._name} to take effect",
        )
