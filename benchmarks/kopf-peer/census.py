"""Keeps three fields of every Pod, and publishes a count.

An event handler fills a dict, which is much faster than `@kopf.index` at this size. It cannot
tell when the first list has ended, so BENCH_OBJECTS says how many Pods to wait for.
"""

import os

import kopf
from common import set_up

EXPECTED = int(os.environ["BENCH_OBJECTS"])
pods = {}


@kopf.on.startup()
async def start(settings, memo, **_):
    memo.session = set_up(settings)


@kopf.on.cleanup()
async def stop(memo, **_):
    await memo.session.close()


@kopf.on.event("", "v1", "pods")
async def remember(name, namespace, spec, status, memo, **_):
    new = name not in pods
    pods[name] = (spec.get("nodeName"), status.get("podIP"), status.get("phase"))
    if new and len(pods) == EXPECTED:
        running = sum(1 for node, ip, phase in pods.values() if node and ip and phase == "Running")
        census = {"metadata": {"name": "census"}, "data": {"running": str(running)}}
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        async with memo.session.post(path, json=census) as response:
            await response.read()
