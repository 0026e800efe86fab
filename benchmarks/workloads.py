"""The workloads. Each prepares the stage, runs one contender once and checks what it left."""

import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks import contenders, objects, trial
from benchmarks.contenders import GO, KOPF, OURS
from benchmarks.failure import Failure
from benchmarks.objects import READERS, Json, serial
from benchmarks.stage import Collection, Stage
from benchmarks.trial import Trial

Figures = dict[str, float]

EDITS = 200
EDIT_PAUSE = 0.015  # seconds, for the status write that follows each edit
NOISE_RATE = 2000  # changes a second; in one burst the server would drop the watch


@dataclass(frozen=True)
class Run:
    stage: Stage
    contender: str
    count: int
    timeout: float
    log: Path

    def start(
        self, program: str, namespace: str, *, count_runs: bool = False
    ) -> AbstractContextManager[Trial]:
        return trial.start(
            self.stage,
            self.contender,
            program,
            namespace,
            log=self.log,
            objects=self.count,
            count_runs=count_runs,
        )


def converge(run: Run) -> Figures:
    widgets = _fresh_widgets(run)
    with run.start("widgets", widgets.namespace) as first:
        versions = _await_widgets(run, first, widgets)
        figures = first.figures() | {"wall": first.time_of(max(versions))}
    if run.contender == OURS:
        with run.start("widgets", widgets.namespace, count_runs=True) as second:
            second.settle(lambda: second.runs() >= run.count, writes=0, timeout=run.timeout)
            figures["restart_writes"] = second.figures()["writes"]
    return figures


def start(run: Run) -> Figures:
    widgets = _fresh_widgets(run)
    with run.start("widgets", widgets.namespace) as running:
        versions = _await_widgets(run, running, widgets)
        figures = running.figures() | {"wall": running.time_of(min(versions))}
    if run.contender == OURS:
        began = time.monotonic()
        subprocess.run([contenders.KUBEKIN, "--help"], check=True, capture_output=True, timeout=60)
        figures["help"] = time.monotonic() - began
    return figures


def react(run: Run) -> Figures:
    widgets = _fresh_widgets(run)
    delays = []
    with run.start("widgets", widgets.namespace) as running:
        _await_widgets(run, running, widgets)
        with run.stage.watch(Collection("configmaps", widgets.namespace)) as changes:
            for number in range(min(EDITS, run.count)):
                value, path = f"edit-{serial(number)}", f"{widgets.path}/widget-{serial(number)}"
                began = time.monotonic()
                run.stage.request("PATCH", path, {"spec": {"value": value}})
                if not any(value.encode() in line for line in changes):
                    raise Failure("the watch ended before a child followed its edit")
                delays.append((time.monotonic() - began) * 1000)
                time.sleep(EDIT_PAUSE)
        _await_widgets(run, running, widgets)
        percentiles = statistics.quantiles(delays, n=100, method="inclusive")
        return running.figures() | {"p50": percentiles[49], "p99": percentiles[98]}


def sync(run: Run) -> Figures:
    pods = _pods(run)
    with run.start("census", pods.namespace) as running:
        version = _await_census(run, running, pods, run.count)
        return running.figures() | {"wall": running.time_of(version)}


def noise(run: Run) -> Figures:
    pods = _pods(run)
    run.stage.storage.compact()
    last = f"{pods.path}/web-5d8f9c7b6d-{serial(run.count - 1)}"
    # Every Pod changes, whichever text an earlier run left in it.
    quiet = run.stage.request("GET", last)["status"]["message"] == objects.QUIET
    message = objects.NOISY if quiet else objects.QUIET
    with run.start("census", pods.namespace, count_runs=True) as running:
        _await_census(run, running, pods, run.count)
        before = running.runs()
        run.stage.rewrite(pods, run.count, {objects.QUIET: message}, rate=NOISE_RATE)
        # One change that does count comes last, to prove that the others were all seen.
        pod = run.stage.request("PATCH", f"{last}/status", {"status": {"phase": "Unknown"}})
        try:
            if pod["status"]["message"] != message:
                raise Failure("the API server does not show the changes")
            _await_census(run, running, pods, run.count - 1)
            return running.figures() | {"runs": running.runs() - before - 1}
        finally:
            run.stage.request("PATCH", f"{last}/status", {"status": {"phase": "Running"}})


