"""`kubekin demo config-sync`."""

from cli.support import kubekin


def test_the_demo_sees_every_step():
    result = kubekin("demo", "config-sync")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "op--0-ops-config, op--1-ops-config, op--2-ops-config" in result.stdout
    assert "op-2: generation 2, UnknownKind" in result.stdout
    assert "All 4 steps were seen" in result.stdout
