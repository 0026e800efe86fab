"""Scripts read what `plan` and `graph` print, and `explain` asks operators of other releases.

Add keys and words freely, but take none away. tools/test_explain.py pins what `explain` prints.
"""

import pytest
from msgspec import inspect as types

from kubekin._inspection.explanation import Explanation
from kubekin._inspection.graph import Graph
from kubekin._inspection.plan import Plan

THING = "kind name namespace group"
CONDITION = "type status reason message"
CLAIMED = "thing state problem fields conditions"
# By path, an object's keys or the words that a value can be.
PLAN = {
    "": "changes problems notes effects subjects",
    ".changes[]": "action apiVersion kind namespace name controllers subjects fields checked",
    ".changes[].action": "create update replace delete status",
    ".changes[].fields[]": "path before after",
}
GRAPH = {
    "": "nodes edges problems",
    ".nodes[]": "id object role controllers troubles",
    ".nodes[].object": THING,
    ".nodes[].role": "subject child related missing",
    ".edges[]": "source target relation controller conditions problem",
    ".edges[].relation": "reads misses owns status",
    ".edges[].conditions[]": CONDITION,
}
ANSWER_TO_EXPLAIN = {
    "": "stories ties leftOut problems",
    ".stories[]": "account origin history",
    ".stories[].account": """controller subject causes reads children statuses waitsFor failure
        nextRunIn""",
    ".stories[].account.subject": THING,
    ".stories[].account.reads[]": "query found missed via",
    ".stories[].account.reads[].found[]": THING,
    ".stories[].account.reads[].missed": THING,
    ".stories[].account.children[]": CLAIMED,
    ".stories[].account.children[].thing": THING,
    ".stories[].account.children[].conditions[]": CONDITION,
    ".stories[].account.statuses[]": CLAIMED,
    ".stories[].account.statuses[].thing": THING,
    ".stories[].account.statuses[].conditions[]": CONDITION,
    ".ties[]": "thing how controller subject problem",
    ".ties[].thing": THING,
    ".ties[].subject": THING,
}


def words_in(shape, path=""):
    match shape:
        case types.StructType():
            for field in shape.fields:
                yield path, field.encode_name
                yield from words_in(field.type, f"{path}.{field.encode_name}")
        case types.LiteralType():
            yield from ((path, value) for value in shape.values)
        case types.ListType():
            yield from words_in(shape.item_type, f"{path}[]")
        case types.UnionType():
            for each in shape.types:
                yield from words_in(each, path)


@pytest.mark.parametrize(
    ("model", "pinned"), [(Plan, PLAN), (Graph, GRAPH), (Explanation, ANSWER_TO_EXPLAIN)]
)
def test_the_keys(model, pinned):
    expected = {(path, word) for path, words in pinned.items() for word in words.split()}
    assert set(words_in(types.type_info(model))) == expected
