"""What `make models` runs: it writes `kubekin.models` anew from the embedded control plane."""

import os
import re
import sys
from functools import partial
from pathlib import Path

import msgspec

from kubekin._codegen.gateway import gateway_module
from kubekin._codegen.modules import built_in_modules
from kubekin._codegen.sources import from_crds, from_documents
from kubekin._controlplane import Cluster, ControlPlane
from kubekin._errors import ApiError, KubekinError
from kubekin._yaml.files import read_documents

FOLDER = Path(__file__).parent.parent / "models"


def built_in_documents(cluster: Cluster) -> list[bytes]:
    """The OpenAPI document of each stable version of each group that no CRD provides."""
    paths = ["api/v1"]
    for service in cluster.request("GET", "/apis/apiregistration.k8s.io/v1/apiservices")["items"]:
        spec, labels = service["spec"], service["metadata"].get("labels", {})
        built_in = labels.get("kube-aggregator.kubernetes.io/automanaged") == "onstart"
        if built_in and spec.get("group") and re.fullmatch(r"v\d+", spec["version"]):
            paths.append(f"apis/{spec['group']}/{spec['version']}")
    # The aggregator has no APIService for itself.
    paths.append("apis/apiregistration.k8s.io/v1")

    def published(path: str) -> bytes | None:
        try:
            return msgspec.json.encode(cluster.request("GET", f"/openapi/v3/{path}"))
        except ApiError as error:
            if error.status in (404, 503):
                return None
            raise

    return [cluster.wait(partial(published, path)) for path in paths]


def main() -> None:
    with ControlPlane() as plane:
        modules = built_in_modules(from_documents(built_in_documents(Cluster(plane))))
    if folder := os.environ.get("KUBEKIN_UPSTREAM_CRDS"):
        modules["gateway_v1"] = gateway_module(from_crds(read_documents([folder])))
    else:
        print("gateway_v1 is left as it is: KUBEKIN_UPSTREAM_CRDS names no folder of its CRDs")
    for name, text in modules.items():
        (FOLDER / f"{name}.py").write_text(text)
    print(f"wrote {len(modules)} modules to {FOLDER}")


if __name__ == "__main__":
    try:
        main()
    except KubekinError as error:
        sys.exit(f"kubekin: {error}")
