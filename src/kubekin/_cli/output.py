"""Output for programs, so in UTF-8 whatever the terminal's encoding."""

import json
import sys

import msgspec


def write_text(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def write_json(value: object) -> None:
    write_text(json.dumps(msgspec.to_builtins(value), indent=2) + "\n")
