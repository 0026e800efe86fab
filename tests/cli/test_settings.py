"""Typed settings become flags and environment variables."""

import logging
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest

from kubekin import KubekinError, Operator, Struct
from kubekin._cli import flags, target
from kubekin._cli.main import Parser, main
from kubekin._cli.settings import parse_with_operator
from kubekin._runtime.logs import TextFormatter
from kubekin._yaml import load_documents
from kubekin.models.core_v1 import ConfigMap


class Settings(Struct):
    image: str
    """The image, 100% of it."""
    replicas: Annotated[int, msgspec.Meta(ge=1)] = 2
    grace: timedelta = timedelta(seconds=90)
    verbose: bool = False
    labels: dict[str, str] = {}
    zones: list[str] = []
    mode: Literal["fast", "safe"] = "safe"
    folder: Path | None = None


@pytest.fixture
def parse(monkeypatch):
    monkeypatch.setattr(target, "load_operator", lambda _: Operator("my-op", settings=Settings))
    return lambda *words: parse_with_operator(Parser(), ["op.py", *words])[2]


def test_flags_beat_variables_which_beat_defaults(parse, monkeypatch):
    monkeypatch.setenv("MY_OP_IMAGE", "from the variable")
    monkeypatch.setenv("MY_OP_REPLICAS", "3")
    assert parse("--image", "a,b") == Settings(image="a,b", replicas=3)


def test_every_type(parse):
    words = "--grace 1m30.5s --verbose --labels a=1,b=x=y --zones a,b --zones c --folder /x"
    assert parse("--image=007", *words.split()) == Settings(
        image="007",
        grace=timedelta(seconds=90.5),
        verbose=True,
        labels={"a": "1", "b": "x=y"},
        zones=["a", "b", "c"],
        folder=Path("/x"),
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give --image, or set MY_OP_IMAGE"),
        ("--image i --replicas 0", "--replicas: expected `int` >= 1"),
        ("--image i --grace soon", "--grace: expected a duration"),
        ("--image i --verbose=maybe", "--verbose: expected true or false"),
        ("--image i --labels a", "--labels: expected key=value"),
        ("--image i --mode slow", "--mode: expected one of fast,safe"),
        ("--image i --other j", "unrecognized arguments: --other"),
    ],
)
def test_a_bad_setting_is_named(parse, words, message):
    with pytest.raises(KubekinError) as caught:
        parse(*words.split())
    assert message in str(caught.value)


def test_help_describes_them(parse, capsys):
    with pytest.raises(SystemExit):
        parse("--help")
    shown = " ".join(capsys.readouterr().out.split())
    assert "The image, 100% of it. (required; MY_OP_IMAGE)" in shown
    assert "(default: 90s; MY_OP_GRACE)" in shown


def test_a_setting_named_as_a_flag_of_manifests_follows_two_dashes(monkeypatch, capsys):
    operator = Operator("my-op", settings=Settings)
    operator.controller(ConfigMap, name="noop")(lambda subject, ctx: None)
    command = ["manifests", "op.py", "--image=operator", "-n", "ops", "--replicas=3", "--zones=a"]
    monkeypatch.setattr(target, "load_operator", lambda _: operator)
    assert main(command) == 2
    assert "give --image after '--', or set MY_OP_IMAGE" in capsys.readouterr().err
    assert main([*command, "--", "--image", "router", "--zones=b"]) == 0
    spec = load_documents(capsys.readouterr().out.encode(), "output")[-1]["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], container["image"]) == (3, "operator")
    assert container["args"][-3:] == ["--image=router", "--zones=a", "--zones=b"]


@pytest.mark.parametrize("command", ["run", "plan", "manifests --image=i -n=ops"])
def test_a_setting_named_as_a_flag_of_run_is_refused(command, monkeypatch, capsys):
    class Clashing(Struct):
        listen: str = ""

    monkeypatch.setattr(target, "load_operator", lambda _: Operator("a", settings=Clashing))
    assert main([*command.split(), "op.py"]) == 2
    assert "'listen' would hide kubekin's own --listen" in capsys.readouterr().err


@pytest.fixture
def later(monkeypatch):
    """Parses for `run` as a later release has it, with more flags."""
    add_present_flags = flags.add_run_flags

    def add_run_flags(parser):
        add_present_flags(parser)
        parser.add_argument("--mode", type=int, default=7, help="a newcomer")
        parser.add_argument("--image", action="store_true")
        parser.add_argument("--workers", type=int, default=1)

    def parse(*words):
        parser = Parser(prog="kubekin run")
        add_run_flags(parser)
        arguments, _, settings = parse_with_operator(parser, words)
        return (arguments.mode, arguments.image, arguments.workers), settings

    monkeypatch.setattr(flags, "add_run_flags", add_run_flags)
    monkeypatch.setattr(target, "load_operator", {"op.py": Operator("a", settings=Settings)}.get)
    return parse


def test_a_later_flag_gives_way_to_a_setting_and_keeps_its_default(later):
    parsed = later("--workers", "3", "--leader-elect", "op.py", "--mode", "fast", "--image=i")
    assert parsed == ((7, False, 3), Settings(image="i", mode="fast"))


def test_the_help_leaves_out_a_flag_that_gave_way(later, capsys):
    with pytest.raises(SystemExit):
        later("op.py", "--help")
    shown = capsys.readouterr().out
    assert "A_MODE" in shown and "a newcomer" not in shown


def test_text_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "a\nERROR \x1b[2J", "levelname": "INFO", "subject": "s"})
    assert TextFormatter(colour=False).format(record).endswith(r"INFO    [s] a\nERROR \x1b[2J")
