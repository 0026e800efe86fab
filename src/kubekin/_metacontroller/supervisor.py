"""The operator whose subjects are controller objects: it starts, restarts and stops each."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

import aiohttp
from prometheus_client.core import Metric

from kubekin._cache.entry import Keep
from kubekin._client.client import Client
from kubekin._effects.lifespan import Lifespan
from kubekin._engine.declarations import ControllerSpec, Declared, EffectOptions, Routine
from kubekin._engine.declaring import Evaluation
from kubekin._engine.reports import Notice
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError, TemporaryError
from kubekin._metacontroller.definition import ADDITIONS, NoStatusError, resolve
from kubekin._metacontroller.hooks import Callers, callers_of
from kubekin._metacontroller.hosted import Hosted
from kubekin._metacontroller.models import (
    CompositeController,
    ControllerObject,
    DecoratorController,
)
from kubekin._metacontroller.objects import Seen
from kubekin._metacontroller.settings import Settings
from kubekin._metacontroller.store import Store
from kubekin._metacontroller.webhook import open_session
from kubekin._model.kinds import Json
from kubekin._operator import Operator

log = logging.getLogger("kubekin")

NAME = "metacontroller"

_FIRST_RETRY = 0.25


class _Started(NamedTuple):
    hosted: Hosted
    source: ControllerObject  # as it was when its credentials were read


class Supervisor:
    """Its `operator` can be run like any other, once at a time."""

    _session: aiohttp.ClientSession

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._started: dict[Subject, _Started] = {}
        self._store: Store | None = None
        self.operator = Operator(NAME)
        self.operator.lifespan(self._lifespan)
        self._longest_retry = max(settings.discovery_interval, _FIRST_RETRY)
        for model in (CompositeController, DecoratorController):
            spec = ControllerSpec(
                name=f"{model.__name__.lower()}s",
                function=self._follow,
                subject=Declared(model, labels=settings.targets, keep=Keep.WHOLE),
                effect=EffectOptions(routine=Routine(forget=self._forget)),
                retry=(_FIRST_RETRY, self._longest_retry),
                failure_reason="CreateError",
            )
            self.operator._add(spec)

    def collect(self) -> Iterator[Metric]:
        for started in self._started.values():
            yield from started.hosted.collect()

    async def _lifespan(self, app: Lifespan) -> AsyncIterator[None]:
        async with open_session() as self._session:
            yield
        while self._started:
            self._started.popitem()[1].hosted.stop()
        self._store = None

    async def _follow(self, run: Evaluation, client: Client) -> None:
        subject, view = run.subject, run.controller.subject_view
        assert view is not None and view.resource is not None and not isinstance(subject.key, str)
        obj: ControllerObject = run.own_object()
        document = Seen(view.resource, view.entries[subject.key]).document
        started = self._started.get(subject)
        if started is not None and _defining(started.source) != _defining(obj):
            self._stop(subject)
            started = None
        try:
            if started is None:
                await self._start(subject, obj, document, client)
                return
            started.hosted.document = document
            if started.source.metadata.annotations != obj.metadata.annotations:
                await self._renew_credentials(started.hosted, obj, client)
                if not subject.removed:
                    self._started[subject] = _Started(started.hosted, obj)
        except NoStatusError as error:
            run.controller.say_once(f"{subject} is not started: {error}")
            run.event(None, "SyncError", str(error), warning=True)
            run.output.requeue = self._longest_retry
        except KubekinError as error:
            doing = "start the controller" if started is None else "read its credentials again"
            raise TemporaryError(f"Cannot {doing}: {error}") from None

    async def _start(
        self, subject: Subject, obj: ControllerObject, document: Json, client: Client
    ) -> None:
        engine, peers = subject.controller.engine, subject.controller.subject_view
        assert peers is not None
        store = self._store = self._store or Store(client, engine.cache, self._settings)
        callers = await self._callers(obj, client)
        definition = await resolve(obj, store)
        if not subject.removed:
            hosted = Hosted(engine, store, self._settings, definition, callers, document, peers)
            self._started[subject] = _Started(hosted, obj)
            _announce(subject, "Starting")
            hosted.start()
            _announce(subject, "Started")

    async def _renew_credentials(
        self, hosted: Hosted, obj: ControllerObject, client: Client
    ) -> None:
        for caller, fresh in zip(hosted.callers, await self._callers(obj, client), strict=True):
            if caller is not None and fresh is not None:
                caller.endpoint = fresh.endpoint
        hosted.retry_failures()

    async def _callers(self, obj: ControllerObject, client: Client) -> Callers:
        return await callers_of(obj, client, self._session, log_bodies=self._settings.log_bodies)

    def _forget(self, subject: Subject) -> None:
        # Not now: the cache is in the middle of telling its listeners about this change.
        asyncio.get_running_loop().call_soon(self._stop, subject)

    def _stop(self, subject: Subject) -> None:
        if (started := self._started.pop(subject, None)) is not None:
            _announce(subject, "Stopping")
            started.hosted.stop()
            _announce(subject, "Stopped")


def _defining(obj: ControllerObject) -> object:
    return obj.spec, [obj.metadata.annotations.get(name) for name in ADDITIONS]


def _announce(subject: Subject, reason: str) -> None:
    ref, controller = subject.ref, subject.controller
    assert ref is not None
    message = f"{reason} controller: {ref.name}"
    log.info("%s", message, extra={"controller": controller.name})
    controller.engine.record(Notice(ref, controller.name, reason, message, False), True)
