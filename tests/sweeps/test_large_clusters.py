"""Faults that take a large cluster to show."""

import asyncio
import base64
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cli.support import started
from engine.support import SECRET, Thing, manifest, thing
from kubekin import Operator
from kubekin._manifests.crds import crd_for
from kubekin.testing import Cluster, ControlPlane, Relay, Running

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]


@pytest.fixture
def cluster():
    """Its own, since removing this much takes longer than starting again."""
    with ControlPlane(apiserver_args=["--watch-cache-sizes=secrets#0"]) as plane:
        cluster = Cluster(plane)
        cluster.install_crds(crd_for(Thing))
        yield cluster


def peak_mebibytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def test_large_unrelated_secrets_cost_a_page_of_memory(cluster, tmp_path):
    def counted(number):
        cluster.wait(lambda: cluster.get(Thing, "a").status.count == number, timeout=300)

    def unseen(change):
        """It can learn of the change only by a list."""
        with relay.stall(resource="secrets"):
            cluster.wait(lambda: any(each.resource == "secrets" for each in relay.watches))
            with relay.hold(verb="watch", resource="secrets"):
                relay.cut(resource="secrets")
                change()
                relay.answer(410, verb="watch", resource="secrets", times=1)

    def add_secrets():
        data = {"blob": base64.b64encode(random.Random(0).randbytes(500 * 1024)).decode()}
        for number in range(400):
            cluster.create(manifest(SECRET, f"s{number}", data=data))

    cluster.apply(manifest(SECRET, "small"))
    cluster.apply(thing("a"))
    target = Path(__file__).with_name("secret_types.py")
    env = {"PYTHONPATH": str(Path(__file__).parents[1])}
    with (
        Relay(cluster.kubeconfig) as relay,
        started(tmp_path / "log", target, "--kubeconfig", relay.kubeconfig, env=env) as process,
    ):
        counted(1)
        before = peak_mebibytes(process)
        unseen(add_secrets)
        counted(401)
        unseen(lambda: cluster.delete(SECRET, "small"))
        counted(400)
        grown = peak_mebibytes(process) - before
    print(f"{grown:.0f} MiB")
    assert grown < 65  # a quarter of one whole list
    assert all("limit" in each.query for each in relay.requests if each.verb == "list")


def test_edits_go_first_after_a_restart_and_do_not_starve_the_backlog(cluster):
    operator, runs, edits = Operator("slow"), [], set()

    @operator.effect(Thing, concurrency=1)
    async def act(obj, ctx):
        runs.append(obj.metadata.name)
        # From the tenth run on, each waits until an edit is ready to follow it.
        if len(runs) >= 10 and len(set(runs)) < 100:
            turn, name = len(runs), f"t{998 + len(runs) % 2}"
            await asyncio.to_thread(cluster.apply, thing(name, value=turn))
            await asyncio.to_thread(cluster.wait, lambda: turn in edits)

    operator.controller(Thing, name="see")(lambda obj, ctx: edits.add(obj.spec.value))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cluster.create, (thing(f"t{number:03}") for number in range(1000))))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle(timeout=600)
    assert runs[9:11] == ["t009", "t998"]
    assert len(set(runs)) == 1000
