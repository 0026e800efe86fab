import json
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubekin import KubekinError
from kubekin._yaml import MAX_BYTES, dump_documents, load_documents, reader

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
THING = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}}
SCALARS = """
    = y Y yes Yes yEs n N no on On ON oN off true True tRue false ~ null Null NULL nULL
    0 -0 +0 00 08 09.5 010 -010 0o7 0O7 0o8 0x1F 0X1f -0x1f 0x 0b11 0B11 -0b11 0b2 0b-1 1_000 1__0
    _1 1_ 0_7 0x_f +12 1e3 1E6 1e+3 1e-3 1.e3 1. .5 -.5 +.5 .5e3 ._5 .5_0 .5_ . .. 1.0 -0.0 1.5 1e
    1e20 1e21 1e999 1e-999 1.2.3 0x1p3 9223372036854775807 9223372036854775808
    -9223372036854775808 -9223372036854775809 18446744073709551616 0xFFFFFFFFFFFFFFFFF
    1.234567890123456789e18 2001-01-02 2001-01-02T03:04:05Z 1:30 190:20:30.15 inf nan .Nan
    500m 1Gi 1,000 <<x ١٢ +
""".split()  # noqa: SIM905
KEYS = "on n 1 010 0x10 1.5 1.0 1e3 1e6 123456.7 1e-5 0.1234567891 .inf .nan 1e40 2001-01-02 ="
SPECS = {
    "scalars": "".join(f"  - {text}\n" for text in SCALARS),
    "keys": "".join(f"  - {key}: a\n" for key in KEYS.split()),
    "tags": "  [!!str 1, !!int '2', !!float 3, !!bool 'y', !!binary aGk=, !mine 4, ! 5, !!null '']",
    "anchors": "  a: &a {x: [1], z: &s text}\n  b: *a\n  c: *s\n  d: &s other\n  e: *s\n",
    "merges": (
        "  a: &a {p: 1, q: 1}\n  b: &b {q: 2, r: 2}\n"
        "  after: {<<: *a, p: 3}\n  before: {p: 3, <<: *a}\n  many: {<<: [*a, *b]}\n"
        "  quoted: {'<<': *a}\n  value: <<\n"
    ),
    "repeated key": "  a: 1\n  a: 2\n",
    "blocks": "  a: |\n    x\n    ---\n\n  b: >-\n    x\n    y # z\n  c: |+\n   x\n\n  d: |\n   e",
    "escapes": "  [\"\\x41\\u00e9\\U0001F600\\t\\N\", 'it''s', é😀, a#b] # comment",
}
JSON_THING = json.dumps({**THING, "spec": [1.5, "😀/\x7f", 2**70, None]}, indent="\t")
BLOCK = HEAD + "spec: |\n  é\n  b\n"
FILES = {
    **{name: f"{HEAD}spec:\n{spec}".encode() for name, spec in SPECS.items()},
    "empty documents": f"---\n# no\n---\n{HEAD}--- # x\n\n---\nnull\n---\n{HEAD}...\n---".encode(),
    "bom": BLOCK.encode("utf-8-sig"),
    "joined boms": b"---\n".join([BLOCK.encode("utf-8-sig")] * 2),
    "crlf": f"{BLOCK}---\n{BLOCK}".replace("\n", "\r\n").encode(),
    "utf-16le": f"\ufeff{BLOCK}---\n{BLOCK}".encode("utf-16-le"),
    "utf-16be": f"\ufeff{BLOCK}".encode("utf-16-be"),
    "json": JSON_THING.encode(),
    "json with bom": JSON_THING.encode("utf-8-sig"),
    "concatenated json": f"{JSON_THING}{JSON_THING}\n{JSON_THING}".encode(),
    "json then yaml": f"{JSON_THING}\n---\n{HEAD}".encode(),
    "lone surrogate": json.dumps({**THING, "spec": "\ud800"}).encode(),
    "flow yaml": b"{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: on}",
}


@pytest.fixture
def kubectl_reads(control_plane, tmp_path):
    def read(data):
        (tmp_path / "file").write_bytes(data)
        command = [control_plane.kubectl, "--kubeconfig", control_plane.kubeconfig, "patch"]
        command += ["--local", "--type=merge", "--patch={}", "-ojson", "-f", tmp_path / "file"]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(b"[%b]" % done.stdout.replace(b"\n}\n{", b"},{"))

    return read


def exactly(value):
    """Unlike ==, this tells 1 from 1.0 and True."""
    return json.dumps(value, sort_keys=True, indent=0)


