"""Checks that an operator ends in the same state whatever goes wrong on the way."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from kubekin._controlplane import Cluster, ControlPlane
from kubekin._errors import KindNotServedError, KubekinError
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import Json
from kubekin._model.struct import Struct
from kubekin._operator import Operator, defined_models
from kubekin.testing._convergence.mortal import Mortal
from kubekin.testing._convergence.round import DivergenceError, Round
from kubekin.testing._convergence.steps import Step
from kubekin.testing._convergence.trials import CLEAN, RESTARTED, Outcome, Trial, trials_for

_MASK_ADVICE = "(if this is meant to be random, as a generated password is, take it out with mask=)"


def check_convergence(
    operator: Operator | Callable[[], Operator],
    steps: Sequence[Callable[[Cluster], object]],
    *,
    cluster: Cluster | None = None,
    settings: Struct | None = None,
    mask: Callable[[Json], object] | None = None,
    seed: int = 0,
    rounds: int | None = None,
) -> list[str]:
    """Play `steps` cleanly, then under each fault, and require the same states and then quiet.

    Each step is a function that changes the cluster it is given. Every round starts from nothing,
    with the same namespace names. A step's reads wait until the operator has caught up.

    `operator` may be a function that makes one, so that a restart also loses what it held in
    memory. `cluster` lends its control plane and CRDs; without it one is started. `mask` edits a
    copy of each object in place, to take out what is meant to be random. `rounds` tries only that
    many of the faults, chosen by `seed`, after the round of restarts.

    Returns the faults tried, in words for people. Raises `AssertionError` with the fault, the seed
    and the difference.
    """
    __tracebackhide__ = True
    make: Callable[[], Operator]
    make = (lambda: operator) if isinstance(operator, Operator) else operator
    if not callable(make) or not isinstance(made := make(), Operator):
        raise KubekinError("operator must be an Operator, or a function that returns one")
    if not isinstance(steps, Sequence) or not steps or not all(map(callable, steps)):
        raise KubekinError("steps must be a list of functions that each take a Cluster")
    if cluster is not None and not isinstance(cluster, Cluster):
        raise KubekinError(f"cluster must be a Cluster, not a {type(cluster).__name__}")
    if rounds is not None and rounds < 1:
        raise KubekinError(f"rounds must be at least 1, not {rounds}")
    with _or_a_new_one(cluster) as admin:
        for model in defined_models(made):
            try:
                admin.list(model)
            except KindNotServedError:
                admin.install_crds(crd_for(model))

        def launch(kubeconfig: Path) -> Mortal:
            return Mortal(make(), kubeconfig, settings)

        new_round = partial(Round, launch, admin, f"test-{secrets.token_hex(4)}", mask)
        clean = _play(new_round(), steps, CLEAN, (), seed)
        trials = trials_for(clean, seed, rounds)
        for trial in trials:
            _play(new_round(), steps, trial, clean, seed)
    return [trial.name for trial in trials]


def _play(
    round: Round, steps: Sequence[Step], trial: Trial, clean: Sequence[Outcome], seed: int
) -> list[Outcome]:
    __tracebackhide__ = True
    with round:
        try:
            return round.play(steps, trial, clean)
        except Exception as error:
            where = f"fault: {round.describe(trial, steps)}\nseed: {seed}"
            if not isinstance(error, DivergenceError):
                error.add_note(where)
                raise
            lines = [error.verdict, where, error.details]
            # This is the first round to be compared with another, so chance shows here.
            if trial is RESTARTED and "clean round" in error.verdict:
                lines.append(_MASK_ADVICE)
            raise AssertionError("\n".join(lines)) from None


@contextlib.contextmanager
def _or_a_new_one(cluster: Cluster | None) -> Iterator[Cluster]:
    if cluster is not None:
        yield cluster
    else:
        with ControlPlane() as plane:
            yield Cluster(plane)
