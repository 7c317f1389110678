"""The command's standard error: its messages, and a line of progress on a terminal."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


class Console(logging.Handler):
    """Has a descriptor of its own, so it still reaches the user while Spark's output does not."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self.descriptor = os.dup(2)
        self.clear_line = "\r\x1b[K" if os.isatty(2) and not quiet else ""

    def emit(self, record: logging.LogRecord) -> None:
        # py4j logs a traceback for each call that finds the JVM gone.
        if record.name == "hashfold":
            self.say(record.getMessage())

    def say(self, message: str) -> None:
        self.write(f"hashfold: {message}\n")

    def progress(self, text: str) -> None:
        if self.clear_line:
            self.write(text)

    def write(self, text: str) -> None:
        # After a hang-up there is no terminal.
        with suppress(OSError):
            os.write(self.descriptor, (self.clear_line + text).encode(errors="replace"))


@contextmanager
def stderr_diverted(log: IO[str]) -> Iterator[None]:
    """A JVM that starts meanwhile writes to `log` for all its life."""
    saved = os.dup(2)
    os.dup2(log.fileno(), 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
