"""Each round of `check_convergence` brings about the fault that it names."""

import pytest

from engine.support import CONFIG_MAP, Thing, config_map, thing
from kubekin import Operator
from kubekin.testing import check_convergence
from kubekin.testing._convergence.life import Life

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]


class Seen:
    """What happened in one round."""

    def __init__(self):
        self.values, self.requests = set(), []  # the latter has a list for each life

    def count(self, verb, resource):
        """In the life that meets the steps. Every later one follows a kill or a restart."""
        return sum((each.verb, each.resource) == (verb, resource) for each in self.requests[0])


def test_every_round_injects_its_fault(cluster, monkeypatch):
    operator, rounds, close = Operator("watched"), [], Life.close

    @operator.controller(Thing, owns=[CONFIG_MAP])
    def make(obj, ctx):
        rounds[-1].values.add(obj.spec.value)
        for name in "xy":
            ctx.own(config_map(name, value=obj.spec.value))

    def noting(life):
        close(life)
        if life.relay.requests:
            rounds[-1].requests.append(life.relay.requests)

    def first(cluster):
        rounds.append(Seen())
        cluster.apply(thing("a", value="first"))

    monkeypatch.setattr(Life, "close", noting)
    steps = [first, lambda cluster: cluster.apply(thing("a", value="second"))]
    faults = check_convergence(operator, steps, cluster=cluster)

    clean, *faulty = rounds
    named = {}
    for fault, seen in zip(faults, faulty, strict=True):
        named.setdefault(fault.partition(" (")[0].removesuffix(" is stale"), []).append(seen)

    assert (clean.values, len(clean.requests)) == ({"first", "second"}, 2)
    assert [len(seen.requests) for seen in named["a restart after every step"]] == [3]
    [lost] = named["every answer to a write is lost once"]
    assert lost.count("get", "configmaps") > clean.count("get", "configmaps")
    for number in (1, 2):
        for seen in named[f"killed after write {number}"]:
            assert sum(each.is_write and each.code == 201 for each in seen.requests[0]) == number
    assert "killed after write 3" not in named
    assert [len(named[f"the watch of {each}"]) for each in ("things", "configmaps")] == [2, 2]

    # The first of each strikes in each step alone, and the second across both.
    assert [seen.values for seen in named["the operator is down"]] == [clean.values, {"second"}]
    alone, across = named["every watch loses its events"]
    assert (alone.values, across.values) == (clean.values, {"second"})
    assert [
        seen.count("list", "things") > clean.count("list", "things") for seen in (alone, across)
    ] == [True] * 2
