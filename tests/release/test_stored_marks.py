"""Every release understands the objects that format 1 left on a cluster.

Silence alone could mean that it took them all for strangers, so it must also act on them.
"""

import re
from pathlib import Path
from string import Template

import pytest
import yaml

from engine.support import CONFIG_MAP, config_map
from kubekin import Kind
from kubekin.testing import Cluster, ControlPlane
from release.format_1.operators import AWAY, GADGET, HOME, LIMITS, REPLICA, limited, loading, whole
from runtime.support import LEASE, running_with

ROOT = Path(__file__).parents[2]
FOLDER = Path(__file__).with_name("format_1")
STORED = (FOLDER / "stored.yaml").read_text()
WIDGET = Kind("format.test/v1", "Widget")
REPORT = Kind("format.test/v1", "RulePodStatus")


@pytest.fixture(scope="module")
def plane():
    """Its own, since digests and annotations hold the names of the namespaces."""
    with ControlPlane(audit=True) as plane:
        cluster = Cluster(plane)
        cluster.install_crds(*yaml.safe_load_all((FOLDER / "crds.yaml").read_text()))
        for name in (HOME, AWAY):
            cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        yield plane


@pytest.fixture
def cluster(plane):
    cluster, uids = Cluster(plane, namespace=HOME), {}
    for text in STORED.split("\n---\n"):
        obj = yaml.safe_load(Template(text).safe_substitute(uids))
        uids[obj["metadata"]["name"].split("-")[0]] = cluster.create(obj)["metadata"]["uid"]
        finish(cluster, yaml.safe_load(Template(text).safe_substitute(uids)))
    yield cluster
    for kind, name, namespace in reversed([*map(address, yaml.safe_load_all(STORED))]):
        if kind == WIDGET and cluster.get(kind, name):
            cluster.patch(kind, name, {"metadata": {"finalizers": None}})
        cluster.delete(kind, name, namespace=namespace)


def address(obj):
    metadata = obj["metadata"]
    return Kind(obj["apiVersion"], obj["kind"]), metadata["name"], metadata.get("namespace")


def finish(cluster, obj):
    """Restores what a create does not store: the status, and who wrote each field."""
    kind, name, namespace = address(obj)
    if "status" in obj and kind != REPORT:
        cluster.patch_status(kind, name, obj["status"], namespace=namespace)
    managers = obj["metadata"]["managedFields"]
    stored = cluster.patch(
        kind, name, {"metadata": {"managedFields": managers}}, namespace=namespace
    )
    assert sorted(stored["metadata"]["managedFields"], key=managers.index) == managers
    assert stored.get("status", {}) == obj.get("status", {})


def run(operator, cluster, **options):
    """Returns its writes, Events included."""
    before = len(cluster.writes())
    with running_with(operator, cluster.kubeconfig, **options) as running:
        running.settle()
    return cluster.writes()[before:]


def children(cluster):
    """The names of the stored children that are still there."""
    marked = (
        address(obj)
        for obj in yaml.safe_load_all(STORED)
        if "kubekin.dev/controller" in obj["metadata"].get("labels", {})
    )
    return {name for kind, name, place in marked if cluster.get(kind, name, namespace=place)}


def finalizers(cluster, name):
    return cluster.get(WIDGET, name)["metadata"].get("finalizers", [])


def test_a_start_writes_nothing(cluster):
    assert run(whole(), cluster) == []
    assert run(limited(), cluster, **LIMITS) == []


def test_a_lease_that_an_earlier_release_holds_is_respected(cluster):
    assert run(whole(declaring=False), cluster, leader_elect=True, **REPLICA) == []
    assert run(limited(declaring=False), cluster, leader_elect=True, **REPLICA, **LIMITS) == []


def test_what_is_no_longer_declared_is_taken_back(cluster):
    assert len(children(cluster)) == 11
    run(whole(declaring=False), cluster)
    assert children(cluster) == {"of-a-partition"}
    assert cluster.get(GADGET, "related")["status"]["limited"] == "x"
    assert [each.split(".")[1] for each in finalizers(cluster, "second")] == ["dev/limited"]

    run(limited(declaring=False), cluster, **LIMITS)
    assert children(cluster) == set()
    status = cluster.get(GADGET, "related")["status"]
    assert {name: value for name, value in status.items() if value} == {
        "theirs": "x",
        "parents": [{"controllerName": "example.com/theirs"}],
    }
    for name in ("first", "second", "leaving"):
        assert finalizers(cluster, name) == []
        assert not any(cluster.get(WIDGET, name).get("status", {}).values())


def test_a_subject_that_was_deleted_meanwhile_is_cleaned_up(cluster):
    before, cleaned = children(cluster), []
    cluster.delete(WIDGET, "leaving")
    run(whole(cleaned=cleaned), cluster)
    assert (cleaned, cluster.get(WIDGET, "leaving")) == (["leaving"], None)
    assert before - children(cluster) == {"unreferenced"}


def test_a_person_s_consent_to_adopt_is_understood(cluster):
    name = "of-the-whole-cluster"
    cluster.delete(CONFIG_MAP, name)
    uid = cluster.create(config_map(name))["metadata"]["uid"]
    cluster.patch(CONFIG_MAP, name, {"metadata": {"annotations": {"kubekin.dev/adopt": uid}}})
    run(whole(), cluster)
    assert cluster.get(CONFIG_MAP, name)["metadata"]["labels"]["kubekin.dev/owner"]


def test_a_replica_takes_up_its_status_objects(cluster):
    with running_with(loading(), cluster.kubeconfig, **REPLICA) as running:
        cluster.wait(lambda: cluster.get(LEASE, "loading.status")["spec"]["holderIdentity"])
        running.settle()
        # The failing load records an Event, and none is stored.
        written = {(w.resource, w.name) for w in cluster.writes() if w.resource != "events"}
        assert written == {("leases", "loading.status")}
        assert len(cluster.list(REPORT)) == 2
    assert cluster.list(REPORT) == []


def test_every_mark_in_the_source_is_documented_and_stored():
    def marks_in(text):
        return set(re.findall(r"(?<![\w.])(?:status\.)?kubekin\.dev/[a-z-]+", text))

    package = ROOT / "src/kubekin"
    files = (each for each in package.glob("_*/**/*.py") if "_demos" not in each.parts)
    used = marks_in("\n".join(each.read_text() for each in files))
    assert used - marks_in((ROOT / "docs/marks.md").read_text()) == set()
    written_by_people = {"adopt", "chained-customize", "child-namespaces", "related-status"}
    # A format's file is never edited, so a new mark comes with a new format.
    stored = "\n".join(each.read_text() for each in FOLDER.parent.glob("format_*/stored.yaml"))
    assert used - marks_in(stored) == {f"kubekin.dev/{name}" for name in written_by_people}
