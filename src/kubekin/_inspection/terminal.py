"""Coloured lines in a terminal, and plain ones in a pipe. What is printed is never markup."""

from typing import TypeAlias

from rich.console import Console
from rich.text import Text

from kubekin._runtime.logs import printable

Piece: TypeAlias = str | tuple[str, str]  # text, or text and its style

SIGNS = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "replace": ("!", "magenta"),
    "delete": ("-", "red"),
    "status": ("~", "cyan"),
}


class Terminal(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, highlight=False, markup=False, emoji=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which means that there are changes.

    def say(self, *pieces: Piece) -> None:
        line = Text()
        for piece in pieces:
            text, style = (piece, "") if isinstance(piece, str) else piece
            encoded = printable(text).encode(self.encoding, "backslashreplace")
            line.append(encoded.decode(self.encoding), style)
        self.print(line, soft_wrap=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: list[str], most: int = 3) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
