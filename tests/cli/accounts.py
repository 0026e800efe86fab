"""An operator that keeps an account for each Thing at an outside service."""

import urllib.request

from engine.support import INGRESS, Thing
from kubekin import Operator, Struct


class Settings(Struct):
    url: str


operator = Operator("accounts", settings=Settings)


def call(method, obj, ctx):
    url = f"{ctx.settings(Settings).url}/{obj.metadata.uid}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, method=method)) as response:
        return response.read().decode()


@operator.effect(Thing, status=[Thing])
def account(obj, ctx):
    ctx.status(obj, {"id": call("PUT", obj, ctx)})


@account.cleanup
def close(obj, ctx):
    call("DELETE", obj, ctx)


@operator.controller(Thing, status=[INGRESS])
def address(obj, ctx):
    for ingress in ctx.list(INGRESS):
        ctx.status(ingress, {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}})
