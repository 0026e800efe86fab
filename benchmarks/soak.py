"""Churn with two API-server restarts, then check that nothing is wrong and nothing has leaked.

Run it as `python -m benchmarks.soak`. It exits with 1 if the cluster does not converge, or if
memory, tasks, connections or any table inside the operator stay larger than they began.
"""

import argparse
import asyncio
import contextlib
import gc
import logging
import os
import random
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kubekin import Context, EffectContext, Operator, Resource, Struct, Watch, index, resource
from kubekin._errors import ApiError, KubekinError, UnreachableError
from kubekin.models.core_v1 import ConfigMap, Namespace, Secret
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.testing import Cluster, ControlPlane, Running, crds_of

HOME, FAR = "default", "far"
POPULATION = 200
MEMORY_SLACK = 1.02
PATIENCE = 120
# These have a fixed ceiling, or one entry for each kind of thing counted.
BOUNDED = ("Stats.", "Timers._heap", "EventRecorder._spent_until")


class AppSpec(Struct):
    secret: str
    team: str


class AppStatus(Struct):
    members: int | None = None


@resource("soak.kubekin.dev/v1", define=True)
class App(Resource):
    spec: AppSpec
    status: AppStatus = AppStatus()


operator = Operator("soak")


@index(App)
def by_team(app: App) -> list[str]:
    return [app.spec.team]


@operator.controller(App, reads=[Watch(Secret, namespaces=[HOME])], owns=[ConfigMap], status=[App])
def publish(app: App, ctx: Context) -> None:
    members = ctx.list(Secret, labels={"team": app.spec.team})
    ctx.status(app, AppStatus(members=len(members)))
    if secret := ctx.get(Secret, app.spec.secret):
        for namespace in (HOME, FAR):
            meta = ObjectMeta(name=app.metadata.name, namespace=namespace)
            ctx.own(ConfigMap(metadata=meta, data=secret.metadata.labels))


@operator.controller(by_team, owns=[ConfigMap])
def roster(team: str, ctx: Context) -> None:
    data = {app.metadata.name: "" for app in ctx.lookup(by_team, team)}
    ctx.own(ConfigMap(metadata=ObjectMeta(name=team, namespace=FAR), data=data))


@operator.effect(App)
async def register(app: App, ctx: EffectContext) -> None:
    await asyncio.sleep(0)


@register.cleanup
async def unregister(app: App, ctx: EffectContext) -> None:
    await asyncio.sleep(0)


