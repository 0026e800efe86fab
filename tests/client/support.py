import asyncio
import base64
import json
import subprocess

from kubekin import Kind
from kubekin._model.kinds import ApiResource

CONFIG_MAP = Kind("v1", "ConfigMap")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
CONFIG_MAPS = ApiResource("v1", "ConfigMap", "configmaps", True, False)
SECRETS = ApiResource("v1", "Secret", "secrets", True, False)


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def things_crd(group):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.kind,
        "metadata": {"name": f"things.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": "Thing", "plural": "things"},
            "scope": "Namespaced",
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def things(group):
    return ApiResource(f"{group}/v1", "Thing", "things", True, True)


def b64(data):
    return base64.b64encode(data).decode()


def write_kubeconfig(path, cluster, user=None, **context):
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "x",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user or {}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", **context}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return str(path)


def kubectl(plane, *arguments):
    done = subprocess.run([plane.kubectl, *arguments, "-ojson"], capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def who_am_i(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return json.loads(await client.request("POST", path, body=b"{}"))["status"]["userInfo"]


async def until(check, seconds=30):
    async with asyncio.timeout(seconds):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
