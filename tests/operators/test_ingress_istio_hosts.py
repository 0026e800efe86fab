"""Which Ingresses are served, who gets a host, and the life of a host's objects."""

import re

import pytest

from kubekin._cli.main import main
from kubekin.operators.ingress_istio import Settings
from kubekin.operators.ingress_istio._hosts import object_name
from operators.ingress_istio_support import (
    ADDRESS,
    CLASS,
    CLASS_ANNOTATION,
    GATEWAY,
    HOST,
    INGRESS,
    NAME,
    SECRET,
    SERVICE,
    VIRTUAL_SERVICE,
    encoded,
    next_second,
    path,
    rule,
    running_world,
    uid,
)


@pytest.fixture
def world(cluster):
    with running_world(cluster) as world:
        yield world


def test_an_ingress_becomes_a_gateway_and_a_virtual_service(world):
    world.ingress("a", rule(path("/api/")))

    assert world.gateway()["spec"] == {
        "selector": {"istio": "ingressgateway"},
        "servers": [
            {
                "port": {"number": 80, "name": "http", "protocol": "HTTP"},
                "hosts": [f"{world.shop}/shop.example.com"],
            }
        ],
    }
    destination = {"host": f"web.{world.shop}.svc.cluster.local", "port": {"number": 8080}}
    assert world.virtual_service()["spec"] == {
        "hosts": ["shop.example.com"],
        "gateways": [f"{world.edge}/shop-example-com-951623a26f"],
        "http": [
            {
                "match": [{"uri": {"exact": "/api"}}, {"uri": {"prefix": "/api/"}}],
                "route": [{"destination": destination}],
            }
        ],
    }
    assert world.children() == world.pair()
    assert "ownerReferences" not in world.gateway()["metadata"]
    assert "finalizers" not in world.get(INGRESS, "a")["metadata"]
    assert sorted(w.resource for w in world.writes()) == ["gateways", "virtualservices"]

    runs = world.running.runs
    world.cluster.patch(INGRESS, "a", {"metadata": {"labels": {"second": "pass"}}})
    assert len(world.writes()) == 2
    assert world.running.runs == runs + 1


def test_the_settings_are_followed(world):
    world.balancer(*ADDRESS, name="front")
    world.start(gateway_service="front", gateway_selector={"app": "x"}, cluster_domain="k8s.test")
    world.ingress("a", rule(path("/")))

    assert world.gateway()["spec"]["selector"] == {"app": "x"}
    [route] = world.virtual_service()["spec"]["http"]
    assert route["route"][0]["destination"]["host"] == f"web.{world.shop}.svc.k8s.test"
    assert world.addresses("a") == ADDRESS


def test_objects_move_with_the_gateway_namespace(world):
    world.certificate()
    world.ingress("a", rule(path("/")), tls=[{"secretName": "cert"}])
    world.settle()
    world.edge = world.cluster.new_namespace(prefix="edge")
    world.start(gateway_namespace=world.edge)
    assert world.children() == world.pair() | {("Secret", world.edge, world.copy_name())}


