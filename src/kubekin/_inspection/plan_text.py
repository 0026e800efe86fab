"""A plan for people."""

import difflib
import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from kubekin._engine.redaction import MASK
from kubekin._inspection.differences import Field
from kubekin._inspection.plan import Change, Plan, title_of
from kubekin._inspection.terminal import SIGNS, Terminal, counted, some


def show_plan(plan: Plan, terminal: Terminal, *, offline: bool) -> None:
    for change in plan.changes:
        _show_change(change, terminal, offline=offline)
        terminal.say()
    show_notes(plan.notes, terminal)
    show_problems(plan.problems, terminal)
    if plan.notes or plan.problems:
        terminal.say()
    counts = Counter[str](change.action for change in plan.changes)
    totals = ", ".join(
        counted(counts[action], "status change") if action == "status" else f"{n} to {action}"
        for action in SIGNS
        if (n := counts[action])
    )
    subjects = counted(plan.subjects, "subject")
    if plan.problems:
        known = f" So far: {totals}." if totals else ""
        headline = f"The plan is incomplete: {counted(len(plan.problems), 'problem')}."
        terminal.say((headline, "bold red"), known)
    elif plan.effects and not totals:
        said = "The controllers would write nothing"
        terminal.say((said, "bold"), f", for {subjects}. What the effects would do is unknown.")
    else:
        terminal.say((f"Plan: {totals}" if totals else "No changes", "bold"), f", for {subjects}.")


def show_notes(notes: Iterable[str], terminal: Terminal) -> None:
    for note in notes:
        terminal.say(("note: ", "cyan"), note)


def show_problems(problems: list[str], terminal: Terminal) -> None:
    for problem in problems:
        terminal.say(("problem: ", "bold red"), problem)


def _show_change(change: Change, terminal: Terminal, *, offline: bool) -> None:
    sign, colour = SIGNS[change.action]
    why = ", ".join(change.controllers) + (
        f" for {some(change.subjects)}" if change.subjects else ""
    )
    if not (change.checked or offline or change.action == "delete"):
        why += "; not checked by the server"
    terminal.say(
        (f"{sign} {change.action} ", f"bold {colour}"),
        (title_of(change), "bold"),
        (f"  ({why})", "dim"),
    )
    for field in change.fields:
        _show_field(field, terminal)
    if not change.fields and change.action in ("update", "status"):
        terminal.say(("    no value changes, only kubekin's record of what it declared", "dim"))


def _show_field(field: Field, terminal: Terminal) -> None:
    before, after = field.before, field.after
    if before is None:
        terminal.say((f"    + {field.path}: {_value(after)}", "green"))
    elif after is None:
        terminal.say((f"    - {field.path}: {_value(before)}", "red"))
    elif all(isinstance(side, str) and "\n" in side.strip() for side in (before, after)):
        terminal.say((f"    ~ {field.path}:", "yellow"))
        lines = difflib.unified_diff(before.split("\n"), after.split("\n"), n=2, lineterm="")
        for line in list(lines)[2:]:
            terminal.say((f"        {line}", {"+": "green", "-": "red"}.get(line[0], "dim")))
    else:
        old, new = (_value(before), "red"), (_value(after), "green")
        terminal.say((f"    ~ {field.path}: ", "yellow"), old, " -> ", new)


def _value(value: Any) -> str:
    return MASK if value == MASK else json.dumps(value, ensure_ascii=False)
