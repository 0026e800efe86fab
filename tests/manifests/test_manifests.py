"""`kubekin manifests`."""

import pytest

from kubekin import ApiError, Kind, KubekinError, Operator, Resource, resource
from kubekin._cli.main import main
from kubekin._manifests.crds import crd_for
from kubekin.models.core_v1 import Pod
from manifests.support import container, manifests, only, rules

SAMPLE = "manifests.targets"
READ = "get list watch"
EVENTS = "get create patch"


def test_the_rules_are_what_the_declarations_need():
    assert rules(manifests(SAMPLE)) == {
        ("*", "configmaps"): f"{READ} create patch delete",
        ("*", "events"): EVENTS,
        ("*", "nodes"): READ,
        ("*", "pods/eviction"): "create",
        ("*", "things"): READ,
        ("*", "things/finalizers"): "update",
        ("*", "things/status"): "patch",
        ("*", "worlds"): f"{READ} patch",
        ("ops", "secrets"): READ,
        ("ops", "leases"): "create",
        ("ops", "leases", "sample.evict"): "get update",
        ("ops", "leases", "sample.make"): "get update",
    }


def test_limits_give_roles_and_names_of_their_own():
    objects = manifests(SAMPLE, "--watch-namespace=shop", "--operation=make", "--vault=keys")
    found = rules(objects)
    assert [key for key in found if key[0] == "*"] == [("*", "nodes")]
    assert found["shop", "configmaps"] == f"{READ} create patch delete"
    assert found["keys", "secrets"] == READ
    assert found["default", "events"] == found["shop", "events"] == EVENTS
    assert not any(key[1] in ("worlds", "pods/eviction") for key in found)
    assert container(objects)["args"] == [
        *("run", SAMPLE, "--listen=:8080", "--leader-elect"),
        *("--namespace=shop", "--operation=make", "--vault=keys"),
    ]

    def owned(objects):
        return {o["metadata"]["name"] for o in objects if o["kind"] != "CustomResourceDefinition"}

    assert owned(objects).isdisjoint(owned(manifests(SAMPLE, "--operation=make", "-l", "a=b")))


def test_a_cluster_scoped_read_is_not_put_in_a_role():
    reads = ("--read=namespaces", "--read=storageclasses.storage.k8s.io", "--read=services")
    found = rules(manifests(SAMPLE, "--watch-namespace=shop", *reads))
    assert found["*", "namespaces"] == found["*", "storageclasses"] == READ
    assert [key[0] for key in found if key[1] == "services"] == ["shop"]


def test_settings_stay_text_and_the_environment_stays_out(monkeypatch, capsys):
    monkeypatch.setenv("SAMPLE_TOKEN", "hunter2")
    objects = manifests(SAMPLE, "--greeting", "$(POD_NAME): 'é'\n---")
    assert container(objects)["args"][-1] == "--greeting=$$(POD_NAME): 'é'\n---"
    notes = capsys.readouterr().err
    assert "SAMPLE_TOKEN is not copied" in notes
    assert "hunter2" not in f"{objects}{notes}"


def test_a_guessed_plural_is_said_and_discovery_corrects_it(cluster, capsys):
    found = rules(manifests(f"{SAMPLE}:untyped", "--watch-namespace=shop"))
    assert {("shop", "mouses"), ("shop", "endpoints"), ("*", "clusterroles")} < found.keys()
    (note,) = capsys.readouterr().err.splitlines()
    assert "guessed that Mouse (manifests.test/v1) is namespaced, with the plural 'mouses'" in note

    @resource("manifests.test/v1", plural="mice", scope="Cluster")
    class Mouse(Resource):
        pass

    cluster.install_crds(crd_for(Mouse))
    flags = ("--watch-namespace=shop", f"--kubeconfig={cluster.kubeconfig}")
    assert rules(manifests(f"{SAMPLE}:untyped", *flags))["*", "mice"] == READ
    assert capsys.readouterr().err == ""


def test_the_pod_passes_restricted_admission(cluster, namespace):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch(Kind("v1", "Namespace"), namespace, {"metadata": {"labels": labels}})
    spec = only(manifests(SAMPLE, namespace=namespace), "Deployment")["spec"]["template"]["spec"]

    def create(spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
        params = {"fieldValidation": "Strict", "dryRun": "All"}
        return cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods", pod, params=params)

    def refuses_a_lax_pod():
        try:
            create({**spec, "securityContext": {}})
        except ApiError as error:
            return "violates PodSecurity" in str(error)

    cluster.wait(refuses_a_lax_pod)
    assert create(spec)["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"] == "/readyz"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([SAMPLE, "--image="], "is not an image"),
        ([SAMPLE, "-n", "Ops"], "is not a name"),
        ([SAMPLE, "--replicas=-1"], "expected a count"),
        ([SAMPLE, "--read=*"], "expected a plural"),
        ([SAMPLE, "--operation=other"], "choose from evict, make"),
        (["runtime.targets:keyed", "--watch-namespace=a"], "one output from many objects"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, capsys):
    assert main(["manifests", "--image=a", "-n", "ops", *arguments]) == 2
    output, errors = capsys.readouterr()
    assert (output, len(errors.splitlines())) == ("", 1)
    assert message in errors


def test_needs_takes_verbs_one_by_one():
    for verbs in ((), (["get"],), ("*",)):
        with pytest.raises(KubekinError, match="verbs one by one"):
            Operator("a").needs(Pod, *verbs)
