"""`kubekin run` on the example, as a user would start it."""

import json
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.support import SITES, kubekin, started
from engine.support import CONFIG_MAP, SERVICE, assert_quiet, manifest
from kubekin import Kind
from kubekin._cli.main import main
from kubekin._yaml import load_documents
from kubekin.testing import Cluster, Running

SITE = Kind("example.com/v1", "Site")


@pytest.fixture(scope="module")
def _sites(control_plane):
    Cluster(control_plane).install_crds(
        *load_documents(kubekin("crds", SITES).stdout.encode(), "-")
    )


@pytest.fixture
def site(cluster, _sites):
    cluster.apply(manifest(SERVICE, "web", spec={"ports": [{"port": 80}]}))
    spec = {"service": "web", "namespaces": [cluster.namespace]}
    return lambda name: cluster.apply(manifest(SITE, name, spec=spec))


def test_the_example_passes_mypy(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", SITES]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_it_runs_logs_json_and_stops_cleanly_on_sigterm(cluster, site, tmp_path):
    site("a")
    log = tmp_path / "log"
    env = {"KUBECONFIG": str(cluster.kubeconfig)}
    with started(log, SITES, "--log-format", "json", env=env) as process:
        status = cluster.wait(lambda: cluster.get(SITE, "a")["status"])
        process.terminate()
        assert process.wait(30) == 0
    address = cluster.get(SERVICE, "web")["spec"]["clusterIP"]
    assert (status["address"], status["conditions"][0]["reason"]) == (address, "Published")
    assert cluster.get(CONFIG_MAP, "a")["data"] == {"address": address}
    lines = {line["message"]: line for line in map(json.loads, log.read_text().splitlines())}
    created = lines[f"created ConfigMap {cluster.namespace}/a"]
    assert (created["controller"], created["subject"]) == ("publish", f"Site {cluster.namespace}/a")
    assert "sites has stopped" in lines


@pytest.mark.timeout(400)
@pytest.mark.sweep
def test_a_thousand_subjects_take_exactly_two_thousand_writes(cluster, site):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(site, (f"site-{number}" for number in range(1000))))
    operator = runpy.run_path(SITES)["operator"]
    with Running(operator, cluster.kubeconfig) as running:
        running.settle(timeout=180)
    assert sorted(write.code for write in cluster.writes()) == [200] * 1000 + [201] * 1000
    assert all(each["status"]["address"] for each in cluster.list(SITE))
    assert_quiet(operator, cluster)


def fails(capsys, *arguments):
    assert main(["run", *map(str, arguments)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("absent.py", "there is no file absent.py"),
        ("no.such_module", "there is no module no.such_module"),
        ("not a target", "neither a file nor a module"),
        (f"{SITES}:wrong", f"has no 'wrong'; did you mean {SITES}:operator?"),
        (f"{SITES}:publish", "is a function, not an Operator"),
        ("json", 'add operator = Operator("name")'),
    ],
)
def test_a_wrong_target(capsys, target, message):
    assert message in fails(capsys, target)


def test_a_file_that_fails_to_load_shows_the_authors_traceback_alone(tmp_path):
    (tmp_path / "operator.py").write_text("import operator\nvalue = operator.truediv(1, 0)\n")
    result = kubekin("run", tmp_path / "operator.py")
    assert result.returncode == 2
    assert [line for line in result.stderr.splitlines() if "File" in line] == [
        f'  File "{tmp_path}/operator.py", line 2, in <module>'
    ]
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_a_missing_or_broken_kubeconfig(capsys, tmp_path):
    path = tmp_path / "config"
    assert str(path) in fails(capsys, SITES, "--kubeconfig", path)
    path.write_text("clusters: [\n")
    assert f"{path}" in fails(capsys, SITES, "--kubeconfig", path)


def test_an_unreachable_server(capsys, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        config = {
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        assert f"cannot reach {server}" in fails(capsys, SITES, "--kubeconfig", tmp_path / "config")


def test_bad_limits(capsys):
    assert "not the name of a namespace" in fails(capsys, SITES, "-n", "a/b")
    assert "not a label selector" in fails(capsys, SITES, "--selector", "a b")
