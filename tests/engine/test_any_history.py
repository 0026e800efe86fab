"""After any changes, restarts and late events, the result is that of evaluating afresh."""

import msgspec
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

from engine.stepped import Stepped
from engine.support import CONFIG_MAP, SERVICE, THING, Thing, config_map, manifest, thing
from kubekin import Operator, Watch
from kubekin._model.schema import Schema

PLACE = st.integers(0, 1)
SUBJECT = st.tuples(PLACE, st.sampled_from("ab"))
CHILD = st.tuples(PLACE, st.sampled_from("xy"))
CLAIMS = st.dictionaries(CHILD, st.sampled_from("112"), max_size=3)
ANY = st.integers(0, 7)


def operator_for(namespaces):
    operator = Operator("history")
    things, services, maps = (Watch(k, namespaces=namespaces) for k in (Thing, SERVICE, CONFIG_MAP))

    @operator.controller(things, owns=[maps], status=[things, services])
    def make(obj, ctx):
        if obj.spec.fail:
            raise RuntimeError("told to fail")
        served = [child for child in obj.spec.children if ctx.own(child).synced]
        ctx.status(obj, {"count": len(served)})
        if obj.spec.value:
            ctx.condition(
                ctx.require(SERVICE, "board", namespace=namespaces[0]), obj.spec.value, True
            )

    return operator


