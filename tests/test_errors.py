"""The errors that authors catch."""

import copy
import json
import pickle

import pytest

import kubekin
from engine.support import Thing, config_map, thing
from kubekin._client.refusals import refusal
from kubekin._manifests.crds import crd_for
from kubekin.testing import Running

_STATUS = {
    "kind": "Status",
    "reason": "Invalid",
    "message": "no",
    "details": {"causes": [{"reason": "FieldValueInvalid"}]},
}


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
@pytest.mark.parametrize(
    "error",
    [
        kubekin.ApiError(409, "taken", reason="Conflict", causes=("FieldManagerConflict",)),
        refusal(422, json.dumps(_STATUS).encode()),
    ],
)
def test_a_refusal_can_be_copied_and_pickled(error, clone):
    twin = clone(error)
    assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))


def test_the_client_raises_what_is_exported(cluster, relay):
    operator, raised = kubekin.Operator("errors"), []

    @operator.effect(Thing)
    async def act(obj, ctx):
        for call in (
            ctx.client.get(kubekin.Kind("absent.test/v1", "Absent"), "x"),
            ctx.client.create(config_map("x")),
        ):
            try:
                await call
            except kubekin.KubekinError as error:
                raised.append(type(error))

    cluster.install_crds(crd_for(Thing))
    cluster.apply(thing("a"))
    relay.lose_response(verb="create", resource="configmaps")
    with Running(operator, relay.kubeconfig) as running:
        running.settle()
    assert raised == [kubekin.KindNotServedError, kubekin.UnreachableError]
