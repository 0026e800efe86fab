"""`kubekin demo`: its frame, and the default demo."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import types
from pathlib import Path

import pytest

from kubekin._cli.main import main
from kubekin._controlplane.waiting import wait
from kubekin._demos import DEMOS
from kubekin._demos.narrator import Narrator
from kubekin.models.core_v1 import Namespace

NOT_A_KUBECONFIG = "reading this would fail: ["

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it finds processes in /proc")


@contextlib.contextmanager
def demo(folder, *arguments):
    """The command. It must leave nothing behind, and the user's kubeconfig as it was."""
    scratch, kubeconfig = folder / "tmp", folder / "kubeconfig"
    scratch.mkdir()
    kubeconfig.write_text(NOT_A_KUBECONFIG)
    environment = {
        k: v for k, v in os.environ.items() if k not in ("FORCE_COLOR", "TTY_COMPATIBLE")
    }
    with subprocess.Popen(
        [sys.executable, "-m", "kubekin", "demo", *arguments],
        env=environment | {"TMPDIR": str(scratch), "KUBECONFIG": str(kubeconfig)},
        cwd=scratch,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A test run in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()
    assert list(scratch.iterdir()) == []
    assert commands_naming(scratch) == []
    assert kubeconfig.read_text() == NOT_A_KUBECONFIG


def commands_naming(folder):
    commands = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):  # It has ended meanwhile.
            commands.append(file.read_text(errors="replace"))
    return [command for command in commands if str(folder) in command]


def test_the_default_demo_tells_what_it_read_back(tmp_path):
    with demo(tmp_path) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output
    for value in [
        "name: istio-ingress/shop-example-com-951623a26f",
        "match: exact /api, prefix /api/",
        "destination: web.shop.svc.cluster.local:8080",
        "destination: web.shop.svc.cluster.local:9090",
        "status.loadBalancer.ingress: 192.0.2.1",
        "writes since: 0",
        "Gateways: 0 (was 1)",
        "All 6 steps were seen",
    ]:
        assert value in output
    assert len(set(re.findall(r"UID: (\S+)", output))) == 2
    assert not re.search(r"[\x1b\r]| $|^   log", output, re.MULTILINE)


@needs_proc
def test_a_kept_cluster_answers_the_printed_commands_until_ctrl_c(tmp_path):
    with demo(tmp_path, "--keep") as process:
        told = ""
        while "Press Ctrl-C" not in told:
            line = process.stdout.readline()
            assert line, told
            told += line
        [kubeconfig] = shlex.split(re.search("export KUBECONFIG=(.*)", told)[1])
        alias = re.search("alias kubectl=(.*)", told)
        program = shlex.split(shlex.split(alias[1])[0]) if alias else ["kubectl"]

        def kubectl(arguments):
            flags = ["--kubeconfig", kubeconfig, "--cache-dir", tmp_path / "cache"]
            return subprocess.check_output([*program, *flags, *shlex.split(arguments)], text=True)

        listing = re.search("  kubectl (get .*)", told)[1]
        assert kubectl(listing).count("shop-example-com-951623a26f") == 2
        kubectl("-n shop delete ingress store")
        wait(lambda: "shop-example-com" not in kubectl(listing))
        assert commands_naming(Path(kubeconfig).parent)

        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == ""
    assert process.returncode == 0


@needs_proc
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_during_the_start_leave_nothing(tmp_path, number):
    with demo(tmp_path) as process:
        wait(lambda: any("kube-apiserver" in each for each in commands_naming(tmp_path)))
        process.send_signal(number)
        output = process.communicate()[0]
    assert process.returncode == 128 + number
    assert "Traceback" not in output


def test_a_step_that_is_not_seen_fails_the_demo(monkeypatch, capsys):
    def play(stage):
        stage.step("The possible")
        stage.see("a namespace", lambda: stage.cluster.get(Namespace, "default"))
        stage.step("The impossible")
        stage.see("a unicorn", lambda: stage.cluster.get(Namespace, "unicorn").metadata, timeout=0)

    monkeypatch.setitem(DEMOS, "bad-luck", "never works")
    monkeypatch.setitem(sys.modules, "kubekin._demos.bad_luck", types.SimpleNamespace(play=play))
    assert main(["demo", "bad-luck", "--keep"]) == 2
    told = capsys.readouterr()
    assert (
        told.err == "kubekin: Step 2 (The impossible) failed. Not seen on the server: a unicorn\n"
    )
    assert "steps were seen" not in told.out


def test_an_unknown_name_lists_the_demos(capsys):
    assert main(["demo", "stage"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert all(name in line for name in DEMOS)


def test_values_stay_text(capsys):
    Narrator().value("label", "[bold]:smile:\x1b[2J\n" + "x" * 200)
    assert capsys.readouterr().out.strip() == r"label: [bold]:smile:\x1b[2J\n" + "x" * 200
