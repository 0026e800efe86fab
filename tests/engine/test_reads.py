"""A change wakes those who read it, and nobody else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.driver import Driver
from engine.support import CONFIG_MAP, SECRET, Thing, config_map, manifest, run_once, thing
from kubekin import Kind, Operator, derived, index
from kubekin.models.meta_v1 import LabelSelector, LabelSelectorRequirement
from kubekin.testing import simulate


class Reading:
    """Runs `read(thing, ctx)` for each Thing, and keeps the results."""

    def __init__(self, read):
        operator = Operator("reading")
        self.results, self._ran = {}, []

        @operator.controller(Thing, reads=[CONFIG_MAP])
        def run(obj, ctx):
            self._ran.append(obj.metadata.name)
            self.results[obj.metadata.name] = read(obj, ctx)

        self.driver = Driver(operator)
        self.engine, self.put, self.delete = self.driver.engine, self.driver.put, self.driver.delete

    def ran(self):
        self.driver.run()
        ran, self._ran = sorted(self._ran), []
        return ran


def names(objects):
    return [f"{o['metadata']['namespace']}/{o['metadata']['name']}" for o in objects]


@index(CONFIG_MAP)
def by_colour(config_map):
    return config_map["data"]["colours"].split()


@derived
def number(ctx, name):
    found = ctx.get(CONFIG_MAP, name, namespace="one")
    return found["data"]["n"] if found else 0


@derived
def follow(ctx, name):
    """The end of a chain of references."""
    found = ctx.get(CONFIG_MAP, name, namespace="one")
    return follow(ctx, found["data"]["next"]) if found else name


def test_a_hit_and_a_miss_are_tracked():
    reading = Reading(lambda obj, ctx: ctx.get(CONFIG_MAP, obj.spec.value))
    for name in "abc":
        reading.put(Thing, name, spec={"value": "y" if name == "c" else "x"})
    assert reading.ran() == ["a", "b", "c"]
    reading.put(CONFIG_MAP, "x")
    assert reading.ran() == ["a", "b"]
    reading.put(CONFIG_MAP, "x", namespace="two")
    assert reading.ran() == []
    reading.put(Thing, "a", spec={"value": "y"})
    assert reading.ran() == ["a"]
    reading.delete(CONFIG_MAP, "x")
    assert reading.ran() == ["b"]


def test_a_change_outside_the_model_wakes_nobody():
    reading = Reading(lambda obj, ctx: ctx.get(CONFIG_MAP, "x"))
    reading.put(Thing, "a", spec={"undeclared": 1})
    reading.put(CONFIG_MAP, "x", data={})
    reading.ran()
    reading.put(Thing, "a", spec={"undeclared": 2})
    reading.put(CONFIG_MAP, "x", data={})
    assert reading.ran() == []
    assert "resourceVersion" not in reading.results["a"]["metadata"]


def test_relabelling_wakes_the_old_selector_and_the_new():
    reading = Reading(
        lambda obj, ctx: names(ctx.list(CONFIG_MAP, labels={"for": obj.metadata.name}))
    )
    for name in "abc":
        reading.put(Thing, name)
    reading.put(CONFIG_MAP, "x", labels={"for": "a"})
    reading.ran()
    reading.put(CONFIG_MAP, "x", labels={"for": "b"})
    assert reading.ran() == ["a", "b"]
    assert reading.results == {"a": [], "b": ["one/x"], "c": []}


SELECTORS = {
    "all": (None, lambda labels: True),
    "equal": ({"k": "1"}, lambda labels: labels.get("k") == "1"),
    "unequal": ("k!=1", lambda labels: labels.get("k") != "1"),
    "in": ("k in (1, 2), !j", lambda labels: labels.get("k") in ("1", "2") and "j" not in labels),
    "exists": (
        LabelSelector(match_expressions=[LabelSelectorRequirement(key="j", operator="Exists")]),
        lambda labels: "j" in labels,
    ),
    "untyped": ({"matchLabels": {"j": "2"}}, lambda labels: labels.get("j") == "2"),
}
LABELS = st.dictionaries(st.sampled_from("kj"), st.sampled_from("123"))
PLACES = st.tuples(st.sampled_from(["one", "two"]), st.sampled_from("xyz"))


@given(st.lists(st.tuples(PLACES, st.none() | LABELS), max_size=12), st.sampled_from([None, "one"]))
def test_lists_stay_true_through_any_changes(changes, namespace):
    def read(obj, ctx):
        labels = SELECTORS[obj.metadata.name][0]
        return names(ctx.list(CONFIG_MAP, namespace=namespace, labels=labels))

    reading, stored = Reading(read), {}
    for name in SELECTORS:
        reading.put(Thing, name)
    for place, labels in changes:
        if labels is None:
            stored.pop(place, None)
            reading.delete(CONFIG_MAP, place[1], namespace=place[0])
        else:
            stored[place] = labels
            reading.put(CONFIG_MAP, place[1], namespace=place[0], labels=labels)
        reading.ran()
        seen = sorted(place for place in stored if namespace in (None, place[0]))
        assert reading.results == {
            name: ["/".join(place) for place in seen if test(stored[place])]
            for name, (_, test) in SELECTORS.items()
        }
    for name in SELECTORS:
        reading.delete(Thing, name)
    assert (reading.engine.reads.readers, reading.engine.reads.queries) == ({}, {})


def test_an_index_wakes_the_keys_that_an_object_had_or_has():
    reading = Reading(lambda obj, ctx: names(ctx.lookup(by_colour, obj.metadata.name)))
    for name in ("red", "green", "blue"):
        reading.put(Thing, name)
    reading.put(CONFIG_MAP, "x", data={"colours": "red"})
    reading.ran()
    reading.put(CONFIG_MAP, "x", data={"colours": "green"})
    assert reading.ran() == ["green", "red"]
    assert reading.results == {"red": [], "green": ["one/x"], "blue": []}


def test_an_object_whose_index_function_raises_stays_where_it_was(caplog):
    reading = Reading(lambda obj, ctx: names(ctx.lookup(by_colour, "red")))
    reading.put(Thing, "a")
    reading.put(CONFIG_MAP, "x", data={"colours": "red"})
    reading.ran()
    reading.put(CONFIG_MAP, "x", data={})
    reading.ran()
    assert reading.results == {"a": ["one/x"]}
    assert not reading.engine.controllers[0].subjects["one", "a"].complete
    assert "ConfigMap one/x could not be indexed: KeyError: 'colours'" in caplog.text


def test_a_derived_function_runs_once_and_an_equal_result_wakes_nobody():
    computed = []

    @derived
    def parity(ctx):
        computed.append(number(ctx, "x") + number(ctx, name="y"))
        return computed[-1] % 2

    reading = Reading(lambda obj, ctx: parity(ctx))
    for name in "ab":
        reading.put(Thing, name)
    assert reading.ran() == ["a", "b"]
    reading.put(CONFIG_MAP, "x", data={"n": 0, "other": 1})
    assert (reading.ran(), computed) == ([], [0])
    reading.put(CONFIG_MAP, "x", data={"n": 1})
    reading.put(CONFIG_MAP, "y", data={"n": 1})
    assert (reading.ran(), computed) == ([], [0, 2])
    reading.put(CONFIG_MAP, "y", data={"n": 2})
    assert (reading.ran(), reading.results) == (["a", "b"], {"a": 1, "b": 1})


def test_a_cycle_is_named_and_recovers(caplog):
    reading = Reading(lambda obj, ctx: follow(ctx, "x"))
    reading.put(Thing, "a")
    reading.put(CONFIG_MAP, "x", data={"next": "y"})
    reading.put(CONFIG_MAP, "y", data={"next": "x"})
    reading.ran()
    assert "in a cycle: follow('x') -> follow('y') -> follow('x')" in caplog.text
    reading.put(CONFIG_MAP, "y", data={"next": "end"})
    reading.ran()
    assert reading.results == {"a": "end"}


@given(st.lists(st.lists(st.tuples(st.sampled_from("wxyz"), st.sampled_from("wxyz-")), max_size=3)))
def test_derived_chains_stay_true_and_are_freed(rounds):
    def end_of(name):
        seen = set()
        while name in links and name not in seen:
            seen.add(name)
            name = links[name]
        return "cycle" if name in links else name

    def read(obj, ctx):
        try:
            return follow(ctx, obj.metadata.name)
        except Exception as error:
            return "cycle" if "cycle" in str(error) else error

    reading, links = Reading(read), {}
    for name in "wx":
        reading.put(Thing, name)
    for changes in rounds:
        for name, to in changes:
            if to == "-":
                links.pop(name, None)
                reading.delete(CONFIG_MAP, name)
            else:
                links[name] = to
                reading.put(CONFIG_MAP, name, data={"next": to})
        reading.ran()
        assert reading.results == {name: end_of(name) for name in "wx"}
    for name in "wx":
        reading.delete(Thing, name)
    assert (reading.engine.controllers[0].nodes, reading.engine.reads.readers) == ({}, {})


def test_a_derived_value_that_cannot_be_compared_counts_as_changed():
    class Table:
        __hash__ = None

        def __eq__(self, other):
            raise ValueError("the truth value is ambiguous")

    table = derived(lambda ctx: (Table(), number(ctx, "x")))
    reading = Reading(lambda obj, ctx: table(ctx)[1])
    reading.put(Thing, "a")
    reading.ran()
    reading.put(CONFIG_MAP, "x", data={"n": 1})
    assert (reading.ran(), reading.results) == (["a"], {"a": 1})


MISTAKES = {
    "add it to reads=[...]": lambda obj, ctx: ctx.list(Kind("v1", "Pod")),
    "add it to owns=[...]": lambda obj, ctx: ctx.own({"apiVersion": "v1", "kind": "Pod"}),
    "add it to status=[...]": lambda obj, ctx: ctx.condition(obj, "Ready", True),
    "has no name: set metadata.name": lambda obj, ctx: ctx.own(config_map("")),
    "needs 'apiVersion' and 'kind'": lambda obj, ctx: ctx.own({"metadata": {"name": "x"}}),
    "declared twice": lambda obj, ctx: [ctx.own(config_map("x", a=a)) for a in "12"],
    "is not a label selector": lambda obj, ctx: ctx.list(Thing, labels="a b"),
    "must be hashable": lambda obj, ctx: number(ctx, []),
    "JSON has no nan": lambda obj, ctx: ctx.own(config_map("x", a=float("nan"))),
    "returned an iterator": lambda obj, ctx: derived(lambda ctx: iter([]))(ctx),
    "cannot name a ConfigMap": lambda obj, ctx: ctx.own(config_map("a/b")),
    "needs a reason": lambda obj, ctx: ctx.event(None, "hello"),
    "returned a value": lambda obj, ctx: {"status": "as kopf would"},
}


@pytest.mark.parametrize(("message", "function"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_gets_one_line_that_names_the_mend(message, function, caplog):
    operator = Operator("mistaken")
    operator.controller(Thing, name="make", owns=[CONFIG_MAP])(function)
    driver = Driver(operator)
    driver.put(Thing, "a")
    driver.run()
    (record,) = caplog.records
    assert (message in record.getMessage(), record.traceback) == (True, "")


def test_a_star_for_a_namespace_is_refused_and_prunes_nothing():
    operator = Operator("copies")

    @operator.controller(Thing, reads=[SECRET], owns=[CONFIG_MAP])
    def copy(obj, ctx):
        for each in ctx.list(SECRET, namespace=obj.spec.value):
            ctx.own(config_map(each["metadata"]["name"]))

    sim = simulate(operator, [thing("a", value="default"), manifest(SECRET, "s")], strict=False)
    sim.patch(Thing, "a", {"spec": {"value": "*"}})
    assert len(sim.children(CONFIG_MAP)) == 1
    assert "leave namespace out" in sim.events("a")[-1].message


@pytest.mark.parametrize("reads", [[], [CONFIG_MAP]])
def test_a_wait_for_a_kind_that_is_only_owned_says_what_to_declare(reads, cluster, caplog):
    operator = Operator("waits")

    @operator.controller(Thing, reads=reads, owns=[CONFIG_MAP])
    def need(obj, ctx):
        ctx.require(CONFIG_MAP, "theirs")

    cluster.apply(thing("a"))
    with caplog.at_level("INFO"):
        run_once(operator, cluster)
    [said] = [each for each in caplog.messages if each.startswith("waiting for ConfigMap theirs")]
    assert ("add ConfigMap to reads=[...]" in said) == (not reads)


def test_a_reason_that_is_not_one_word_draws_a_warning(caplog):
    operator = Operator("wordy")

    @operator.controller(Thing, status=[Thing])
    def report(obj, ctx):
        ctx.condition(obj, "example.com/Fine", True, reason="All_Good:1,2")
        ctx.condition(obj, "Ready", False, reason="Not ready yet")

    simulate(operator, [thing("a")])
    [said] = caplog.messages
    assert "the reason of the condition 'Ready'" in said
