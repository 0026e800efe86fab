"""An explanation for people."""

from collections.abc import Iterable, Sequence

from kubekin._inspection.accounts import Claimed, Read
from kubekin._inspection.explanation import Explanation, Story
from kubekin._inspection.terminal import Piece, Terminal, some

_GUTTER = 13
_MOST_ROWS = 30


def show_explanation(explanation: Explanation, terminal: Terminal) -> None:
    sections = 0

    def heading(*pieces: Piece) -> None:
        nonlocal sections
        if sections:
            terminal.say()
        sections += 1
        terminal.say(*pieces)

    for story in explanation.stories:
        account = story.account
        heading((str(account.subject), "bold"), (f"  ({account.controller})", "dim"))
        _show_story(story, terminal)
    for thing in dict.fromkeys(tie.thing for tie in explanation.ties):
        heading((str(thing), "bold"))
        for tie in (tie for tie in explanation.ties if tie.thing == thing):
            row = [str(tie.subject), (f"  ({tie.controller})", "dim"), *_trouble(tie.problem)]
            _rows(terminal, tie.how, [row])
    if explanation.left_out:
        terminal.say((f"  and {explanation.left_out} more", "dim"))
    if explanation.problems:
        heading(("The operator", "bold"))
        _rows(terminal, "problems", [[(text, "red")] for text in explanation.problems])


def _show_story(story: Story, terminal: Terminal) -> None:
    account = story.account
    causes = [[cause] for cause in account.causes]
    if story.origin not in (None, *account.causes):
        causes.append([f"which followed {story.origin}"])
    _rows(terminal, "ran after", causes)
    if account.failure:
        _rows(terminal, "failed", [[(account.failure, "red")]])
    if account.waits_for:
        _rows(terminal, "waits for", [[(account.waits_for, "yellow")]])
    if account.next_run_in is not None:
        _rows(terminal, "runs again", [[f"in {_duration(account.next_run_in)}"]])
    _rows(terminal, "read", [_read(read) for read in account.reads if not read.missed])
    _rows(terminal, "missed", [_read(read) for read in account.reads if read.missed])
    _rows(terminal, "owns", [_claimed(child) for child in account.children])
    _rows(terminal, "status of", [row for claim in account.statuses for row in _status(claim)])
    ages = [(f"{_duration(age)} ago", text) for age, text in story.history]
    width = max((len(age) for age, _ in ages), default=0)
    _rows(terminal, "history", [[(age.rjust(width), "dim"), f"  {text}"] for age, text in ages])


def _rows(terminal: Terminal, label: str, rows: Sequence[Sequence[Piece]]) -> None:
    for at, row in enumerate(rows[:_MOST_ROWS]):
        terminal.say((f"  {'' if at else label:<{_GUTTER}}", "cyan"), *row)
    if len(rows) > _MOST_ROWS:
        terminal.say((f"  {'':<{_GUTTER}}and {len(rows) - _MOST_ROWS} more", "dim"))


def _read(read: Read) -> list[Piece]:
    via = (f"  via {read.via}" if read.via else "", "dim")
    if read.missed:
        return [(str(read.missed), "yellow"), via]
    if not read.query:
        return [str(read.found[0]), via]
    return [f"{read.query}: {some([thing.place for thing in read.found], 5) or 'none'}", via]


def _claimed(claimed: Claimed) -> list[Piece]:
    colour = {"in sync": "green", "stuck": "red"}.get(claimed.state, "yellow")
    return [str(claimed.thing), (f"  {claimed.state}", colour), *_trouble(claimed.problem)]


def _status(claimed: Claimed) -> Iterable[list[Piece]]:
    yield _claimed(claimed)
    if claimed.fields:
        yield [f"  {some(claimed.fields, 8)}"]
    for condition in claimed.conditions:
        said = (f"  {condition.message}" if condition.message else "", "dim")
        yield [(f"  {condition}", "green" if condition.status == "True" else "yellow"), said]


def _trouble(problem: str | None) -> list[Piece]:
    return [(f": {problem}", "red")] if problem else []


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
