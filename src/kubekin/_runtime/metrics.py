"""`/metrics`. Nothing is computed until a scrape, and no label holds an object's name."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from kubekin._engine.engine import Engine
from kubekin._engine.reports import BUCKETS
from kubekin._runtime.listener import Request, Response, ask

if TYPE_CHECKING:
    from kubekin._runtime.instance import Instance

log = logging.getLogger("kubekin")

_Values: TypeAlias = Mapping[Any, float]  # by a tuple of label values

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PATIENCE = 2.0
_RESULTS = {"success": "success", "error": "error", "waiting": "requeue"}


class Metrics:
    """`collectors` are called on the event loop; while that is busy, their last answer stands.

    prometheus-client's default registry is served too, and is read in the listener's thread.
    """

    def __init__(self, instance: "Instance") -> None:
        self._instance = instance
        self._last: list[Metric] = []
        self.collectors: list[Callable[[], Iterable[Metric]]] = [
            lambda: _runs(instance.engine),
            self._queues,
            lambda: _writes(instance.engine),
            lambda: _watches(instance.engine),
        ]

    def serve(self, request: Request) -> Response:
        with contextlib.suppress(TimeoutError):
            self._last = ask(self._instance.probes.loop, self._collect, _PATIENCE)
        families = _Families([*self._last, *self._vitals(), *REGISTRY.collect()])
        return Response(200, generate_latest(families), _CONTENT_TYPE)

    def _collect(self) -> list[Metric]:
        families: list[Metric] = []
        for collector in self.collectors:
            families += collector()
        for each in self._instance.gauges:
            try:
                families.append(gauge(each.name, each.help, each.labels, each.values()))
            except Exception:
                log.exception("the gauge %s failed", each.name)
        return families

    def _vitals(self) -> Iterator[Metric]:
        instance = self._instance
        if leases := {
            (lease.name,): float(lease.held) for lease in list(instance.leadership.leases)
        }:
            yield gauge("leader_election_master_status", "1 on the leader", ["name"], leases)
        stalled = {(): instance.probes.stalled}
        yield gauge("kubekin_loop_blocked_seconds", "How overdue the event loop is", [], stalled)

    def _queues(self) -> Iterator[Metric]:
        engine, runners = self._instance.engine, self._instance.runners
        dirty = Counter(subject.controller for subject in engine.dirty)
        depth, active, most, failing = {}, {}, {}, {}
        for each in engine.controllers:
            name, runner = each.name, runners.get(each.name)
            depth[name, name] = dirty[each] + len(each.held) + len(runner.waiting if runner else ())
            active[name,] = len(runner.tasks) if runner else 0
            most[name,] = each.spec.effect.concurrency if each.spec.effect else 1
            failing[name,] = sum(subject.failures > 0 for subject in each.subjects.values())
        by = ["controller"]
        yield gauge("workqueue_depth", "Subjects that wait to run", ["name", *by], depth)
        yield gauge("controller_runtime_active_workers", "Effects that are running", by, active)
        yield gauge("controller_runtime_max_concurrent_reconciles", "Most runs at once", by, most)
        yield gauge("kubekin_failing_subjects", "Subjects whose last run raised", by, failing)


class _Families(Collector):
    """Two collectors may add to one family, but a family may be exposed only once."""

    def __init__(self, families: Iterable[Metric]) -> None:
        self._families: dict[str, Metric] = {}
        for each in families:
            merged = Metric(each.name, each.documentation, each.type, each.unit)
            self._families.setdefault(each.name, merged).samples += each.samples

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


def gauge(name: str, text: str, labels: Sequence[str], values: _Values) -> Metric:
    return _filled(GaugeMetricFamily(name, text, labels=labels), values)


def counter(name: str, text: str, labels: Sequence[str], values: _Values) -> Metric:
    return _filled(CounterMetricFamily(name, text, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: _Values) -> Metric:
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family


def _counts(engine: Engine, name: str) -> _Values:
    return {key[1:]: count for key, count in engine.stats.counts.items() if key[0] == name}


def _runs(engine: Engine) -> Iterator[Metric]:
    stats = engine.stats
    names = [controller.name for controller in engine.controllers]
    by = ["controller"]
    runs = {
        (name, word): stats.counts["runs", name, result]
        for name in names
        for result, word in _RESULTS.items()
    }
    errors = {(name,): runs[name, "error"] for name in names}
    yield counter("controller_runtime_reconcile_total", "Runs", [*by, "result"], runs)
    yield counter("controller_runtime_reconcile_errors_total", "Runs that raised", by, errors)
    times = HistogramMetricFamily(
        "controller_runtime_reconcile_time_seconds", "How long runs took", labels=by
    )
    bounds = [*map(str, BUCKETS), "+Inf"]
    for name in names:
        counts = accumulate(stats.run_buckets[name, place] for place in range(len(bounds)))
        buckets = list(zip(bounds, counts, strict=True))
        times.add_metric([name], buckets, stats.run_seconds.get(name, 0.0))
    yield times


def _writes(engine: Engine) -> Iterator[Metric]:
    # A series that starts at 0 lets an alert see its first increase.
    zeros = {(each.name, why): 0 for each in engine.controllers for why in ("Conflict", "Fight")}
    yield counter(
        "kubekin_writes_total",
        "Writes of children and status",
        ["controller", "verb", "outcome"],
        _counts(engine, "writes"),
    )
    yield counter(
        "kubekin_problems_total",
        "Conflicts, fights and other problems with one object",
        ["controller", "reason"],
        {**zeros, **_counts(engine, "problems")},
    )
    yield counter("kubekin_events_total", "Events", ["outcome"], _counts(engine, "events"))
    waiting = {(): len(engine.ledger.queue)}
    yield gauge("kubekin_write_queue_depth", "Objects that wait to be written", [], waiting)


def _watches(engine: Engine) -> Iterator[Metric]:
    sizes, synced = {}, {}
    for kind, state in engine.cache.kinds.items():
        key = (kind.group, kind.api_version.rpartition("/")[2], kind.kind)
        sizes[key] = sum(len(source.entries) for source in state.sources)
        synced[key] = float(bool(state.sources) and all(each.synced for each in state.sources))
    by = ["group", "version", "kind"]
    yield gauge("kubekin_cache_objects", "Objects held, once for each watch", by, sizes)
    yield gauge("kubekin_watch_synced", "1 while every watch of the kind works", by, synced)
    yield counter(
        "kubekin_watch_restarts_total",
        "Watches that ended early or could not start",
        ["kind"],
        {(key[2],): 0 for key in sizes} | dict(_counts(engine, "watch_restarts")),
    )
    yield counter(
        "kubekin_watch_errors_total",
        "New problems of watches",
        ["kind", "reason"],
        _counts(engine, "watch_errors"),
    )