def fan_out(run: Run) -> Figures:
    namespace = f"fan-out-{run.count}"
    widgets, sources = Collection("widgets", namespace), Collection("configmaps", namespace)
    if not run.stage.has(widgets):
        run.stage.load(widgets, objects.WIDGET, run.count)
    run.stage.clear(sources)
    run.stage.load(sources, objects.EMPTY_SOURCE, -(-run.count // READERS))

    def mirrored() -> bool:
        found = run.stage.items(sources).items()
        copies = {name: each.get("data") for name, each in found if name.startswith("widget-")}
        return copies == {f"widget-{serial(each)}": {"value": "new"} for each in range(READERS)}

    with run.start("fan_out", namespace, count_runs=True) as running:
        running.settle(lambda: running.runs() >= run.count, writes=0, timeout=run.timeout)
        before = running.runs()
        run.stage.request("PATCH", f"{sources.path}/source-{serial(0)}", {"data": {"value": "new"}})
        running.settle(mirrored, writes=1 + READERS, timeout=run.timeout)
        return running.figures() | {"runs": running.runs() - before}


def _fresh_widgets(run: Run) -> Collection:
    widgets = Collection("widgets", f"widgets-{run.count}")
    run.stage.load(widgets, objects.WIDGET, run.count)
    run.stage.clear(Collection("configmaps", widgets.namespace))
    return widgets


def _await_widgets(run: Run, running: Trial, widgets: Collection) -> list[int]:
    """Wait until each Widget has its child and status, and give all their resourceVersions."""

    def converged() -> list[int] | None:
        subjects = run.stage.items(widgets)
        children = run.stage.items(Collection("configmaps", widgets.namespace))
        if len(subjects) != run.count or children.keys() != subjects.keys():
            return None
        if not all(_is_served(subject, children[name]) for name, subject in subjects.items()):
            return None
        everything = [*subjects.values(), *children.values()]
        return [int(each["metadata"]["resourceVersion"]) for each in everything]

    return running.settle(converged, writes=2 * run.count, timeout=run.timeout)


def _is_served(widget: Json, child: Json) -> bool:
    wanted = {"value": widget["spec"]["value"]}
    owners = [each["uid"] for each in child["metadata"].get("ownerReferences", ())]
    owned = owners == [widget["metadata"]["uid"]]
    return owned and widget.get("status") == child.get("data") == wanted


def _pods(run: Run) -> Collection:
    pods = Collection("pods", f"pods-{run.count}")
    if not run.stage.has(pods):
        run.stage.load(pods, objects.POD, run.count)
    run.stage.clear(Collection("configmaps", pods.namespace))
    return pods


def _await_census(run: Run, running: Trial, pods: Collection, expected: int) -> int:
    """Wait until the census shows that count, and give its resourceVersion."""

    def counted() -> int | None:
        census = run.stage.items(Collection("configmaps", pods.namespace)).get("census")
        if census is None or census["data"] != {"running": str(expected)}:
            return None
        return int(census["metadata"]["resourceVersion"])

    return running.settle(counted, writes=1, timeout=run.timeout)


class Workload(NamedTuple):
    measure: Callable[[Run], Figures]
    contenders: tuple[str, ...]
    objects: int
    """How many at size 1."""
    noun: str

    def count(self, size: float) -> int:
        return 1 if self.objects == 1 else max(READERS, round(self.objects * size))


WORKLOADS = {
    "start": Workload(start, (OURS, GO, KOPF), 1, "subject"),
    "converge": Workload(converge, (OURS, GO, KOPF), 2000, "subjects"),
    "react": Workload(react, (OURS, GO, KOPF), 200, "subjects"),
    "sync": Workload(sync, contenders.ALL, 10_000, "Pods"),
    "noise": Workload(noise, (OURS,), 10_000, "Pods"),
    "fan-out": Workload(fan_out, (OURS,), 10_000, "subjects"),
}
