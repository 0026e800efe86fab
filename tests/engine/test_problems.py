"""`ctx.problems(kind)`: what would make a read wait."""

import pytest

from engine.support import CONFIG_MAP, SERVICE, Thing, ThingStatus, World, event, thing
from kubekin import Operator
from kubekin.testing import Running


def asking(question):
    operator = Operator("asking")

    @operator.controller(Thing, reads=[CONFIG_MAP, SERVICE], status=[Thing])
    def ask(obj, ctx):
        ctx.status(obj, ThingStatus(errors=question(obj, ctx)))

    return operator


def test_only_the_problems_of_that_kind_and_namespace_are_given(cluster, other, relay):
    def question(obj, ctx):
        answers = {
            "anywhere": ctx.problems(SERVICE),
            "there": ctx.problems(SERVICE, namespace=other),
            "here": ctx.problems(SERVICE, namespace=obj.metadata.namespace),
            "another kind": ctx.problems(CONFIG_MAP),
        }
        return {where: problems[0].reason for where, problems in answers.items() if problems}

    cluster.apply(thing("a"))
    denial = relay.answer(403, verb="list", resource="services", namespace=other)
    with Running(asking(question), relay.kubeconfig, namespaces=[cluster.namespace, other]):
        errors = cluster.wait(lambda: cluster.get(Thing, "a").status.errors)
        assert errors == {"anywhere": "Forbidden", "there": "Forbidden"}
        denial.release()
        cluster.wait(lambda: not (cluster.get(Thing, "a").status or ThingStatus()).errors)


@pytest.mark.parametrize(
    ("question", "mend"),
    [
        (lambda obj, ctx: ctx.problems(namespace="a"), "needs a kind"),
        (lambda obj, ctx: ctx.problems(World), "add it to reads"),
    ],
)
def test_a_wrong_question_says_what_to_add(cluster, question, mend):
    cluster.apply(thing("a"))
    with Running(asking(question), cluster.kubeconfig):
        assert mend in event(cluster, "a", "RunFailed")
