"""A wait that every start-up has is not reported."""

from engine.support import CONFIG_MAP, SERVICE, Thing, config_map, run_once, thing
from kubekin import Operator
from kubekin.testing import Running


def test_a_restart_is_quiet_while_another_controllers_first_list_is_on_its_way(cluster, relay):
    operator = Operator("patient")

    @operator.controller(Thing, owns=[CONFIG_MAP])
    def make(obj, ctx):
        ctx.own(config_map("child", problems=str(len(ctx.problems()))))

    @operator.controller(reads=[SERVICE])
    def look(ctx):
        ctx.list(SERVICE)

    cluster.apply(thing("a"))
    assert run_once(operator, cluster)
    writes = cluster.writes()
    hold = relay.hold(verb="list", resource="services")
    with Running(operator, relay.kubeconfig) as running:
        cluster.wait(lambda: running.runs and len(relay.watches) == 2)
        hold.release()
        running.settle()
    assert cluster.writes() == writes
