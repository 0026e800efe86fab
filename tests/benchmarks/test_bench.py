"""The benchmark's counts on a real control plane, and its report. Never its times."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")

GO = "controller-runtime"


def bench(results, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks", "--results", results, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def series(workload, contender, objects, *samples, failure=None):
    return {
        "workload": workload,
        "contender": contender,
        "objects": objects,
        "machine": "a machine",
        "samples": samples,
        "failure": failure,
    }


def verdicts(report):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines()]
    return {(row[0], row[1]): (row[2], row[4]) for row in rows if len(row) == 5}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """One run of each counted workload, on top of an earlier invocation's results."""
    results = tmp_path_factory.mktemp("bench") / "results.json"
    earlier = [series("converge", each, 40, {"writes": 1}) for each in ("kubekin", "kopf")]
    results.write_text(json.dumps(earlier))
    flags = "--workloads converge,noise,fan-out --contenders kubekin --size 0.02 --runs 1"
    done = bench(results, *flags.split())
    assert done.returncode == 0, done.stderr
    stored = json.loads(results.read_text())
    return {(each["workload"], each["contender"]): each["samples"] for each in stored}


@pytest.mark.sweep
def test_converging_takes_two_writes_a_subject_and_a_restart_none(measured):
    [run] = measured["converge", "kubekin"]
    assert (run["writes"], run["restart_writes"]) == (80, 0)


@pytest.mark.sweep
def test_changes_to_undeclared_fields_run_nothing(measured):
    [run] = measured["noise", "kubekin"]
    assert run["runs"] == 0


@pytest.mark.sweep
def test_a_change_runs_only_its_ten_readers(measured):
    [run] = measured["fan-out", "kubekin"]
    assert (run["runs"], run["writes"]) == (10, 10)


@pytest.mark.sweep
def test_other_contenders_keep_their_results(measured):
    assert measured["converge", "kopf"] == [{"writes": 1}]


def test_targets_are_judged_on_medians_and_counts_on_the_worst_run(tmp_path):
    runs = [(2, 4000), (3, 4001), (50, 4000)]
    ours = [{"cpu": cpu, "mib": 60, "wall": 9, "writes": writes} for cpu, writes in runs]
    stored = [
        series("start", "kubekin", 1, {"cpu": 1, "mib": 50}),
        series("converge", "kubekin", 2000, *ours),
        series("converge", "kubekin", 20_000, {"cpu": 31, "mib": 150}),
        series("converge", GO, 2000, {"cpu": 2.5, "mib": 40, "wall": 6}),
        series("converge", "kopf", 2000, {"cpu": 100}, failure="it ended with status 1"),
    ]
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    results.write_text(json.dumps(stored))
    found = verdicts(bench(results, "--report", "--chart", chart).stdout)

    assert found["converge", f"CPU / {GO}'s"] == ("1.20", "met")
    assert found["converge", f"wall / {GO}'s"] == ("1.50", "MISSED")
    assert found["converge", "CPU / kopf's"] == ("", "not measured")
    assert found["converge", "writes"] == ("4,001", "MISSED")
    assert found["growth", "converge: CPU an object"] == ("1.50", "MISSED")
    assert found["growth", "converge: memory an object"] == ("1", "met")
    bars = ElementTree.parse(chart).findall("{*}rect[@x]")
    assert len(bars) == 6
    assert int(bars[0].get("width")) / int(bars[1].get("width")) == pytest.approx(1.2, abs=0.01)


def test_damaged_results_are_refused_and_kept(tmp_path):
    results = tmp_path / "results.json"
    results.write_text("[{")
    done = bench(results)
    assert done.returncode == 1
    assert re.fullmatch(r"bench: cannot read .*--results\n", done.stderr)
    assert results.read_text() == "[{"
