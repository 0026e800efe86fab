"""The server, or a rival, keeps refusing what a whole operator declares."""

import asyncio

from engine.support import CONFIG_MAP, config_map, event, maker, manifest, names, thing, uid
from kubekin import Kind
from kubekin.testing import Running
from runtime.support import launcher

JOB = Kind("batch/v1", "Job")


def job(image):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
    return manifest(JOB, "x", spec={"template": {"spec": pod}})


def test_a_jobs_new_template_backs_off_until_recreate_is_asked_for(cluster, relay):
    cluster.apply(thing("a", job("old")))
    with Running(maker(JOB), relay.kubeconfig) as running:
        running.settle()
        first = uid(cluster, JOB, "x")
        cluster.apply(thing("a", job("new")))
        assert "immutable" in event(cluster, "a", "Invalid")
        running.settle()  # which a hot loop would never allow
        assert uid(cluster, JOB, "x") == first
        assert 1 <= sum(write.code == 422 for write in relay.writes) <= 5

        cluster.apply(thing("a", job("new"), options={"recreate": True}))
        cluster.wait(lambda: uid(cluster, JOB, "x") != first)
    [deleted] = [each for each in relay.writes if each.verb == "delete"]
    assert any("dryRun" in each.query and each.time < deleted.time for each in relay.requests)
    # A Job's default would leave its Pods running.
    assert deleted.json()["propagationPolicy"] in ("Background", "Foreground")


def test_writes_told_to_wait_do_not_return_together(cluster, relay, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda s: pauses.append(s) or sleep(0 if s >= 9 else s))
    cluster.apply(thing("a", *map(config_map, "xyz")))
    relay.answer(429, retry_after=9, verb="patch", times=3)
    with Running(maker(), relay.kubeconfig):
        cluster.wait(lambda: names(cluster) == ["x", "y", "z"])
    assert len({seconds for seconds in pauses if 9 <= seconds <= 12}) == 3


def test_a_fight_shows_in_the_log_and_a_metric(cluster, tmp_path):
    def fought():
        cluster.patch(CONFIG_MAP, "x", {"data": {"key": "theirs"}}, manager="rival")
        return process.metric("kubekin_problems_total", reason="Fight")

    cluster.apply(thing("a", config_map("x")))
    with launcher(cluster, tmp_path) as launch:
        process = launch("runtime.targets", "one")
        cluster.wait(lambda: names(cluster), timeout=60)
        cluster.wait(fought)
        process.says("'rival' keeps changing data.key")
