"""What an author is told about a child that cannot be written."""

import pytest

from engine.support import (
    CONFIG_MAP,
    DEPLOYMENT,
    Thing,
    config_map,
    deployment,
    event,
    maker,
    run_once,
    thing,
)
from kubekin import KubekinError, Operator
from kubekin.models.core_v1 import Secret
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.testing import Running, simulate


def test_a_missing_namespace_and_a_malformed_value_have_reasons_of_their_own(cluster):
    greedy = deployment("greedy", resources={"limits": {"memory": "1 gig"}})
    cluster.apply(thing("a", config_map("lost", "nowhere"), greedy))
    run_once(maker(CONFIG_MAP, DEPLOYMENT, reports=True), cluster)
    errors = cluster.get(Thing, "a").status.errors
    assert errors == {"lost": "NamespaceNotFound", "greedy": "Invalid"}


def test_a_refused_update_names_the_fields_that_it_changes(cluster):
    before, after = deployment("x"), deployment("x", image="newer")
    after["spec"]["selector"] = {"matchLabels": {}}
    after["spec"]["selector"]["matchExpressions"] = [{"key": "app", "operator": "Exists"}]
    with Running(maker(DEPLOYMENT), cluster.kubeconfig) as running:
        cluster.apply(thing("a", before))
        running.settle()
        cluster.apply(thing("a", after))
        message = event(cluster, "a", "Invalid")
    changed = "spec.selector.matchExpressions, spec.template.spec.containers[0].image"
    assert f"/x (it differs in {changed}): " in message


def test_text_is_not_taken_for_a_secrets_bytes():
    operator = Operator("texts")

    @operator.controller(Thing, owns=[Secret])
    def make(obj, ctx):
        ctx.own(Secret(metadata=ObjectMeta(name="x"), data={"key": "password"}))  # valid base64

    with pytest.raises(KubekinError, match=r"data\['key'\] of a Secret must be bytes") as caught:
        simulate(operator, [thing("a")])
    assert "password" not in str(caught.value)
