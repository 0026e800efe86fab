"""Installing CRDs, and knowing when each part of the server has caught up with them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from kubekin._controlplane.waiting import wait
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import Json, Kind

if TYPE_CHECKING:
    from kubekin._controlplane.cluster import Cluster

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_ADDED_BY_SERVER = ("apiVersion", "kind", "metadata")


def install(cluster: "Cluster", crds: Sequence[Json]) -> bool:
    """True if any of them is new."""
    new = False
    for crd in crds:
        name = crd["metadata"]["name"]
        wait(partial(_is_not_terminating, cluster, name), what=f"the old CRD {name} to go")
        new |= cluster.get(CRD, name) is None
        cluster.apply(crd)
    for crd in crds:
        name = crd["metadata"]["name"]
        wait(partial(_is_served, cluster, name), timeout=60, what=f"the CRD {name} to be served")
    return new


def _is_not_terminating(cluster: "Cluster", name: str) -> bool:
    crd = cluster.get(CRD, name)
    return crd is None or "deletionTimestamp" not in crd["metadata"]


def _is_served(cluster: "Cluster", name: str) -> bool:
    crd = cluster.get(CRD, name)
    if crd is None:
        return False
    conditions = {each["type"]: each for each in crd["status"]["conditions"] or ()}
    if conditions["NamesAccepted"]["status"] == "False":
        raise KubekinError(f"the CRD {name} is refused: {conditions['NamesAccepted']['message']}")
    if conditions["Established"]["status"] != "True":
        return False
    try:
        return all(
            _is_discovered(cluster, crd["spec"], version)
            and _is_described(cluster, crd["spec"], version)
            for version in crd["spec"]["versions"]
            if version["served"]
        )
    except ApiError as error:
        if error.status in (404, 503):
            return False
        raise


def _is_discovered(cluster: "Cluster", spec: Json, version: Json) -> bool:
    group, plural = spec["group"], spec["names"]["plural"]
    names = {
        each["name"]
        for each in cluster.request("GET", f"/apis/{group}/{version['name']}")["resources"]
    }
    has_status = "status" in version.get("subresources", {})
    if plural not in names or (f"{plural}/status" in names) != has_status:
        return False
    return any(
        (each["metadata"]["name"], served["version"], resource["resource"])
        == (group, version["name"], plural)
        for each in cluster.request("GET", "/apis", headers={"Accept": _AGGREGATED})["items"]
        for served in each["versions"]
        for resource in served.get("resources", ())
    )


def _is_described(cluster: "Cluster", spec: Json, version: Json) -> bool:
    path = f"apis/{spec['group']}/{version['name']}"
    if path not in cluster.request("GET", "/openapi/v3")["paths"]:
        return False
    kind = {"group": spec["group"], "version": version["name"], "kind": spec["names"]["kind"]}
    # Comparing fields tells a changed CRD's new schema from its old one.
    declared = set(_fields(version["schema"]["openAPIV3Schema"]))
    return any(
        kind in schema.get("x-kubernetes-group-version-kind", ())
        and set(_fields(schema)) == declared
        for schema in cluster.request("GET", f"/openapi/v3/{path}")["components"][
            "schemas"
        ].values()
    )


def _fields(schema: Json, path: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        if name not in _ADDED_BY_SERVER:
            yield f"{path}.{name}"
            yield from _fields(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _fields(schema[key], f"{path}[]")