def test_the_default_settings():
    assert Settings() == Settings(
        gateway_namespace="istio-ingress",
        gateway_service="istio-ingressgateway",
        gateway_selector={"istio": "ingressgateway"},
        cluster_domain="cluster.local",
        cross_namespace_hosts=False,
    )


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--gateway-namespace=", "gateway namespace must be"),
        ("--gateway-service=a/b", "gateway service must be"),
        ("--cluster-domain=.local", "cluster domain must be"),
        ("--gateway-selector=", "empty gateway selector"),
    ],
)
def test_bad_settings_get_one_line(flag, said, capsys):
    assert main(["run", "kubekin.operators.ingress_istio", flag]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert said in line


def test_names():
    assert object_name("*") == "any-684888c0eb"
    assert object_name("*.example.com") == "wildcard-example-com-47287a8f16"
    long = f"{'a' * 51}.example.com"
    assert re.fullmatch("a{51}--[0-9a-f]{10}", object_name(long))
    assert object_name(long) != object_name(f"{'a' * 51}.example.org")


def test_an_ingress_without_a_class_follows_the_default_and_then_its_annotation(world):
    world.balancer(*ADDRESS)
    created = world.ingress("a", rule(path("/")), ingressClassName=None)
    world.ingress_class(world.ours, default="false")
    assert world.children() == set()

    world.ingress_class(world.ours, default="true")
    assert world.children() == world.pair()
    assert world.addresses("a") == ADDRESS
    assert world.get(INGRESS, "a")["spec"] == created["spec"]

    world.cluster.patch(INGRESS, "a", {"metadata": {"annotations": {CLASS_ANNOTATION: "nginx"}}})
    assert world.children() == set()
    assert world.addresses("a") == []


def test_the_newest_default_class_counts_and_then_the_lowest_name(world):
    world.ingress("a", rule(path("/")), ingressClassName=None)
    next_second(world.ingress_class("a-old", "example.com/other", default="true"))
    world.ingress_class("b-ours", default="true")
    assert world.children() == world.pair()

    def made_in_one_second():
        for name in ("b-ours", "c-other"):
            world.cluster.delete(CLASS, name)
        other = world.ingress_class("c-other", "example.com/other", default="true")
        ours = world.ingress_class("b-ours", default="true")
        return other["metadata"]["creationTimestamp"] == ours["metadata"]["creationTimestamp"]

    world.cluster.wait(made_in_one_second)
    assert world.children() == world.pair()

    world.ingress_class("b-ours")
    assert world.children() == set()


def test_the_annotation_outranks_the_class_name(world):
    def annotate(value):
        world.cluster.patch(INGRESS, "a", {"metadata": {"annotations": {CLASS_ANNOTATION: value}}})

    world.ingress_class("other", "example.com/other")
    world.ingress_class(world.ours, default="true")
    world.ingress("a", rule(path("/")), ingressClassName="other")
    assert world.children() == set()
    annotate(world.ours)
    assert world.children() == world.pair()

    world.cluster.patch(INGRESS, "a", {"spec": {"ingressClassName": world.ours}})
    for foreign in ("other", "", "../not a name?", "x" * 5000):
        annotate(foreign)
        assert world.children() == set(), foreign
        annotate(None)
        assert world.children() == world.pair()


def test_a_named_class_must_exist(world):
    world.ingress_class(world.ours, default="true")
    world.ingress("a", rule(path("/")), ingressClassName="late")
    assert world.children() == set()
    world.ingress_class("late")
    assert world.children() == world.pair()
    world.cluster.delete(CLASS, "late")
    assert world.children() == set()


def test_an_ingress_that_is_being_deleted_is_not_served(world):
    world.balancer(*ADDRESS)
    world.ingress("a", rule(path("/")), metadata={"finalizers": ["example.com/hold"]})
    assert world.addresses("a") == ADDRESS
    world.cluster.delete(INGRESS, "a")
    assert world.children() == set()
    assert world.addresses("a") == []


def test_a_host_is_claimed_by_one_namespace_and_then_passes_on(world):
    world.balancer(*ADDRESS)
    world.ingress("a", rule(path("/")))
    world.ingress("b", rule(path("/blog", "posts")), namespace=world.blog)
    assert world.warnings("b", world.blog) == {"HostClaimed"}
    assert world.warnings("a") == set()
    assert world.children() == world.pair()
    assert world.routes() == ["/* -> web:8080"]
    assert world.addresses("b", world.blog) == []
    gateway = world.gateway()

    world.cluster.delete(INGRESS, "a")
    assert world.children() == world.pair(namespace=world.blog)
    assert world.routes(namespace=world.blog) == ["=/blog /blog/* -> posts:8080"]
    assert world.gateway()["spec"]["servers"][0]["hosts"] == [f"{world.blog}/{HOST}"]
    assert uid(world.gateway()) == uid(gateway)
    assert world.addresses("b", world.blog) == ADDRESS


def test_age_outranks_name_and_only_served_ingresses_claim(world):
    world.ingress("a-foreign", rule(path("/")), ingressClassName="nginx")
    next_second(world.ingress("z", rule(path("/")), namespace=world.blog))
    world.ingress("a", rule(path("/")))
    assert world.children() == world.pair(namespace=world.blog)
    assert world.warnings("a") == {"HostClaimed"}
    assert world.warnings("a-foreign") == set()


def test_the_other_hosts_of_a_refused_ingress_work(world):
    world.balancer(*ADDRESS)
    world.ingress("a", rule(path("/")))
    world.ingress(
        "b", rule(path("/b")), rule(path("/"), host="*.example.com"), namespace=world.blog
    )
    assert world.children() == world.pair() | world.pair(object_name("*.example.com"), world.blog)
    assert world.warnings("b", world.blog) == {"HostClaimed"}
    assert world.addresses("b", world.blog) == ADDRESS


def test_a_rule_without_paths_claims_its_host_and_makes_no_objects(world):
    world.balancer(*ADDRESS)
    world.certificate()
    world.ingress("a", rule(), tls=[{"secretName": "cert"}])
    world.ingress("b", rule(path("/")), namespace=world.blog)
    assert world.children() == set()
    assert world.warnings("b", world.blog) == {"HostClaimed"}
    assert world.addresses("a") == ADDRESS


def test_namespaces_may_be_allowed_to_share_a_host(world):
    world.start(cross_namespace_hosts=True)
    world.balancer(*ADDRESS)
    world.service("posts", http=1)
    world.service("posts", world.blog, http=2)
    world.ingress("a", rule(path("/")))
    world.ingress("b", rule(path("/blog", "posts", "http")), namespace=world.blog)

    assert world.children() == world.pair()
    assert world.routes() == ["=/blog /blog/* -> posts:2", "/* -> web:8080"]
    destination = world.virtual_service()["spec"]["http"][0]["route"][0]["destination"]
    assert destination["host"] == f"posts.{world.blog}.svc.cluster.local"
    assert world.addresses("b", world.blog) == ADDRESS
    assert world.warnings("b", world.blog) == set()


def test_drift_is_repaired(world):
    world.certificate()
    world.ingress("a", rule(path("/")), tls=[{"secretName": "cert"}])
    unlabelled = {"app.kubernetes.io/managed-by": None, "kubekin.dev/controller": None}
    for kind, name, namespace, part, damage in [
        (GATEWAY, NAME, world.edge, "spec", {"selector": {"istio": "other"}}),
        (VIRTUAL_SERVICE, NAME, world.shop, "spec", {"http": [{"name": "other"}]}),
        (SECRET, world.copy_name(), world.edge, "data", encoded({"tls.key": "other"})),
    ]:
        before = world.get(kind, name, namespace)
        for patch in ({part: damage}, {"metadata": {"labels": unlabelled}}):
            world.cluster.patch(kind, name, patch, namespace=namespace)
            after = world.get(kind, name, namespace)
            assert (uid(after), after[part]) == (uid(before), before[part])
            assert after["metadata"]["labels"] == before["metadata"]["labels"]
        world.cluster.delete(kind, name, namespace=namespace)
        assert world.get(kind, name, namespace)[part] == before[part]
    assert world.warnings() == set()
    assert [w for w in world.writes() if w.verb == "delete"] == []


@pytest.mark.parametrize("holder", ["Gateway", "VirtualService", "TLS Secret", "Opaque Secret"])
def test_a_host_waits_while_a_stranger_holds_one_of_its_names(world, holder):
    data = encoded({"tls.crt": "theirs", "tls.key": "theirs"})
    kind, name, namespace, body = {
        "Gateway": (GATEWAY, NAME, world.edge, {"spec": {"selector": {"their": "own"}}}),
        "VirtualService": (VIRTUAL_SERVICE, NAME, world.shop, {"spec": {"hosts": ["theirs"]}}),
        "TLS Secret": (
            SECRET,
            world.copy_name(),
            world.edge,
            {"type": "kubernetes.io/tls", "data": data},
        ),
        "Opaque Secret": (SECRET, world.copy_name(), world.edge, {"data": data}),
    }[holder]
    stranger = world.put(kind, name, namespace, **body)
    world.certificate()
    world.settle()
    other = rule(path("/"), host="other.example.com")
    world.ingress("a", rule(path("/")), other, tls=[{"hosts": [HOST], "secretName": "cert"}])

    others = world.pair(object_name("other.example.com"))
    assert world.children() == others
    assert world.warnings("a") == {"NameTaken"}
    before = world.writes()
    assert not [w for w in before if w.name in (NAME, name)]
    world.start()
    assert world.writes() == before
    assert world.get(kind, name, namespace) == stranger

    world.cluster.delete(kind, name, namespace=namespace)
    assert world.children() == others | world.pair() | {("Secret", world.edge, world.copy_name())}


def test_a_copy_of_the_labels_makes_nothing_ours(world):
    world.ingress("a", rule(path("/")))
    marks = {key: world.gateway()["metadata"][key] for key in ("labels", "annotations")}
    world.cluster.delete(INGRESS, "a")
    assert world.children() == set()

    stranger = world.put(GATEWAY, NAME, world.edge, marks, spec={"selector": {"their": "own"}})
    world.settle()
    world.ingress("b", rule(path("/")))
    assert world.warnings("b") == {"NameTaken"}
    assert world.virtual_service() is None
    world.cluster.delete(INGRESS, "b")
    assert world.gateway() == stranger


def test_a_host_that_passes_to_a_taken_name_stops_being_served(world):
    stranger = world.put(VIRTUAL_SERVICE, NAME, world.blog, spec={"hosts": [HOST]})
    world.ingress("a", rule(path("/")))
    world.ingress("b", rule(path("/")), namespace=world.blog)
    assert world.children() == world.pair()
    world.cluster.delete(INGRESS, "a")
    assert world.children() == set()
    assert "NameTaken" in world.warnings("b", world.blog)
    assert world.virtual_service(namespace=world.blog) == stranger


def test_what_an_ingress_left_while_the_operator_was_down_is_collected(world):
    world.certificate()
    world.ingress("a", rule(path("/")), tls=[{"secretName": "cert"}])
    world.ingress("b", rule(path("/"), host="other.example.com"))
    assert len(world.children()) == 5
    strangers = [
        (GATEWAY, world.put(GATEWAY, "any-684888c0eb", world.edge, spec={})),
        (VIRTUAL_SERVICE, world.put(VIRTUAL_SERVICE, NAME, world.edge, spec={})),
        (SECRET, world.certificate("kubekin-tls-0123456789", world.edge)),
    ]
    world.stop()
    world.cluster.delete(INGRESS, "a")
    assert len(world.children()) == 5

    world.start()
    assert world.children() == world.pair(object_name("other.example.com"))
    for kind, stranger in strangers:
        assert world.get(kind, stranger["metadata"]["name"], world.edge) == stranger


@pytest.mark.parametrize("unlisted", ["ingresses", "ingressclasses", "secrets", "services"])
def test_nothing_is_removed_while_an_input_cannot_be_listed(world, relay, unlisted):
    world.balancer(*ADDRESS)
    world.certificate()
    world.service("web", http=80)
    world.ingress("a", rule(path("/", port="http")), tls=[{"secretName": "cert"}])
    before = world.writes()

    with relay.answer(403, resource=unlisted) as refusal:
        world.start(relay.kubeconfig)
        assert refusal.hits
        assert [w for w in world.writes()[len(before) :] if w.resource != "events"] == []
        world.stop()


def test_an_event_costs_only_the_hosts_that_it_touches(world):
    def cost(change):
        writes, runs = len(world.writes()), world.running.runs
        change()
        return len(world.writes()) - writes, world.running.runs - runs

    for n in range(8):
        world.service(f"web{n}", http=80)
        world.certificate(f"cert{n}")
        rules = rule(path("/", f"web{n}", "http"), host=f"h{n}.example.com")
        world.ingress(f"i{n}", rules, tls=[{"secretName": f"cert{n}"}])
    patch, note = world.cluster.patch, {"metadata": {"annotations": {"a": "b"}}}

    assert cost(lambda: world.service("web3", http=81)) == (1, 1)
    assert cost(lambda: world.certificate("cert3", version="2")) == (1, 1)
    assert cost(lambda: world.ingress("new", rule(path("/x"), host="h3.example.com"))) == (1, 1)
    assert cost(lambda: world.balancer(*ADDRESS)) == (9, 8)
    assert cost(lambda: patch(SERVICE, "web3", note)) == (0, 0)
    assert cost(lambda: patch(SECRET, "cert3", note)) == (0, 0)
    assert cost(lambda: patch(SERVICE, "istio-ingressgateway", note, namespace=world.edge)) == (
        0,
        0,
    )
    assert cost(lambda: world.service("unused", http=80)) == (0, 0)
    assert cost(lambda: world.ingress_class("another")) == (0, 0)