class Churn:
    """Names move on as it goes, so whatever is kept by name and never dropped must grow."""

    def __init__(self, cluster: Cluster, seed: int, rate: float) -> None:
        self.changes = 0
        self._cluster = cluster
        self._chance = random.Random(seed)
        self._pause = 1 / rate

    def run(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (began := time.monotonic()) < end:
            with contextlib.suppress(ApiError, UnreachableError):  # the server may be restarting
                self._change()
                self.changes += 1
            time.sleep(max(0, began + self._pause - time.monotonic()))

    def _change(self) -> None:
        cluster, chance = self._cluster, self._chance
        oldest = self.changes // 10
        app, secret = (f"{stem}-{oldest + chance.randrange(POPULATION)}" for stem in "as")
        team = f"team-{(oldest + chance.randrange(POPULATION)) // 10}"
        if self.changes % 10 == 9:
            cluster.delete(App, f"a-{oldest}")
            cluster.delete(Secret, f"s-{oldest}")
            return
        match chance.randrange(10):
            case 0:
                cluster.delete(App, app)
            case 1:
                cluster.delete(Secret, secret)
            case 2:
                cluster.delete(ConfigMap, app, namespace=chance.choice([HOME, FAR]))
            case 3 | 4 | 5:
                cluster.apply(Secret(metadata=ObjectMeta(name=secret, labels={"team": team})))
            case _:
                spec = AppSpec(secret=secret, team=team)
                cluster.apply(App(metadata=ObjectMeta(name=app), spec=spec))


def is_converged(cluster: Cluster) -> bool:
    """The operator's rules, worked out again from what the server holds."""
    apps = cluster.list(App)
    labels = {each.metadata.name: each.metadata.labels for each in cluster.list(Secret)}
    sizes = Counter(each["team"] for each in labels.values())
    wanted: dict[tuple[str, str], dict[str, str]] = {}
    for app in apps:
        wanted.setdefault((FAR, app.spec.team), {})[app.metadata.name] = ""
        if app.spec.secret in labels:
            for namespace in (HOME, FAR):
                wanted[namespace, app.metadata.name] = labels[app.spec.secret]
    found = {
        (namespace, each.metadata.name): each.data
        for namespace in (HOME, FAR)
        for each in cluster.list(ConfigMap, namespace=namespace)
    }
    return found == wanted and all(
        app.status.members == sizes[app.spec.team]
        and app.metadata.finalizers
        and app.metadata.deletion_timestamp is None
        for app in apps
    )


def empty(cluster: Cluster) -> None:
    for path in ("/apis/soak.kubekin.dev/v1/namespaces/{}/apps", "/api/v1/namespaces/{}/secrets"):
        cluster.request("DELETE", path.format(HOME))
    cluster.wait(lambda: not cluster.list(App) and is_converged(cluster), timeout=PATIENCE)


def tables() -> Counter[str]:
    """The entries in every collection that one of kubekin's objects holds, by class and field."""
    sizes: Counter[str] = Counter()
    for obj in gc.get_objects():
        owner = type(obj)
        if str(owner.__module__).startswith("kubekin._") and not isinstance(obj, Struct | tuple):
            sizes[f"{owner.__name__} objects"] += 1
            for name, value in _fields(obj):
                if isinstance(value, dict | set | list | deque):
                    sizes[f"{owner.__name__}.{name}"] += len(value)
    return Counter({name: size for name, size in sizes.items() if not name.startswith(BOUNDED)})


def _fields(obj: object) -> Iterator[tuple[str, Any]]:
    yield from getattr(obj, "__dict__", {}).items()
    for base in type(obj).__mro__:
        for name in base.__dict__.get("__slots__", ()):
            if not name.startswith("__"):
                yield name, getattr(obj, name, None)


def sockets() -> int:
    count = 0
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += str(descriptor.readlink()).startswith("socket:")
    return count


def measure(running: Running) -> Counter[str]:
    async def on_its_loop() -> Counter[str]:
        gc.collect()
        sizes = tables()
        sizes["table entries"] = sizes.total()
        sizes["tasks"] = len(asyncio.all_tasks())
        return sizes

    sizes = asyncio.run_coroutine_threadsafe(on_its_loop(), running._loop).result()
    sizes["threads"] = threading.active_count()
    sizes["sockets"] = sockets()
    sizes["memory blocks"] = sys.getallocatedblocks()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    sizes["resident MiB"] = pages * os.sysconf("SC_PAGE_SIZE") // 2**20
    return sizes


def growth(before: Counter[str], after: Counter[str]) -> dict[str, tuple[int, int]]:
    # The allocator keeps some of its peak, so resident memory is shown and blocks are judged.
    allowed = {**before, "memory blocks": before["memory blocks"] * MEMORY_SLACK}
    grown = [name for name in after if after[name] > allowed.get(name, 0)]
    return {name: (before[name], after[name]) for name in grown if name != "resident MiB"}


def at_rest(running: Running, is_done: Callable[[Counter[str]], bool]) -> Counter[str]:
    running.settle(timeout=PATIENCE)
    end = time.monotonic() + PATIENCE
    while not is_done(sizes := measure(running)) and time.monotonic() < end:
        time.sleep(2)  # idle connections close after a while
    return sizes


def soak(seconds: float, seed: int, rate: float) -> bool:
    with ControlPlane() as plane:
        cluster = Cluster(plane)
        cluster.install_crds(*crds_of(operator))
        cluster.create(Namespace(metadata=ObjectMeta(name=FAR)))
        churn = Churn(cluster, seed, rate)
        with Running(operator, cluster.kubeconfig) as running:
            # Lazy imports and decoders are made once, and are no leak.
            churn.run(seconds / 20)
            empty(cluster)
            pool = running._instance.client.transport
            before = at_rest(running, lambda _: not _idle_connections(pool))
            for third in range(3):
                if third:
                    restart = threading.Thread(target=plane.restart_apiserver)
                    restart.start()
                churn.run(seconds / 3)
                if third:
                    restart.join()
                print(f"{churn.changes} changes, {running.runs} runs", flush=True)
            peak, began = measure(running), time.monotonic()
            cluster.wait(lambda: is_converged(cluster), timeout=PATIENCE)
            print(f"converged {time.monotonic() - began:.1f} s after the last change\n")
            empty(cluster)
            after = at_rest(running, lambda sizes: not growth(before, sizes))

    print(f"{'':16}{'before':>10}{'in churn':>10}{'after':>10}")
    for name in ("resident MiB", "memory blocks", "tasks", "threads", "sockets", "table entries"):
        print(f"{name:16}{before[name]:10}{peak[name]:10}{after[name]:10}")
    grown = growth(before, after)
    for name, (was, now) in grown.items():
        print(f"LEAK: {name} went from {was} to {now}")
    return not grown


def _idle_connections(transport: Any) -> int:
    return sum(each.reusable for each in transport._pool.idle)


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
    return float(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=_positive, default=10, help="of churn (default: 10)")
    parser.add_argument("--rate", type=_positive, default=50, help="changes a second (default: 50)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("kubekin").setLevel(logging.ERROR)  # each restart brings many warnings
    try:
        return 0 if soak(arguments.minutes * 60, arguments.seed, arguments.rate) else 1
    except KubekinError as error:
        print(f"soak: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
