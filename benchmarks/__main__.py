"""Run kubekin, controller-runtime and kopf in turn on the same work, on an embedded control plane.

Results are kept. Measuring a contender again replaces its earlier runs of that workload and size.
"""

import argparse
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import contenders
from benchmarks.chart import chart
from benchmarks.failure import Failure
from benchmarks.results import Results, Series
from benchmarks.stage import Stage, open_stage
from benchmarks.tables import number, report
from benchmarks.targets import GROWTH, View
from benchmarks.workloads import WORKLOADS, Run
from kubekin._errors import KubekinError

Job = tuple[str, int, list[str]]  # a workload, its number of objects and its contenders


def main() -> int:
    arguments = _parser().parse_args()
    results = Results(arguments.results)
    succeeded = arguments.report or _measure(arguments, results)
    view = View(results, arguments.size)
    print(report(view))
    if arguments.chart:
        arguments.chart.write_text(chart(view))
    return 0 if succeeded else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for flag, names, more in (
        ("--workloads", [*WORKLOADS, "growth"], f"; growth is kubekin at {GROWTH} times the size"),
        ("--contenders", contenders.ALL, ""),
    ):
        words = f"some of {', '.join(names)} (default: all){more}"
        parser.add_argument(flag, type=_some_of(names), default=names, metavar="A,B", help=words)
    add = parser.add_argument
    add("--size", type=_up_to(float, 20), default=1.0, help="scales every workload (default: 1)")
    add("--runs", type=_up_to(int, 100), default=3, help="for each contender (default: 3)")
    add("--timeout", type=_up_to(float, 86400), help="seconds a run may wait (default: by size)")
    add("--append", action="store_true", help="add to earlier runs, instead of replacing them")
    add("--results", type=Path, default=contenders.OUT / "results.json", metavar="FILE")
    add("--report", action="store_true", help="measure nothing: print the kept results")
    add("--chart", type=Path, metavar="FILE", help="also write an SVG chart")
    return parser


def _some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
        return [each for each in known if each in text.split(",")]

    return names


def _up_to(convert: Callable[[str], float], most: int) -> Callable[[str], float]:
    def positive(text: str) -> float:
        if not 0 < convert(text) <= most:
            raise argparse.ArgumentTypeError(f"expected more than 0 and at most {most}")
        return convert(text)

    return positive


def _jobs(workloads: list[str], chosen: list[str], size: float) -> list[Job]:
    def job(name: str, size: float, among: list[str]) -> Job:
        workload = WORKLOADS[name]
        return name, workload.count(size), [each for each in workload.contenders if each in among]

    jobs = [job(name, size, chosen) for name in workloads if name != "growth"]
    if "growth" in workloads:
        ours = [each for each in chosen if each.startswith(contenders.OURS)]
        jobs += [job(name, size * GROWTH, ours) for name in WORKLOADS if name != "start"]
    return [each for each in jobs if each[2]]


def _measure(arguments: argparse.Namespace, results: Results) -> bool:
    if sys.platform != "linux":
        raise Failure("the benchmark reads /proc, so it runs only on Linux")
    wanted = _jobs(arguments.workloads, arguments.contenders, arguments.size)
    needed = dict.fromkeys(contender for _, _, among in wanted for contender in among)
    jobs = _jobs(arguments.workloads, list(filter(_is_built, needed)), arguments.size)
    if not jobs:
        raise Failure("none of these contenders can run any of these workloads")
    with open_stage() as stage:
        outcomes = [_run_job(stage, job, arguments, results) for job in jobs]
    return all(outcomes)


def _is_built(contender: str) -> bool:
    try:
        contenders.build(contender)
    except Failure as failure:
        _say(f"skipping {contender}: {failure}")
        return False
    return True


def _run_job(stage: Stage, job: Job, arguments: argparse.Namespace, results: Results) -> bool:
    name, count, among = job
    timeout = arguments.timeout or 60 + 60 * count / WORKLOADS[name].objects
    logs = arguments.results.parent / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    everyone = []
    for contender in among:
        earlier = results.get(name, contender, count) if arguments.append else None
        samples = earlier.samples if earlier else []
        everyone.append(Series(name, contender, count, _machine(stage), samples))
    for turn in range(arguments.runs):
        # Each round has another order, so that nobody always follows the set-up.
        first = turn % len(everyone)
        for series in everyone[first:] + everyone[:first]:
            if series.failure:
                continue
            log, began = logs / f"{name}-{series.contender}.log", time.monotonic()
            try:
                sample = WORKLOADS[name].measure(Run(stage, series.contender, count, timeout, log))
            except (KubekinError, TimeoutError) as failure:
                series.failure = str(failure)
                outcome = f"FAILED: {failure}; see {log}"
            else:
                series.samples.append(sample)
                outcome = " ".join(f"{key}={number(value)}" for key, value in sample.items())
            results.save(series)
            _say(
                f"[{time.monotonic() - began:5.1f} s] {name} {count} {series.contender}: {outcome}"
            )
    return not any(series.failure for series in everyone)


def _machine(stage: Stage) -> str:
    models = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, "
        f"Kubernetes {stage.version}, Python {platform.python_version()}"
    )


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    # As an exception, so that a running contender is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (KubekinError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
