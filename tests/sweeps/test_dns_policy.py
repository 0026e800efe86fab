import pytest

from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy import operator
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord
from operators.dns_policy_support import GATEWAY, GROUP, POLICY, RECORD
from sweeps.support import names, put, sweep
from upstream import crds_for

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]


def gateway(cluster, address, *listeners):
    specs = [
        {"name": each, "hostname": f"{each}.example.com", "port": 80, "protocol": "HTTP"}
        for each in listeners
    ]
    put(cluster, GATEWAY, "gw", spec={"gatewayClassName": "edge", "listeners": specs})
    entries = [
        {"name": each, "attachedRoutes": 1, "conditions": [], "supportedKinds": []}
        for each in listeners
    ]
    head = {"apiVersion": GATEWAY.api_version, "kind": "Gateway", "metadata": {"name": "gw"}}
    status = {"addresses": [{"value": address}], "listeners": entries}
    cluster.apply_status(head | {"status": status}, manager="gateways")


def policy(cluster, name, **section):
    target = {"group": GROUP, "kind": "Gateway", "name": "gw", **section}
    put(cluster, POLICY, name, spec={"targetRef": target})


def a_policy_on_a_gateway(cluster):
    gateway(cluster, "192.0.2.1", "api", "web", "admin")
    policy(cluster, "whole")


def another_takes_one_listener(cluster):
    policy(cluster, "part", sectionName="api")


def a_listener_goes_and_the_address_changes(cluster):
    gateway(cluster, "192.0.2.2", "api", "web")


def the_first_policy_goes(cluster):
    cluster.delete(POLICY, "whole")


def one_record_is_left_until_the_other_is_retargeted(cluster):
    assert names(cluster, RECORD) == {"gw-api"}
    policy(cluster, "part", sectionName="web")


def the_gateway_goes(cluster):
    cluster.delete(GATEWAY, "gw")


def test_it_converges(cluster):
    cluster.install_crds(*crds_for(Gateway, DNSPolicy, DNSRecord))
    steps = [
        a_policy_on_a_gateway,
        another_takes_one_listener,
        a_listener_goes_and_the_address_changes,
        the_first_policy_goes,
        one_record_is_left_until_the_other_is_retargeted,
        the_gateway_goes,
    ]
    sweep(operator, steps, cluster)
