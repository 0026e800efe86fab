"""Output for programs, so in UTF-8 whatever the terminal's encoding."""

import json
import sys

from kubekin._model.kinds import Json


def write_text(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def write_json(value: Json) -> None:
    write_text(json.dumps(value, indent=2) + "\n")
