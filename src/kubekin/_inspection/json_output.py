"""What `-o json` prints. This is a format: see docs/commands.md before changing it.

The records behind it hold "" for an absent text, where the format has null.
"""

import msgspec

from kubekin._inspection.accounts import Claimed, ConditionClaim, Read, Thing
from kubekin._inspection.explanation import Explanation, Story, Tie
from kubekin._inspection.graph import Graph
from kubekin._inspection.plan import Plan
from kubekin._model.kinds import Json

# In a graph's words.
_RELATIONS = {
    "child of": "owns",
    "status from": "status",
    "read by": "reads",
    "missed by": "misses",
}
_STATES = {"in sync": "synced", "kept as it is": "kept"}


def plan_json(plan: Plan) -> Json:
    found: Json = msgspec.to_builtins(plan)
    for change in found["changes"]:
        change["namespace"] = change["namespace"] or None
    return found


def graph_json(graph: Graph) -> Json:
    found: Json = msgspec.to_builtins(graph)
    for node, vertex in zip(found["nodes"], graph.nodes, strict=True):
        node["object"] = _object(vertex.object)
    for link, edge in zip(found["edges"], graph.edges, strict=True):
        link["conditions"] = [_condition(condition) for condition in edge.conditions]
    return found


def explanation_json(explanation: Explanation) -> Json:
    return {
        "subjects": [_subject(story) for story in explanation.stories],
        "relations": [_relation(tie) for tie in explanation.ties],
        "omitted": explanation.left_out,
        "problems": explanation.problems,
    }


def _subject(story: Story) -> Json:
    account = story.account
    return {
        "subject": _object(account.subject),
        "controller": account.controller,
        "causes": account.causes,
        "lastOutsideCause": story.origin,
        "failure": account.failure or None,
        "waitsFor": account.waits_for or None,
        "nextRunInSeconds": account.next_run_in,
        "reads": [_read(read) for read in account.reads],
        "children": [_claim(child) for child in account.children],
        "statuses": [_status(status) for status in account.statuses],
        "history": [{"secondsAgo": age, "message": text} for age, text in story.history],
    }


def _relation(tie: Tie) -> Json:
    return {
        "object": _object(tie.thing),
        "relation": _RELATIONS[tie.how],
        "subject": _object(tie.subject),
        "controller": tie.controller,
        "problem": tie.problem,
    }


def _read(read: Read) -> Json:
    return {
        "query": read.query or None,
        "found": [_object(thing) for thing in read.found],
        "missed": _object(read.missed) if read.missed else None,
        "via": read.via or None,
    }


def _claim(claimed: Claimed) -> Json:
    state = _STATES.get(claimed.state, claimed.state)
    return {"object": _object(claimed.thing), "state": state, "problem": claimed.problem}


def _status(claimed: Claimed) -> Json:
    conditions = [_condition(condition) for condition in claimed.conditions]
    return _claim(claimed) | {"fields": claimed.fields, "conditions": conditions}


def _condition(condition: ConditionClaim) -> Json:
    names = ("type", "status", "reason", "message")
    return {name: getattr(condition, name) or None for name in names}


def _object(thing: Thing) -> Json:
    return {
        "group": thing.group or None,
        "kind": thing.kind,
        "namespace": thing.namespace or None,
        "name": thing.name,
    }
