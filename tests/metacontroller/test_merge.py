"""The three-way merge, and JSON as Go writes it."""

import json
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubekin import KubekinError
from kubekin._metacontroller.golang import marshal, seconds
from kubekin._metacontroller.merge import LAST_APPLIED, annotated, equal, merge, updated

# Few keys and values, so that the three sides often meet.
KEYS = st.sampled_from(["a", "b", "name", "port"])
SCALARS = st.sampled_from([None, True, 1, 1.0, 2, "1", "x"])
NAMES = st.sampled_from("xyz")


def named_lists(values):
    items = st.dictionaries(NAMES, st.dictionaries(st.sampled_from("ab"), values, max_size=2))
    return items.map(lambda found: [rest | {"name": name} for name, rest in found.items()])


VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.dictionaries(KEYS, inner, max_size=3) | st.lists(inner, max_size=3) | named_lists(inner)
    ),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=3)


def whole(spec):
    return {"metadata": {"name": "a"}, "spec": spec}


def stored(spec, last):
    return annotated(whole(spec), marshal(whole(last)))


@given(OBJECTS, OBJECTS, OBJECTS)
def test_an_updated_child_no_longer_differs(live, last, desired):
    before = deepcopy((live, last, desired))
    child = stored(live, last)
    child = updated(child, whole(desired)) or child
    assert updated(child, whole(desired)) is None
    assert (live, last, desired) == before


@given(OBJECTS)
def test_a_new_child_does_not_differ_though_the_server_dropped_its_nulls(desired):
    def kept(value):
        if isinstance(value, dict):
            return {key: kept(item) for key, item in value.items() if item is not None}
        return [kept(item) for item in value] if isinstance(value, list) else value

    assert updated(stored(kept(desired), desired), whole(desired)) is None


@given(OBJECTS, OBJECTS, VALUES)
def test_foreign_keys_survive_in_every_object_that_is_still_desired(last, desired, theirs):
    def with_foreign(value):
        if not isinstance(value, dict):
            return value
        return {key: with_foreign(item) for key, item in value.items()} | {"theirs": theirs}

    def check(live, wanted, merged):
        assert merged["theirs"] == theirs
        for key in wanted:
            if isinstance(live.get(key), dict) and isinstance(wanted[key], dict):
                check(live[key], wanted[key], merged[key])

    live = with_foreign(last)
    merged = merge(live, last, desired)
    check(live, desired, merged)
    assert merged.keys() == {*desired, "theirs"}


@given(named_lists(SCALARS), named_lists(SCALARS), st.integers(0, 3))
def test_a_foreign_item_survives_and_items_keep_their_order(last, desired, place):
    theirs = {"name": "sidecar", "image": "theirs"}
    live = [*last[:place], theirs, *last[place:]]
    merged = merge(live, last, desired)
    wanted = [item["name"] for item in desired]
    survivors = [item["name"] for item in live if item is theirs or item["name"] in wanted]
    assert [item["name"] for item in merged] == list(dict.fromkeys(survivors + wanted))
    assert all(item in merged for item in (theirs, *desired))


DNS = [{"port": 53, "name": "tcp"}, {"port": 53, "name": "udp"}]


@pytest.mark.parametrize(
    ("live", "last", "desired", "merged"),
    [
        ({"a": {"ours": 1, "theirs": 1}}, {"a": {"ours": 1}}, {}, {}),
        ({"a": {"ours": 1, "theirs": 1}}, {"a": {"ours": 1}}, {"a": None}, {"a": {"theirs": 1}}),
        ([1, 2], [1], [3], [3]),
        ([1, 2], [1], "text", []),
        (1, None, {"a": 1}, {"a": 1}),
        ([{"port": 1, "x": 1}], None, [{"port": "1"}], [{"port": "1", "x": 1}]),
        ([{"port": 1, "name": "a", "x": 1}], [], [{"port": 1, "name": "b"}], None),
        ([each | {"x": 1} for each in DNS], DNS, DNS, [each | {"x": 1} for each in DNS]),
        ([{"port": 53, "x": 1}], [], [{"port": 53}, {"port": 53}], [{"port": 53}, {"port": 53}]),
    ],
)
def test_merges(live, last, desired, merged):
    by_port = [{"port": 1, "name": "b", "x": 1}]
    assert merge(live, last, desired) == (by_port if merged is None else merged)


def test_a_merge_key_may_be_an_object():
    ours, theirs = ({"port": {"number": number}} for number in (80, 443))
    live = [ours | {"default": 1}, theirs]
    assert merge(live, [ours], [ours]) == live
    defaulted = [{"path": {"type": "Prefix", "value": "/"}}]
    sent = [{"path": {"value": "/"}}]
    assert merge(defaulted, sent, sent) == sent


def test_what_differs():
    assert equal(1, 1.0) and not equal(True, 1) and not equal([0], [False])
    assert updated(stored({"a": 1}, {"a": 1}), whole({"a": 1.0})) is None
    assert updated(stored({"a": 1}, {"a": True}), whole({"a": True}))["spec"]["a"] is True
    adopted = updated(whole({"a": 1}), whole({"a": 1}))
    assert adopted["metadata"]["annotations"] == {
        LAST_APPLIED: '{"metadata":{"name":"a"},"spec":{"a":1}}'
    }


def test_status_and_system_metadata_are_never_the_hooks():
    live = {"metadata": {"name": "a", "uid": "real"}, "status": {"real": 1}}
    desired = {"metadata": {"name": "a", "uid": "old", "generation": 7}, "status": {"wish": 1}}
    merged = updated(live, desired)
    del merged["metadata"]["annotations"]
    assert merged == live


@pytest.mark.parametrize("text", ["{", "[]", "[" * 100_000])
def test_a_malformed_annotation_is_an_error(text):
    with pytest.raises(KubekinError, match="remove the annotation"):
        updated(annotated(whole({}), text), whole({}))


def test_json_is_spelt_as_go_spells_it():
    value = {
        "é": [1.0, 0.5, -0.0, 1e20, 1e21, 1e-6, 1.5e-7, 1e-10, 10**18],
        "Z": '<a>&\u2028\u2029"\\\n\x01😀',
        "a": [None, True, {}],
    }
    assert marshal(value) == (
        '{"Z":"\\u003ca\\u003e\\u0026\\u2028\\u2029\\"\\\\\\n\\u0001😀","a":[null,true,{}],'
        '"é":[1,0.5,-0,100000000000000000000,1e+21,0.000001,1.5e-7,1e-10,1000000000000000000]}'
    )


@given(st.dictionaries(st.text(), st.text() | st.floats(allow_nan=False, allow_infinity=False)))
def test_go_json_reads_back(value):
    assert json.loads(marshal(value), parse_int=float) == value


def test_durations():
    texts = ["0", "500ms", "1m30s", "1.5h", "-2s", "+.5s", "1000µs"]
    assert list(map(seconds, texts)) == pytest.approx([0, 0.5, 90, 5400, -2, 0.5, 0.001])
    for text in ("", "10", "s", "1d", "1 s", "--1s", "1s,", "9" * 400 + "h", "1s" * 50 + "x"):
        with pytest.raises(KubekinError, match="is not a duration"):
            seconds(text)
