"""Operators for the tests that run processes."""

import os
import time
from pathlib import Path

from engine.support import CONFIG_MAP, Thing, maker
from kubekin import Operator, ReplicaStatus, Resource, Struct, resource
from kubekin._runtime import lease

if clock := os.environ.get("LEASE_CLOCK"):
    lease._uptime = lambda: Path(clock).stat().st_size

operator = maker(reports=True)

spinner = Operator("spinner")


@spinner.controller(Thing, owns=[CONFIG_MAP])
def spin(obj, ctx):
    """Keeps the event loop busy while the file that the object names exists."""
    ctx.log.info("spinning")
    while obj.spec.value and Path(obj.spec.value).exists():
        time.monotonic()
    for child in obj.spec.children:
        ctx.own(child)


keyed = Operator("keyed")


@keyed.controller(owns=[CONFIG_MAP])
def roll_up(ctx):
    pass


split = Operator("split")


@split.controller(Thing, owns=[CONFIG_MAP], operation="make")
def make(obj, ctx):
    for child in obj.spec.children:
        ctx.own(child)


@split.effect(Thing, operation="call")
async def call(obj, ctx):
    ctx.log.info("called with %s", obj.spec.value)


@call.cleanup
async def hang_up(obj, ctx):
    pass


class RuleSpec(Struct):
    text: str = ""


class RuleStatus(Struct):
    note: str | None = None
    by_pod: list[ReplicaStatus] | None = None


@resource("loads.test/v1", define=True, scope="Cluster")
class Rule(Resource):
    spec: RuleSpec = RuleSpec()
    status: RuleStatus = RuleStatus()


echoer = Operator("rules")


@echoer.load(Rule, operation="serve")
async def echo(obj, ctx):
    """Each entry in `byPod` then says which subject it was made for."""
    ctx.fail(obj.metadata.name)