@pytest.mark.parametrize("name", FILES)
def test_reads_the_same_json_as_kubectl(name, kubectl_reads):
    ours, theirs = load_documents(FILES[name], name), kubectl_reads(FILES[name])
    if name == "scalars":
        # kubectl prints a float such as 1e20 without an exponent.
        theirs[0]["spec"] = [
            float(v) if isinstance(v, int) and not -(2**63) <= v < 2**63 else v
            for v in theirs[0]["spec"]
        ]
    assert exactly(ours) == exactly(theirs)


def test_kubectl_reads_back_what_is_written(kubectl_reads):
    strings = [*SCALARS, "<<", "", " a", "a\n", "a \nb", "\n\n", "---", "a\n---\nb", "\x85\u2028\r"]
    spec = {"values": strings, "keys": dict.fromkeys(strings, 1), "other": [1e-7, 1e30, None, True]}
    documents = [{**THING, "spec": spec}, {**THING, "spec": "kept\n\n"}, THING]
    text = dump_documents(documents)
    assert exactly(kubectl_reads(text.encode())) == exactly(documents)
    assert list(yaml.safe_load_all(text)) == documents


TEXT = st.text() | st.text("01ex._-+:# \n\t'\"yn<") | st.sampled_from(SCALARS)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e15, 1e15) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=3))
def test_what_is_written_reads_back(documents):
    assert load_documents(dump_documents(documents).encode(), "out") == documents


def test_output_has_no_anchors_and_keeps_key_order():
    shared = {"b": 1, "a": 2}
    assert dump_documents([[shared, shared]]) == "- b: 1\n  a: 2\n- b: 1\n  a: 2\n"


def test_aliases_are_copies():
    [document] = load_documents(b"a: &x {k: [1]}\nb: *x", "f")
    document["b"]["k"].append(2)
    assert document["a"] == {"k": [1]}


@pytest.mark.parametrize("parser", [reader._PARSER, yaml.BaseLoader], ids=["default", "python"])
@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"a: 1\n---\nb: hunter2: c\n", 3, "not valid YAML"),
        (b"a:\n\tb: hunter2\n", 2, "spaces, not tabs"),
        (b'a: 1\nb: "hunter2\nc: 1\n', 2, "not valid YAML"),
        (b"a: 1\nhunter2\nc: 1\n", 2, "not valid YAML"),
        (b"a: !hunter2!x 1\n", 1, "not valid YAML"),
        (b"a: 1\nb: *hunter2\n", 2, "alias"),
        (b"a: &hunter2 [*hunter2]\n", 1, "alias"),
        (b"a: !!int hunter2\n", 1, "not a !!int"),
        (b"a: !!binary hunter2\n", 1, "not base64"),
        (b"a:\n  <<: hunter2\n", 2, "needs a mapping"),
        (b"a: {{ hunter2 }}\n", 1, "quote it"),
        (b"null: hunter2\n", 1, "quote it"),
        (b"a: 1\nb: .inf\n", 2, "infinity"),
        (b'{"a": 1e999}', 1, "infinity"),
        (b"a: 1\nb: hunter2\xe9\n", 2, "UTF-8"),
        ("a: hunter2".encode("utf-16-le"), 1, "UTF-8"),
        (b"a: 1\nb: hunter2\x1b\n", 2, "control character"),
        (b'{"a": 1}\n{"b":\n "hunter2" "c"}', 3, "not valid JSON"),
        (b'{\n"a": "hunter2",\n', 2, "not valid JSON"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause_but_no_value(data, line, cause, parser, monkeypatch):
    monkeypatch.setattr(reader, "_PARSER", parser)
    with pytest.raises(KubekinError, match=f"^my.yaml, line {line}: .*{cause}") as raised:
        load_documents(data, "my.yaml")
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_input_past_a_limit_is_refused():
    laughs = "a0: &a0 [x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)
    )
    tower = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    for text, cause in [
        ("#" * (MAX_BYTES + 1), "larger than 32 MiB"),
        ("[" * 10**6, "nested more than 128"),
        ("- " * 10**6, "nested more than 128"),
        ('{"a":' * 10**5, "nested more than 128"),
        ('{"a":' * 129 + "1" + "}" * 129, "nested more than 128"),
        (tower, "nested more than 128"),
        (laughs, "aliases expand"),
        (f"a: &a {'x' * 10**6}\nb: [{'*a,' * 100}]", "aliases expand"),
    ]:
        with pytest.raises(KubekinError, match=cause):
            load_documents(text.encode(), "f")
    assert load_documents(b"[" * 128 + b"]" * 128, "f")
