"""Takes back what an operator left on objects that it does not own: finalizers and status.

This is the operator itself with every function emptied and no children declared, so withdrawal
follows the same rules as ever and nothing can be deleted.
"""

import asyncio
from typing import NamedTuple

from kubekin._client.client import Client
from kubekin._client.config import load_config
from kubekin._engine.declarations import ControllerSpec, Declared
from kubekin._errors import KindNotServedError, KubekinError
from kubekin._model.kinds import Kind
from kubekin._operator import Operator
from kubekin._runtime.instance import Instance, Options
from kubekin._runtime.live_leases import live_lease
from kubekin._runtime.logs import printable
from kubekin._runtime.options import Replica


class Outcome(NamedTuple):
    statuses: int
    finalizers: int
    problems: list[str]


async def uninstall(
    operator: Operator, kubeconfig: str | None, context: str | None, namespaces: tuple[str, ...]
) -> Outcome:
    async with Client(load_config(kubeconfig, context)) as client:
        await client.check()
        await _refuse_while_it_runs(client, operator, namespaces)
        kinds = {item.kind for spec in operator._specs.values() for item in _touched(spec)}
        reached = {kind for kind in kinds if await _is_reached(client, kind, namespaces)}

    def widened(items: tuple[Declared, ...]) -> tuple[Declared, ...]:
        """Objects that have left a Watch may bear marks too."""
        kept = (item for item in items if item.kind in reached)
        return tuple(Declared(item.kind, namespaces, entries=item.entries) for item in kept)

    emptied = Operator(operator.name)
    for spec in operator._specs.values():
        emptied._add(
            ControllerSpec(
                name=spec.name,
                function=lambda ctx: None,
                subject=None,
                reads=widened(_touched(spec)),
                status=widened(spec.status),
            )
        )
    return await _run_to_the_end(Instance(emptied, Options.of(kubeconfig, context), None))


async def _refuse_while_it_runs(
    client: Client, operator: Operator, namespaces: tuple[str, ...]
) -> None:
    """Without its finalizer, an object that is being deleted would go before its cleanup ends."""
    home = Replica.of(Options(), client.config.namespace).namespace
    if lease := await live_lease(client, operator, (home, client.config.namespace, *namespaces)):
        raise KubekinError(
            f"{operator.name} is still running, since {printable(lease.holder)} holds the Lease "
            f"{lease.namespace}/{lease.name}: stop it first, or if it was killed, let that expire"
        )


def _touched(spec: ControllerSpec) -> tuple[Declared, ...]:
    return (*spec.status, *([spec.subject] if spec.subject else []))


async def _is_reached(client: Client, kind: Kind, namespaces: tuple[str, ...]) -> bool:
    try:
        return (await client.resolve(kind)).namespaced or not namespaces
    except KindNotServedError:
        return False


async def _run_to_the_end(instance: Instance) -> Outcome:
    engine = instance.engine
    task = asyncio.create_task(instance.run())
    try:
        while not instance.idle and not task.done():
            await asyncio.wait([task], timeout=0.02)
        if task.done():
            task.result()
        problems = [
            problem.message for found in engine.health.watches.values() for problem in found
        ]
        for controller in engine.controllers:
            problems += [t.problem.message for t in controller.statuses.values() if t.problem]
        problems += instance.finalizers.problems.values()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    writes = engine.stats.counts.items()
    statuses = sum(count for key, count in writes if key[0] == "writes" and key[-1] == "ok")
    return Outcome(statuses, len(instance.finalizers.released), problems)
