"""The work that every replica does for itself: its loaders, their status objects and its Pod."""

import asyncio
import logging
from collections.abc import Sequence
from itertools import count

from kubekin._cache.entry import identify
from kubekin._client.client import Client
from kubekin._effects.lifespan import Gauge
from kubekin._engine.timers import backoff
from kubekin._errors import KubekinError
from kubekin._model.kinds import ApiResource, Json
from kubekin._runtime.loader import Loader
from kubekin._runtime.options import Replica

log = logging.getLogger("kubekin")

_PODS = ApiResource("v1", "Pod", "pods", True, True)
_FAREWELL_SECONDS = 3.0


class Reporting:
    def __init__(self, loaders: Sequence[Loader], client: Client, replica: Replica) -> None:
        self._loaders = loaders
        self._client = client
        self._replica = replica
        self._has_pod = False
        self._tasks: list[asyncio.Task[None]] = []
        self.gauge = Gauge(
            "kubekin_replica_objects",
            "Objects by the outcome of their last load",
            ("kind", "status"),
            self._outcomes,
        )

    async def run(self, *, probed: bool) -> None:
        async with asyncio.TaskGroup() as group:
            for loader in self._loaders:
                if probed:
                    group.create_task(loader.tracker.run())
                else:
                    loader.tracker.expect_nothing()
            for attempt in count(1):
                found = await self._find_pod(quietly=attempt > 1)
                if attempt == 1:  # without the Pod, status is still worth having
                    self._tasks = [group.create_task(each.objects.run()) for each in self._loaders]
                if found:
                    return
                await asyncio.sleep(backoff(attempt, 0.5, 30))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._has_pod or not self._tasks:
            return
        try:
            async with asyncio.timeout(_FAREWELL_SECONDS):
                for loader in self._loaders:
                    await loader.objects.delete_all()
        except (KubekinError, TimeoutError) as error:
            log.warning(
                "cannot delete this replica's status objects: %s", str(error) or "timed out"
            )

    async def _find_pod(self, *, quietly: bool) -> bool:
        """Whether it is now known who owns the status objects."""
        name, namespace, is_pod = self._replica
        owners: list[Json] = []
        if is_pod:
            try:
                raw = await self._client.get(_PODS, namespace, name)
            except KubekinError as error:
                if not quietly:
                    log.warning("cannot read this Pod, so its status has no owner yet: %s", error)
                return False
            if raw is None:
                log.warning("there is no Pod %s/%s, so its status has no owner", namespace, name)
            else:
                owners = [
                    {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": identify(raw).uid}
                ]
        self._has_pod = bool(owners)
        for loader in self._loaders:
            loader.objects.set_owners(owners)
        return True

    def _outcomes(self) -> dict[tuple[str, str], float]:
        counts: dict[tuple[str, str], float] = {}
        for loader in self._loaders:
            assert loader.controller.subject_view is not None
            kind = loader.controller.subject_view.kind.kind
            for status, number in zip(("active", "error"), loader.objects.outcomes(), strict=True):
                counts[kind, status] = counts.get((kind, status), 0) + number
        return counts
