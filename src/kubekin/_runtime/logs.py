"""Log lines for people, or as JSON. An object's text can never forge a line or move a cursor."""

import json
import logging
import re
import sys
import time
from datetime import UTC, datetime

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "traceback"}
_COLOURS = {logging.WARNING: "33", logging.ERROR: "31", logging.CRITICAL: "31"}


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


class _Formatter(logging.Formatter):
    def traceback_of(self, record: logging.LogRecord) -> str:
        if record.exc_info and record.exc_info[0] is not None:
            return self.formatException(record.exc_info)
        return getattr(record, "traceback", "")


class TextFormatter(_Formatter):
    def __init__(self, *, colour: bool) -> None:
        super().__init__()
        self._colour = colour

    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname:<7}"
        if self._colour and record.levelno in _COLOURS:
            level = f"\x1b[{_COLOURS[record.levelno]}m{level}\x1b[0m"
        where = " ".join(filter(None, (getattr(record, n, "") for n in ("controller", "subject"))))
        message = printable(f"[{where}] {record.getMessage()}" if where else record.getMessage())
        clock = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        details = self.traceback_of(record) or getattr(record, "details", "")
        lines = [f"\n    {printable(line)}" for line in details.split("\n")] if details else []
        return f"{clock} {level} {message}{''.join(lines)}"


class JsonFormatter(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        extra = {k: v for k, v in vars(record).items() if k not in _STANDARD and v != ""}
        line = {
            **extra,
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if details := self.traceback_of(record):
            line["traceback"] = details
        return json.dumps(line, default=str)


def configure_logs(level: str, *, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter(colour=sys.stderr.isatty()))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
