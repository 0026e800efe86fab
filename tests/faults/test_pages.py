"""The pages on faults and promises name real tests, and their example runs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


def cited(text):
    return set(re.findall(r"`(test_\w+)`", text))


@pytest.mark.parametrize("name", ["faults.md", "promises.md"])
def test_every_cited_test_exists(name):
    source = "\n".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    defined = set(re.findall(r"^(?:async )?def (test_\w+)", source, re.MULTILINE))
    assert cited(page(name))
    assert cited(page(name)) - defined == set()


def test_each_of_nine_promises_cites_tests():
    promises = page("promises.md").split("\n## ")[1:]
    assert [bool(cited(promise)) for promise in promises] == [True] * 9


def test_the_example_converges(cluster, tmp_path, monkeypatch):
    example = tmp_path / "example.py"
    code = re.search(r"```python\n(.*?)```", page("faults.md"), re.DOTALL)[1]
    example.write_text(code.replace("cluster=cluster", "cluster=cluster, rounds=3"))
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(example)["test_it_converges"](cluster)
