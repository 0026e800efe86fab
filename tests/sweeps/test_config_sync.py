import pytest

from kubekin import Kind
from kubekin.operators.config_sync import operator
from sweeps.support import NAMESPACE, names, put, sweep

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(900)]

CONFIG = Kind("examples.kubekin.dev/v1", "Config")
REPORT = Kind("examples.kubekin.dev/v1", "ConfigPodStatus")
POD = Kind("v1", "Pod")
MAPS = {"version": "v1", "kind": "ConfigMap"}
UNKNOWN = {"group": "never.sweeps.test", "version": "v1", "kind": "Never"}


def configure(cluster, *kinds):
    put(cluster, CONFIG, "config", "system", spec={"sync": {"syncOnly": list(kinds)}})


def errors(cluster):
    [entry] = cluster.get(CONFIG, "config", namespace="system")["status"]["byPod"]
    return [error["type"] for error in entry.get("errors", ())]


def a_config(cluster):
    configure(cluster, MAPS)


def it_names_an_unknown_kind(cluster):
    configure(cluster, MAPS, UNKNOWN)


def that_is_reported_and_the_report_is_deleted(cluster):
    assert errors(cluster) == ["UnknownKind"]
    cluster.delete(REPORT, "op--0-system-config", namespace="system")


def it_is_made_again(cluster):
    cluster.delete(CONFIG, "config", namespace="system")
    configure(cluster, MAPS)


def it_goes(cluster):
    cluster.delete(CONFIG, "config", namespace="system")


def no_report_is_left(cluster):
    assert names(cluster, REPORT) == set()


def test_it_converges(cluster, monkeypatch):
    # A replica's namespace and Pod are there before it starts.
    put(cluster, NAMESPACE, "system")
    put(cluster, POD, "op-0", "system", spec={"containers": [{"name": "main", "image": "op"}]})
    monkeypatch.setenv("POD_NAME", "op-0")
    monkeypatch.setenv("POD_NAMESPACE", "system")
    steps = [
        a_config,
        it_names_an_unknown_kind,
        that_is_reported_and_the_report_is_deleted,
        it_is_made_again,
        it_goes,
        no_report_is_left,
    ]
    sweep(operator, steps, cluster)
