import pytest

from kubekin._metacontroller.models import MODELS
from kubekin._metacontroller.settings import Settings
from kubekin._metacontroller.supervisor import Supervisor
from metacontroller.support import (
    COMPOSITE,
    CONFIG_MAP,
    DECORATOR,
    THING,
    HookServer,
    Thing,
    config_map,
    make,
    rule,
)
from sweeps.support import SECRET, names, put, sweep
from upstream import crds_for

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]


def new_operator():
    return Supervisor(Settings(qps=-1)).operator


def sync(request):
    """A ConfigMap for each name, with a value from the spec and one from a related Secret."""
    spec, related = request["parent"]["spec"], request["related"].get("Secret.v1", {})
    data = {"value": spec["value"], "related": ",".join(sorted(related))}
    made = sorted(request["children"]["ConfigMap.v1"])
    if request["finalizing"]:
        return {"children": [], "finalized": not made}
    children = [config_map(name, **data) for name in spec["names"]]
    return {"children": children, "status": {"made": made}}


def customize(request):
    return {"relatedResources": [rule(SECRET, names=["input"])]}


def decorate(request):
    if request["finalizing"]:
        attached = request["attachments"]["ConfigMap.v1"]
        return {"attachments": [], "labels": {"decorated": None}, "finalized": not attached}
    attachment = config_map("attached", value=request["object"]["spec"]["value"])
    return {"attachments": [attachment], "labels": {"decorated": "yes"}}


def parent(*children, value="1", **labels):
    spec = {"names": list(children), "value": value}
    return lambda cluster: put(cluster, THING, "a", labels=labels, spec=spec)


def expect(*children):
    def step(cluster):
        found = cluster.list(CONFIG_MAP)
        assert [each["metadata"]["name"] for each in found] == list(children)

    return step


@pytest.fixture
def hook(cluster):
    cluster.install_crds(*crds_for(*MODELS, Thing))
    with HookServer() as server:
        yield lambda answer: server.hook(answer).spec()


@pytest.mark.parametrize("method", ["InPlace", "Recreate"])
def test_a_composite_controller_converges(cluster, hook, method):
    spec = {
        "parentResource": rule(THING),
        "childResources": [rule(CONFIG_MAP, method)],
        "generateSelector": True,
        "hooks": {"sync": hook(sync), "finalize": hook(sync), "customize": hook(customize)},
    }

    def a_controller_and_a_parent(cluster):
        cluster.apply(make(COMPOSITE, "sweep", spec=spec))
        parent("x", "y")(cluster)

    def the_parent_goes(cluster):
        expect("y", "z")(cluster)
        cluster.delete(THING, "a")

    def nothing_is_left(cluster):
        expect()(cluster)
        assert names(cluster, THING) == set()

    steps = [
        a_controller_and_a_parent,
        lambda cluster: put(cluster, SECRET, "input"),
        parent("y", "z", value="2"),
        the_parent_goes,
        nothing_is_left,
    ]
    sweep(new_operator, steps, cluster)


def test_a_decorator_controller_converges(cluster, hook):
    spec = {
        "resources": [rule(THING, labelSelector={"matchLabels": {"wanted": "yes"}})],
        "attachments": [rule(CONFIG_MAP, "InPlace")],
        "hooks": {"sync": hook(decorate), "finalize": hook(decorate)},
    }

    def a_controller_and_a_target(cluster):
        cluster.apply(make(DECORATOR, "sweep", spec=spec))
        parent(wanted="yes")(cluster)

    def the_target_stops_matching(cluster):
        expect("attached")(cluster)
        parent()(cluster)

    steps = [
        a_controller_and_a_target,
        parent(value="2", wanted="yes"),
        the_target_stops_matching,
        expect(),
    ]
    sweep(new_operator, steps, cluster)
