"""Scripts are written against these. Add to them freely, but take nothing away."""

import re

import pytest

from cli.support import SITES
from kubekin._cli.main import COMMANDS, main

CLUSTER = "--kubeconfig --context"
LIMITS = "-n --namespace -l --selector"
REHEARSAL = f"{CLUSTER} {LIMITS} -f --filename --replica-namespace -o --output"
FLAGS = {
    "cluster": "{up,down} --dir",
    "crds": "",
    "demo": "--keep",
    "dev": "-f --filename --debug-listen",
    "explain": "-n --namespace --from -o --output {text,json}",
    "graph": f"{REHEARSAL} {{tree,dot,mermaid,svg,json}} --around",
    "manifests": f"""{CLUSTER} {LIMITS} --image --name --replicas --watch-namespace --operation
        --readiness-retries --read""",
    "metacontroller": """--kubeconfig --target-label-selector --apply-strategy
        --apply-strategy-ssa-field-manager --workers --cache-flush-interval --discovery-interval
        --client-go-qps --client-go-burst --events-qps --events-burst --metrics-address
        --health-probe-bind-address --leader-election --leader-election-id
        --leader-election-namespace --leader-election-resource-lock --zap-log-level --zap-encoder
        --zap-devel --zap-stacktrace-level --zap-time-encoding --pprof-address""",
    "models": f"{CLUSTER} -f --filename",
    "new": "",
    "plan": f"{REHEARSAL} {{text,json}}",
    "run": f"""{CLUSTER} {LIMITS} --listen --debug-listen --leader-elect --lease-duration
        --operation --readiness-retries --replica-id --replica-namespace --log-format {{text,json}}
        --log-level {{debug,info,warning,error}}""",
    "uninstall": f"{CLUSTER} -n --namespace",
}
DEMOS = "ingress-istio cluster-ingress cert-issuer dns-policy config-sync metacontroller"
SAMPLE = SITES.removesuffix(".py") + ".yaml"


def help_of(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([command, "--help"])
    assert stopped.value.code == 0
    return capsys.readouterr().out


def test_the_commands():
    assert set(COMMANDS) == set(FLAGS)


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags_and_their_choices(command, capsys):
    # An entry begins at the third column, and two spaces part it from its explanation.
    entries = re.findall(r"^  ([-{]\S*(?: \S+)*)", help_of(command, capsys), re.MULTILINE)
    words = {word.rstrip(",") for entry in entries for word in entry.split()}
    assert {word for word in words if word[0] in "-{"} == {"-h", "--help", *FLAGS[command].split()}


def test_the_demos(capsys):
    listing = help_of("demo", capsys).partition("demos:\n")[2]
    assert [line.split()[0] for line in listing.splitlines()] == DEMOS.split()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--version"], 0),
        (["crds", SITES], 0),
        (["plan", SITES, "-f", SAMPLE, "--selector", "matches=nothing"], 0),
        (["plan", SITES, "-f", SAMPLE], 1),
        (["plan", SITES, "-f", "absent.yaml"], 2),
        (["plan", SITES, "--filen", SAMPLE], 2),
        (["run", "absent.py"], 2),
        (["unknown"], 2),
    ],
)
def test_the_exit_codes(arguments, code):
    assert main(arguments) == code


def test_a_target_that_raises_is_not_taken_for_a_plan_with_changes(tmp_path):
    (tmp_path / "raising.py").write_text("raise ValueError")
    assert main(["plan", str(tmp_path / "raising.py"), "-f", SAMPLE]) == 2
