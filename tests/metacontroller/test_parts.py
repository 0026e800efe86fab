"""Answers, endpoints and the steps of a rollout, without a cluster."""

import asyncio
import time
from email.utils import formatdate

import msgspec
import pytest
from yarl import URL

from kubekin import KubekinError
from kubekin._metacontroller import rollout
from kubekin._metacontroller.answers import CustomizeAnswer, SyncAnswer, read_answer
from kubekin._metacontroller.endpoints import access_for, endpoint_of, url_of
from kubekin._metacontroller.models import ConditionCheck, EndpointConfig, Webhook
from kubekin._metacontroller.webhook import retry_after

KEYS = ["children", "status", "finalized"]
SECRET = {"secretRef": {"name": "s", "namespace": "n"}}
TOKEN = {"secretRef": {"name": "s", "namespace": "n", "key": "token"}}


def webhook(**fields):
    return msgspec.convert(fields, Webhook)


def test_only_strict_answers_mind_unknown_and_repeated_keys():
    for body, complaint in (
        (b'{"finalized": false, "finalized": true}', "repeated key 'finalized'"),
        (b'{"finalized": true, "labels": 1}', "unknown key 'labels'"),
    ):
        assert read_answer(body, SyncAnswer, KEYS, strict=False) == SyncAnswer(finalized=True)
        with pytest.raises(KubekinError, match=complaint):
            read_answer(body, SyncAnswer, KEYS, strict=True)
    unchecked = b'{"children": [{"a": 1, "a": 2.0}], "status": {"b": 1, "b": 2}, "finalized": null}'
    assert repr(read_answer(unchecked, SyncAnswer, KEYS, strict=True).children) == "[{'a': 2}]"
    rule = b'{"apiVersion": "v1", "resource": "pods", "labelSelector": {"app": "a"}}'
    with pytest.raises(KubekinError, match=r"relatedResources\[0\].labelSelector.app"):
        body = b'{"relatedResources": [%s]}' % rule
        read_answer(body, CustomizeAnswer, ["relatedResources"], strict=True)


@pytest.mark.parametrize(
    "body",
    [b"[]", b"{} {}", b'{"status": {"a": NaN}}', b'{"status": {"a": 1e999}}', b"[" * 10**6]
    + [b'{"status": {"a": "%s"}}' % text for text in (b"\xff", b"\\ud800")],
    ids=lambda body: repr(body[:30]),
)
def test_what_is_no_json_object_is_refused(body):
    with pytest.raises(KubekinError, match="JSON"):
        read_answer(body, SyncAnswer, KEYS, strict=False)


def test_the_url_of_a_service():
    service = {"name": "hook", "namespace": "tools"}
    assert url_of(webhook(service=service, path="/sync")) == "http://hook.tools:80/sync"
    secure = service | {"port": 8443, "protocol": "https"}
    assert url_of(webhook(service=secure, path="/")) == "https://hook.tools:8443/"
    assert url_of(webhook(url="http://a/", service=service, path="/b")) == "http://a/"
    with pytest.raises(KubekinError, match="both a service and a path"):
        url_of(webhook(service=service))


@pytest.mark.parametrize(
    ("url", "host", "applies"),
    [
        ("https://Hook.example/", "HOOK.example:443", True),
        ("https://hook.example:443/", "hook.example", True),
        ("http://hook.example:443/", "hook.example", False),
        ("https://hook.example/", "hook.example:80", False),
        ("https://hook.example:8443/", "hook.example:8443", True),
        ("https://[::1]:8443/", "[::1]:8443", True),
        ("https://hook.example.org/", "hook.example", False),
    ],
)
def test_which_endpoint_config_applies(url, host, applies):
    configs = [EndpointConfig(host=host), EndpointConfig(host=host)]
    assert (access_for(webhook(), URL(url), configs) is configs[0]) == applies


