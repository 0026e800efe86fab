"""One controller's metrics, under Metacontroller's names."""

import contextlib
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import Metric

from kubekin._engine.subject import Subject
from kubekin._runtime.metrics import gauge

_QUEUE_BUCKETS = [10.0**power for power in range(-8, 4)]


class HookMetrics:
    def __init__(self, hook: str, url: str, controller_type: str, controller_name: str) -> None:
        self.registry = CollectorRegistry()
        self._values = (url, controller_name, controller_type)
        by = ["url", "controller_name", "controller_type"]
        prefix, registry = f"metacontroller_{hook}_", self.registry
        self._requests = Counter(
            f"{prefix}requests_total", "Answers", [*by, "code", "method"], registry=registry
        )
        self._in_flight = Gauge(f"{prefix}in_flight_requests", "Open calls", by, registry=registry)
        self._times = {
            what: Histogram(
                f"{prefix}{what}_duration_histogram_seconds",
                "Seconds since a call began",
                [*by, "method" if what == "request" else "event"],
                registry=registry,
            )
            for what in ("request", "dns", "tls")
        }

    @contextlib.contextmanager
    def calling(self) -> Iterator["Call"]:
        with self._in_flight.labels(*self._values).track_inprogress():
            yield Call(self)

    def observe(self, what: str, label: str, seconds: float) -> None:
        self._times[what].labels(*self._values, label).observe(seconds)

    def count(self, status: int) -> None:
        self._requests.labels(*self._values, str(status), "post").inc()


class Call:
    def __init__(self, metrics: HookMetrics) -> None:
        self._metrics = metrics
        self._began = time.monotonic()

    def reached(self, what: str, label: str) -> None:
        self._metrics.observe(what, label, time.monotonic() - self._began)

    def answered(self, status: int) -> None:
        self._metrics.count(status)
        self.reached("request", "post")


class QueueMetrics:
    def __init__(self, name: str) -> None:
        self._name = name
        self._queued: dict[Subject, float] = {}
        self._working: dict[Subject, float] = {}
        self._registry = registry = CollectorRegistry()
        self._adds, self.retries = (
            Counter(f"workqueue_{what}_total", text, ["name"], registry=registry).labels(name)
            for what, text in (("adds", "Syncs that fell due"), ("retries", "Syncs that failed"))
        )
        self._waits, self._works = (
            Histogram(
                f"workqueue_{what}_duration_seconds",
                text,
                ["name"],
                buckets=_QUEUE_BUCKETS,
                registry=registry,
            ).labels(name)
            for what, text in (("queue", "How long syncs waited"), ("work", "How long syncs took"))
        )

    def queued(self, subject: Subject) -> None:
        if subject not in self._queued:
            self._queued[subject] = time.monotonic()
            self._adds.inc()

    def forget(self, subject: Subject) -> None:
        self._queued.pop(subject, None)

    @contextlib.contextmanager
    def working(self, subject: Subject) -> Iterator[None]:
        began = self._working[subject] = time.monotonic()
        self._waits.observe(began - self._queued.pop(subject, began))
        try:
            yield
        finally:
            self._works.observe(time.monotonic() - self._working.pop(subject))

    def collect(self) -> Iterator[Metric]:
        yield from self._registry.collect()
        now = time.monotonic()
        ages = [now - began for began in self._working.values()]
        for what, text, value in (
            ("depth", "Subjects that wait to run", len(self._queued)),
            ("unfinished_work_seconds", "The ages of running syncs, added up", sum(ages)),
            ("longest_running_processor_seconds", "The oldest's age", max(ages, default=0)),
        ):
            yield gauge(f"workqueue_{what}", text, ["name"], {(self._name,): value})
