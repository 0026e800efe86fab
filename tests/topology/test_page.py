"""The example of docs/topology.md is run as it stands."""

import logging
import runpy
import subprocess
import sys
from typing import Any

from kubekin import Resource, Struct, resource
from kubekin.models.gateway_v1 import Gateway, GatewayClass, GRPCRoute, HTTPRoute
from kubekin.testing import Running
from kubekin.topology import AncestorStatus
from test_manual import saved
from topology.support import GATEWAY, gateway, manifest, route, target
from upstream import crds_for

PAGE = "docs/topology.md"


class LimitStatus(Struct):
    ancestors: list[AncestorStatus] | None = None


@resource("example.com/v1", define=True)
class LimitPolicy(Resource):
    spec: dict[str, Any]
    status: LimitStatus | None = None


def test_the_example_passes_mypy(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", saved(PAGE, tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_the_example_reports_on_a_policy_and_its_gateway(cluster, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    example, here = runpy.run_path(saved(PAGE, tmp_path)), cluster.namespace
    cluster.install_crds(*crds_for(GatewayClass, Gateway, HTTPRoute, GRPCRoute, LimitPolicy))
    cluster.apply(gateway(namespace=here))
    cluster.apply(route(namespace=here))
    cluster.apply(manifest(example["Limits"], "p", here, targetRef=target(GATEWAY, "gw"), rps=5))
    with Running(example["operator"], cluster.kubeconfig) as running:
        running.settle()

    [entry] = cluster.get(LimitPolicy, "p").status.ancestors
    assert (entry.ancestor_ref.name, entry.controller_name) == ("gw", "example.com/limits")
    assert [each.reason for each in entry.conditions] == ["Accepted", "Programmed"]
    marks = [each.type for each in cluster.get(Gateway, "gw").status.conditions]
    assert "example.com/LimitPolicyAffected" in marks
    assert f"{here}/r#rule-1 gets {{'rps': 5}}" in caplog.text
