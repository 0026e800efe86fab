"""`kubekin metacontroller`, its CRDs, its manifests and its demo."""

import contextlib
import json
import re
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from kubekin import Kind
from kubekin._cli import metacontroller_flags as command
from kubekin._cli.main import Parser, main
from kubekin._metacontroller.settings import Settings
from kubekin._model.selectors import selector_of
from metacontroller.support import CONFIG_MAP, config_map, rule

LEASE = Kind("coordination.k8s.io/v1", "Lease")
NO_PORTS = ["--metrics-address=0", "--health-probe-bind-address=0"]


def parse(*argv):
    return command.parse(Parser(), list(argv))


def test_flags_are_read_as_go_reads_them():
    defaults = parse()
    assert command.settings_of(defaults) == Settings()
    assert [str(defaults.metrics_address), str(defaults.health_probe_bind_address)] == [
        ":9999",
        ":8081",
    ]
    flags = parse(
        *("-workers", "3", "-leader-election", "--client-go-qps", "-1", "--zap-devel=false"),
        *("-cache-flush-interval=1h30m", "--target-label-selector", "a in (b),!c"),
        *("--apply-strategy=server-side-apply", "--zap-log-level=6", "--events-qps=0.5"),
        *("--zap-stacktrace-level=panic", "--zap-time-encoding=iso8601", "--pprof-address=0"),
    )
    assert command.settings_of(flags) == Settings(
        workers=3,
        qps=-1,
        cache_flush_interval=5400,
        targets=selector_of("a=b,!c"),
        server_side=True,
        log_bodies=True,
    )
    options = command.options_of(flags)
    assert (options.leader_elect, options.lease_name) == (True, "metacontroller")
    assert options.events == (25, 2.0)


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--apply-strategy=magic", "dynamic-apply or server-side-apply"),
        ("--workers=0", "whole number"),
        ("--workers", "expected one argument"),
        ("--discovery-interval=30", "not a duration"),
        ("--client-go-qps=nan", "takes a number"),
        ("--leader-election=maybe", "true or false"),
        ("--leader-election", "needs --leader-election-namespace"),
        ("--leader-election-resource-lock=configmaps", "takes leases"),
        ("--metrics-address=9999", "HOST:PORT"),
        ("--target-label-selector=a=(", "not a label selector"),
        ("--work=1", "unrecognized"),
    ],
)
def test_a_bad_flag_gets_one_line(flag, complaint, capsys):
    assert main(["metacontroller", *NO_PORTS, flag]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


@contextlib.contextmanager
def process(world, log):
    with log.open("w") as file:
        started = subprocess.Popen(
            [
                *(sys.executable, "-m", "kubekin", "metacontroller", "-leader-election"),
                *("-kubeconfig", world.cluster.kubeconfig),
                *("-leader-election-namespace", world.name),
                *("-target-label-selector", f"test={world.name}"),
                *("-metrics-address", "127.0.0.1:0", "-health-probe-bind-address", "localhost:0"),
            ],
            stderr=file,
        )
    with started:
        try:
            yield started
        finally:
            started.kill()


def fetch(log, path):
    address = re.search(rf'serving [^"]*{path}[^"]* on ([^"]+)"', log.read_text())[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(urllib.error.HTTPError), opener.open(f"http://{address}{path}") as got:
        return got.read().decode()


def test_a_leader_runs_controllers_and_a_standby_takes_over(world, cluster, tmp_path):
    hook = world.hook({"children": [config_map("a")]})
    world.composite(hook, rule(CONFIG_MAP))
    world.parent()
    first, second = tmp_path / "first", tmp_path / "second"
    with process(world, first) as leader:
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "a"))
        assert cluster.get(LEASE, "metacontroller")["spec"]["leaseDurationSeconds"] == 15

        def sample(name, /, **labels):
            families = text_string_to_metric_families(fetch(first, "/metrics"))
            found = [s for f in families for s in f.samples if (s.name, s.labels) == (name, labels)]
            return found[0].value

        of = {"url": hook.url, "controller_name": world.name}
        of["controller_type"] = "CompositeController"
        for name, more in (
            ("requests_total", {"code": "200"}),
            ("request_duration_histogram_seconds_count", {}),
        ):
            assert sample(f"metacontroller_sync_{name}", method="post", **of, **more) >= 1
        cluster.wait(lambda: sample("metacontroller_sync_in_flight_requests", **of) == 0)
        queue = f"CompositeController-{world.name}"
        for name in ("adds_total", "queue_duration_seconds_count", "work_duration_seconds_count"):
            cluster.wait(lambda name=name: sample(f"workqueue_{name}", name=queue) >= 1)
        for name in ("depth", "retries_total", "unfinished_work_seconds"):
            cluster.wait(lambda name=name: sample(f"workqueue_{name}", name=queue) == 0)

        with process(world, second):
            cluster.wait(lambda: fetch(second, "/readyz") and fetch(second, "/healthz"))
            assert "Starting controller" not in second.read_text()
            leader.terminate()
            assert leader.wait(30) == 0
            cluster.delete(CONFIG_MAP, "a")
            cluster.wait(lambda: cluster.get(CONFIG_MAP, "a"))
    levels = {json.loads(line)["level"] for line in first.read_text().splitlines()}
    assert levels - {"warning"} == {"info"}  # a busy machine may be late to renew the Lease


def test_the_crds_and_manifests_are_accepted_by_the_server(world, cluster, capsys):
    assert main(["crds", "metacontroller"]) == 0
    crds = list(yaml.safe_load_all(capsys.readouterr().out))
    assert [crd["spec"]["names"]["kind"] for crd in crds] == [
        "CompositeController",
        "ControllerRevision",
        "DecoratorController",
    ]
    arguments = ["manifests", "metacontroller", "--image", "k:1", "-n", world.name]
    assert main([*arguments, "--workers", "9"]) == 0
    objects = list(yaml.safe_load_all(capsys.readouterr().out))
    assert objects[:3] == crds
    for each in objects[3:]:
        cluster.create(each)
    for each in objects[3:]:
        cluster.delete(Kind(each["apiVersion"], each["kind"]), each["metadata"]["name"])
    (container,) = objects[-1]["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["metacontroller", "--leader-election", "--workers=9"]
    assert {port["containerPort"] for port in container["ports"]} == {9999, 8081}
    assert main([*arguments, "--workers=none"]) == 2
    assert main([*arguments, "-health-probe-bind-address", ":8082"]) == 0
    assert "- --health-probe-bind-address=:8082" in capsys.readouterr().out


def test_the_demo():
    ran = subprocess.run(
        [sys.executable, "-m", "kubekin", "demo", "metacontroller"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for seen in ("destination: web:9090", "192.0.2.1", "All 5 steps were seen"):
        assert seen in ran.stdout
    assert not re.search(r"^ +log ", ran.stdout, re.MULTILINE)
