"""Activates each controller at once, or when the Lease that it runs under is won."""

import asyncio
import uuid
from collections.abc import Callable
from functools import partial

from kubekin._client.settings import ClusterConfig
from kubekin._engine.controller import Controller
from kubekin._engine.engine import Engine
from kubekin._engine.operations import lease_for
from kubekin._runtime.lease import Lease, Timing
from kubekin._runtime.options import Options, Replica


class Leadership:
    def __init__(self, engine: Engine, options: Options) -> None:
        self.leases: list[Lease] = []
        self.groups: dict[str | None, list[Controller]] = {}  # by the name of their Lease
        self._options = options
        for each in engine.controllers:
            name = lease_for(each.spec, engine.operator, options.limits, elect=options.leader_elect)
            self.groups.setdefault(name and (options.lease_name or name), []).append(each)

    def start(
        self,
        config: ClusterConfig,
        replica: Replica,
        activate: Callable[[list[Controller]], None],
        lost: Callable[[BaseException], None],
    ) -> None:
        # A restarted container has its Pod's name, but must not pass for its predecessor.
        identity = f"{replica.id}_{uuid.uuid4()}"
        for name, controllers in self.groups.items():
            if name is None:
                activate(controllers)
                continue
            lease = Lease(
                config,
                name=name,
                namespace=replica.namespace,
                identity=identity,
                timing=Timing.lasting(self._options.lease_duration),
                acquired=partial(activate, controllers),
                lost=lost,
            )
            lease.start()
            self.leases.append(lease)

    @property
    def decided(self) -> bool:
        """Each Lease is known to be another's or out of reach, or its controllers are active."""
        return all(
            self.groups[lease.name][0].active
            or lease.holder not in ("", lease.identity)
            or lease.problem
            for lease in self.leases
        )

    def fence(self) -> None:
        for lease in self.leases:
            lease.fence()

    def problems(self) -> list[str]:
        return [f"cannot use {each}: {each.problem}" for each in self.leases if each.problem]

    def withdraw(self) -> None:
        for lease in self.leases:
            lease.campaigning = False

    async def release(self) -> None:
        # All at once: one that a cancellation skipped would be renewed for ever.
        await asyncio.gather(*(lease.stop() for lease in self.leases))