class History(RuleBasedStateMachine):
    def __init__(self, cluster, schemas):
        super().__init__()
        self.cluster, self.schemas = cluster, schemas
        self.namespaces = [cluster.new_namespace(), cluster.new_namespace()]
        self.subjects = {}  # to their children's contents, and their condition on the board
        self.strangers = {}
        self.ever_claimed = set()  # pairs of a subject and a child
        self.owed = {}  # a subject and child, to the UID that must last while the claim does
        spec = {"clusterIP": "None"}
        cluster.apply(manifest(SERVICE, "board", self.namespaces[0], spec=spec))
        cluster.patch_status(
            SERVICE, "board", {"conditions": [THEIRS]}, namespace=self.namespaces[0]
        )
        self.restart()

    def at(self, address):
        return {"name": address[1], "namespace": self.namespaces[address[0]]}

    def child(self, address):
        return self.cluster.get(CONFIG_MAP, **self.at(address))

    def forgive(self, test):
        self.owed = {pair: uid for pair, uid in self.owed.items() if not test(*pair)}

    @initialize(start=st.dictionaries(SUBJECT, CLAIMS, min_size=2))
    def begin(self, start):
        for subject, claims in start.items():
            self.declare(subject, claims, "A")
        self.check()

    # What people do.

    @rule(subject=SUBJECT, claims=CLAIMS, condition=st.sampled_from([None, "A", "B"]))
    def declare(self, subject, claims, condition):
        children = [config_map(**self.at(child), key=value) for child, value in claims.items()]
        where = self.at(subject)
        self.cluster.apply(thing(where.pop("name"), *children, **where, value=condition))
        self.subjects[subject] = claims, condition
        self.ever_claimed |= {(subject, child) for child in claims}
        self.forgive(lambda whose, child: whose == subject and child not in claims)
        self.forgive(lambda whose, child: whose == subject and self.shares(child, claims[child]))
        self.operator.notice(THING)

    def shares(self, child, content):
        """A sharer that asks for other content gives up its share."""
        sharers = [pair for pair in self.owed if pair[1] == child]
        return len(sharers) > 1 or content != (self.child(child) or {}).get("data", {}).get("key")

    @rule(subject=SUBJECT)
    def break_subject(self, subject):
        if subject in self.subjects:
            self.cluster.patch(Thing, patch={"spec": {"fail": True}}, **self.at(subject))
            self.operator.notice(THING)

    @rule(subject=SUBJECT)
    def delete_subject(self, subject):
        self.cluster.delete(Thing, **self.at(subject))
        self.subjects.pop(subject, None)
        self.forgive(lambda whose, _: whose == subject)
        self.operator.notice(THING)

    @rule(child=CHILD, stranger=st.booleans())
    def delete_or_replace_child(self, child, stranger):
        self.cluster.delete(CONFIG_MAP, **self.at(child))
        self.strangers.pop(child, None)
        self.forgive(lambda _, which: which == child)
        self.operator.notice(CONFIG_MAP)
        if stranger:
            self.strangers[child] = self.cluster.create(config_map(**self.at(child), key="theirs"))

    @rule(child=CHILD)
    def edit_child(self, child):
        if any(which == child for _, which in self.owed):
            self.cluster.patch(CONFIG_MAP, patch={"data": {"key": "edited"}}, **self.at(child))
            self.operator.notice(CONFIG_MAP)

    # What the operator meets.

    @rule()
    def restart(self):
        self.operator = Stepped(self.cluster, operator_for(self.namespaces), self.schemas)
        self.operator.think()

    @rule(which=ANY, relist=st.booleans())
    def catch_up(self, which, relist):
        source = self.operator.sources[which % len(self.operator.sources)]
        self.operator.relist(source) if relist else self.operator.deliver(source, 1)
        self.operator.think()

    @rule(kind=st.sampled_from([THING, THING, CONFIG_MAP]))
    def see(self, kind):
        for source in self.operator.sources:
            if source.kind == kind:
                self.operator.deliver(source)
        self.operator.think()

    @rule(turns=st.lists(st.tuples(ANY, st.sampled_from([False, False, False, True])), min_size=2))
    def work(self, turns):
        for place, lose_answer in turns:
            self.operator.clock.seconds += 0.3
            self.operator.think()
            if self.operator.flights:
                self.operator.send(place, lose_answer=lose_answer)

    @rule()
    def check(self):
        self.operator.settle()
        self.check_nothing_was_lost()
        for subject in self.subjects:
            self.cluster.patch(Thing, patch={"spec": {"fail": False}}, **self.at(subject))
        self.operator.settle()
        self.check_nothing_was_lost()
        leftovers = self.check_the_result()
        afresh = Stepped(self.cluster, operator_for(self.namespaces), self.schemas)
        afresh.settle()
        # A new process cannot know that a stuck subject once shared a child, and may prune it.
        prunable = [(self.namespaces[place], name) for place, name in leftovers]
        assert [w for w in afresh.landed if not (w.verb == "delete" and w.key in prunable)] == []
        self.operator.notice(CONFIG_MAP)

    def check_nothing_was_lost(self):
        assert {child: self.child(child) for child in self.strangers} == self.strangers
        for (_, child), uid in self.owed.items():
            assert self.child(child)["metadata"]["uid"] == uid

    def check_the_result(self):
        """Returns the children that are left over, which only a claimant that is stuck excuses."""
        self.owed, leftovers = {}, []
        for child in {(place, name) for place in (0, 1) for name in "xy"} - self.strangers.keys():
            wanted = {
                s: claims[child] for s, (claims, _) in self.subjects.items() if child in claims
            }
            live = self.child(child)
            assert live or not wanted
            leftovers += [child] if live and not wanted else []
            for subject, content in wanted.items():
                assert live["data"]["key"] in wanted.values()
                if content == live["data"]["key"]:
                    self.owed[subject, child] = live["metadata"]["uid"]
        for subject in self.subjects:
            served = sum(whose == subject for whose, _ in self.owed)
            assert self.cluster.get(Thing, **self.at(subject)).status.count == served
        stuck = {
            subject
            for subject, (claims, _) in self.subjects.items()
            if any((subject, child) not in self.owed for child in claims)
        }
        for child in leftovers:
            assert any((subject, child) in self.ever_claimed for subject in stuck)
        board = self.cluster.get(SERVICE, "board", namespace=self.namespaces[0])
        types = {condition for _, condition in self.subjects.values() if condition}
        assert {each["type"] for each in board["status"]["conditions"]} == {"Theirs", *types}
        return leftovers

    def teardown(self):
        self.check()


THEIRS = {
    "type": "Theirs",
    "status": "True",
    "reason": "Theirs",
    "message": "",
    "lastTransitionTime": "2020-01-01T00:00:00Z",
}


@pytest.mark.parametrize(
    "histories", [5, pytest.param(60, marks=[pytest.mark.sweep, pytest.mark.timeout(900)])]
)
def test_any_history_ends_as_declared(cluster, caplog, histories):
    schemas = {
        kind: Schema.of_kind(
            msgspec.json.encode(cluster.request("GET", f"/openapi/v3/{path}")), kind
        )
        for kind, path in ((THING, f"apis/{THING.api_version}"), (SERVICE, "api/v1"))
    }
    limits = settings(
        max_examples=histories, stateful_step_count=25, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(lambda: History(cluster, schemas), settings=limits)
    assert "kubekin failed" not in caplog.text
