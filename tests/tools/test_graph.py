import shutil
from xml.etree import ElementTree

import pytest

from tools.support import TARGET, config_map, ingress, order, service

ODD = 'a"b<i>&amp;\\N]|`x`\n'


@pytest.fixture
def graph(kubekin, saved):
    objects = [
        service("web"),
        ingress("in"),
        order("a", config_map("x"), config_map("y", "far"), reads="web", publishes="in"),
        order("b", config_map("z"), reads="web"),
        order("c", requires="absent"),
    ]
    return lambda *flags, given=objects: kubekin("graph", TARGET, "-f", saved(*given), *flags)


def edges(result):
    names = [node["object"]["name"] for node in result.json["nodes"]]
    return {(names[e["source"]], e["relation"], names[e["target"]]) for e in result.json["edges"]}


def test_json_has_null_for_what_is_absent(kubekin, saved):
    child = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "x"}}
    given = (TARGET, "-f", saved(order("a", child)), "-o", "json")
    graph, plan = kubekin("graph", *given).json, kubekin("plan", *given).json
    assert [node["object"] for node in graph["nodes"]] == [
        {"group": "tools.test", "kind": "Order", "namespace": "default", "name": "a"},
        {"group": None, "kind": "Namespace", "namespace": None, "name": "x"},
    ]
    assert [condition for edge in graph["edges"] for condition in edge["conditions"]] == [
        {"type": "Ready", "status": "True", "reason": "Filled", "message": None}
    ]
    places = {change["kind"]: change["namespace"] for change in plan["changes"]}
    assert places == {"Namespace": None, "Order": "default"}


def test_the_tree(graph):
    code, out, err = graph()
    assert code == 0
    assert out.splitlines() == [
        "Order default/a  (fill)",
        "├── reads  Service default/web",
        "├── reads  Ingress default/in",
        "├── owns   ConfigMap default/x",
        "├── owns   ConfigMap far/y",
        "├── status Ingress default/in",
        "└── status Order default/a  Ready=True",
        "Order default/b  (fill)",
        "├── reads  Service default/web",
        "├── owns   ConfigMap default/z",
        "└── status Order default/b  Ready=True",
        "Order default/c  (fill)  waits for Service absent",
        "└── misses Service default/absent",
    ]
    assert err == "problem: fill for Order default/c waits for Service absent\n"


def test_around_narrows_it(graph):
    of_b = {("b", "reads", "web"), ("b", "owns", "z"), ("b", "status", "b")}
    assert edges(graph("-o", "json", "--around", "ord/b")) == of_b
    assert edges(graph("-o", "json", "--around", "ConfigMaps/default/z")) == of_b
    assert edges(graph("-o", "json", "--around", "service/web")) == {
        (name, *edge) for name in "ab" for edge in [("reads", "web"), ("status", name)]
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [("order/z", "check the name"), ("pod/a", "it knows ConfigMap"), ("a", "is not KIND/NAME")],
)
def test_a_wrong_name_is_an_error(graph, name, message):
    code, out, err = graph("--around", name)
    assert (code, out) == (2, "")
    assert message in err


def test_a_name_stays_text_in_mermaid(graph):
    lines = graph("-o", "mermaid", given=[order("a", config_map(ODD))]).out.splitlines()
    escaped = "a#34;b#60;i#62;#38;amp#59;#92;N#93;#124;#96;x#96;#92;n"
    assert lines[-3:] == [
        '  n0("Order<br/>default/a<br/>Ready=True"):::subject',
        f'  n1("ConfigMap<br/>default/{escaped}"):::child',
        '  n0 ==>|"owns"| n1',
    ]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_name_stays_text_in_svg(graph):
    svg = ElementTree.fromstring(graph("-o", "svg", given=[order("a", config_map(ODD))]).out)
    texts = {text.text for text in svg.iter("{http://www.w3.org/2000/svg}text")}
    shown = "default/" + ODD.replace("\n", "\\n")
    assert texts == {"Order", "default/a", "Ready=True", "owns", "ConfigMap", shown}


def test_svg_without_graphviz_says_what_to_install(graph, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    code, _, err = graph("-o", "svg")
    assert code == 2
    assert "install graphviz" in err


def test_a_graph_of_a_cluster_changes_nothing(kubekin, cluster):
    cluster.apply(order("a", config_map("x")))
    result = kubekin("graph", TARGET, "--kubeconfig", cluster.kubeconfig, "-o", "json")
    assert (result.code, edges(result)) == (0, {("a", "owns", "x"), ("a", "status", "a")})
    assert cluster.writes() == []