def endpoint(value=b"value", url="http://hook/", **fields):
    async def read(kind, reference, key):
        return value

    return asyncio.run(endpoint_of(webhook(url=url, **fields), [], read))


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"authorization": TOKEN, "basicAuth": SECRET}, "keep one"),
        ({"authorization": TOKEN | {"type": " bAsIc "}}, "use basicAuth"),
        ({"authorization": TOKEN, "value": b"two\nlines"}, "one line"),
        ({"basicAuth": SECRET, "value": b"a:b"}, "colon"),
        ({"caBundle": {}}, "exactly one"),
        ({"caBundle": SECRET | {"inline": "pem"}}, "exactly one"),
        ({"clientTLS": SECRET}, "clientTLS is not"),
        ({"url": "http://hook:port/"}, "URL is not valid"),
    ],
)
def test_settings_that_cannot_work(fields, complaint):
    with pytest.raises(KubekinError, match=complaint):
        endpoint(**fields)


def test_a_password_in_a_url_is_used_and_never_shown():
    found = endpoint(url="http://me:secret@hook/sync")
    assert (found.url, found.authorization) == ("http://hook/sync", "Basic bWU6c2VjcmV0")
    assert "secret" not in repr(found)


def test_retry_after_is_at_least_a_second():
    past, future = (formatdate(time.time() + shift, usegmt=True) for shift in (-600, 600))
    assert [retry_after(each) for each in ("7", "0", "", "-1", "1.5", past)] == [7, 1, 1, 1, 1, 1]
    assert 500 < retry_after(future) <= 600


def test_one_child_moves_in_the_hooks_order_and_stale_claims_go():
    a, b, c, d, unwanted = (("", "Pod", name) for name in "abcde")
    done, behind = rollout.Standing(True, None), rollout.Standing(False, "not updated")
    wanted = {d: done, c: behind, b: behind, a: done}
    step = rollout.advance("r", wanted, [a], [[a, b, unwanted], [b, c, d]])
    assert (step.latest, step.older) == ([d, c, a], [[b], []])
    assert list(step.condition.values()) == [
        "Updated",
        "False",
        "RolloutProgressing",
        "updating Pod c",
    ]
    step = rollout.advance("r", wanted, step.latest, step.older)
    assert (step.older, step.condition["message"]) == ([[b], []], "not updated")


def test_what_holds_a_rollout_up():
    def obstacle(status, *, in_place=True, **metadata):
        live = {"metadata": {"generation": 2, **metadata}, "status": status}
        checks = [ConditionCheck(type="Ready", reason="Good")]
        claim = ("", "Pod", "a")
        return rollout.standing_of(claim, live, checks, current=True, in_place=in_place).obstacle

    good = {"conditions": ["junk", {"type": "Ready", "status": "False", "reason": "Good"}]}
    assert obstacle(good) is obstacle(good | {"observedGeneration": 0}) is None
    assert obstacle(good | {"observedGeneration": 1}, in_place=False) is None
    assert "generation" in obstacle(good | {"observedGeneration": 1})
    assert "being deleted" in obstacle(good, deletionTimestamp="now")
    assert "is 'Bad', not 'Good'" in obstacle({"conditions": [{"type": "Ready", "reason": "Bad"}]})
    assert "no condition Ready" in obstacle(None)


def test_the_updated_condition_replaces_the_hooks():
    ours, other = {"type": "Updated", "status": "True"}, {"type": "Ready"}
    assert rollout.with_condition(None, ours) == {"conditions": [ours]}
    status = {"conditions": [{"type": "Updated"}, other], "n": 1}
    assert rollout.with_condition(status, ours) == {"conditions": [ours, other], "n": 1}
    with pytest.raises(KubekinError, match="must be a list"):
        rollout.with_condition({"conditions": {}}, ours)


def test_a_revisions_name_is_always_a_name():
    assert len(rollout.revision_name("p" * 63, "g" * 189, "uid", {})) == 253
    assert rollout.revision_name("services", "", "uid", {}).startswith("services-")
