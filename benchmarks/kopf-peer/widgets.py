"""Each Widget gets a ConfigMap and a status."""

import kopf
from common import set_up


@kopf.on.startup()
async def start(settings, memo, **_):
    memo.session = set_up(settings)


@kopf.on.cleanup()
async def stop(memo, **_):
    await memo.session.close()


@kopf.on.create("bench.kubekin.dev", "v1", "widgets")
async def create(name, namespace, spec, patch, memo, **_):
    child = {"metadata": {"name": name}, "data": {"value": spec["value"]}}
    kopf.append_owner_reference(child)
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    async with memo.session.post(path, json=child) as response:
        await response.read()
    patch.status["value"] = spec["value"]


@kopf.on.update("bench.kubekin.dev", "v1", "widgets")
async def update(name, namespace, spec, patch, memo, **_):
    async with memo.session.patch(
        f"/api/v1/namespaces/{namespace}/configmaps/{name}",
        json={"data": {"value": spec["value"]}},
        headers={"Content-Type": "application/merge-patch+json"},
    ) as response:
        await response.read()
    patch.status["value"] = spec["value"]
