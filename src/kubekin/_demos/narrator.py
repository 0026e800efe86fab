"""A demo's output: coloured and wrapped in a terminal, plain lines in a pipe."""

import contextlib
import logging
from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kubekin._runtime.logs import printable

_INDENT = 3
_GUTTER = 8


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which here means a step that failed.


class Narrator:
    """Whatever it is given is text, never markup: values come from the cluster."""

    def __init__(self) -> None:
        self._console = _Console(highlight=False, markup=False, emoji=False)

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=not self._console.is_terminal)

    def command(self, text: str) -> None:
        """Never wrapped, so that it can be copied."""
        self._console.print(Text(f"  {printable(text)}", "cyan"), soft_wrap=True)

    def row(self, word: str, colour: str, text: str) -> None:
        """An indented line that begins with one coloured word."""
        self._hanging(Text(" " * _INDENT + word.ljust(_GUTTER), colour), Text(printable(text)))

    def value(self, label: str, text: str) -> None:
        lead = Text(" " * (_INDENT + _GUTTER + 2) + printable(f"{label}: "), "dim")
        self._hanging(lead, Text(printable(text), "cyan"))

    @contextlib.contextmanager
    def busy(self, text: str) -> Iterator[None]:
        if not self._console.is_interactive:
            yield
            return
        spinner = "line" if self._console.options.ascii_only else "dots"
        with self._console.status(Text(printable(text), "dim"), spinner=spinner):
            yield

    @contextlib.contextmanager
    def relaying_warnings(self) -> Iterator[None]:
        """Tell the operator's warnings and errors as part of the story."""
        handler = _Relay(self)
        logging.getLogger().addHandler(handler)
        try:
            yield
        finally:
            logging.getLogger().removeHandler(handler)

    def _hanging(self, lead: Text, text: Text) -> None:
        width = self._console.width
        fits = lead.cell_len + text.cell_len <= width
        if fits or not self._console.is_terminal or lead.cell_len > width * 2 // 3:
            self._console.print(Text.assemble(lead, text), soft_wrap=True)
            return
        grid = Table.grid()
        grid.add_column(width=lead.cell_len, no_wrap=True)
        grid.add_column(overflow="fold")
        grid.add_row(lead, text)
        self._console.print(grid)


class _Relay(logging.Handler):
    def __init__(self, narrator: Narrator) -> None:
        super().__init__(logging.WARNING)
        self._narrator = narrator

    def emit(self, record: logging.LogRecord) -> None:
        lines = [*self.format(record).splitlines(), *getattr(record, "traceback", "").splitlines()]
        # This is the operator's thread. The main one meets a closed pipe by itself.
        with contextlib.suppress(BrokenPipeError):
            for line in lines:
                self._narrator.row("log", "yellow", line)
