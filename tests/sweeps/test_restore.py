"""etcd is restored from a snapshot under a running operator."""

import shutil

import pytest

from engine.support import CONFIG_MAP, SECRET, Thing, config_map, maker, manifest, names, thing
from kubekin._manifests.crds import crd_for
from kubekin.testing import Cluster, ControlPlane, Running

pytestmark = pytest.mark.sweep


def with_etcd_stopped(plane, work):
    """The API server restarts too, as it must after a restore."""
    command = plane._group._programs["etcd"]._process.args
    plane._group.stop_all()
    work(plane._files.data)
    plane._group.start("etcd", command)
    plane.restart_apiserver()


def test_it_follows_etcd_back_to_a_snapshot(tmp_path):
    def restore(data):
        shutil.rmtree(data)
        shutil.copytree(tmp_path / "snapshot", data)

    def children():
        return {each["metadata"]["name"]: each["data"] for each in cluster.list(CONFIG_MAP)}

    def version():
        return int(cluster.request("GET", "/api/v1/namespaces")["metadata"]["resourceVersion"])

    with ControlPlane() as plane:
        cluster = Cluster(plane)
        cluster.install_crds(crd_for(Thing))
        cluster.apply(thing("kept", config_map("kept", age="old")))
        cluster.apply(thing("deleted", config_map("deleted", age="old")))
        with_etcd_stopped(plane, lambda data: shutil.copytree(data, tmp_path / "snapshot"))

        with Running(maker(reports=True), cluster.kubeconfig) as running:
            for number in range(200):
                cluster.apply(manifest(SECRET, "clock", stringData={"n": str(number)}))
            cluster.apply(thing("kept", config_map("kept", age="new")))
            cluster.apply(thing("added", config_map("added", age="new")))
            cluster.delete(Thing, "deleted")
            later = {"kept": {"age": "new"}, "added": {"age": "new"}}
            cluster.wait(lambda: children() == later)
            running.settle()
            reached = version()

            with_etcd_stopped(plane, restore)
            earlier = {"kept": {"age": "old"}, "deleted": {"age": "old"}}
            cluster.wait(lambda: children() == earlier, timeout=90)
            cluster.apply(thing("kept", config_map("renamed", age="newest")))
            cluster.wait(lambda: names(cluster) == ["deleted", "renamed"])
            cluster.wait(lambda: cluster.get(Thing, "kept").status.conditions[0].status == "True")
            assert version() < reached
