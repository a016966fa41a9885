"""Shows how far a long file has come."""

import logging
import os
import sys
import time
from contextlib import suppress
from typing import IO


def redraw(line: str) -> None:
    with suppress(OSError):  # a terminal that has been closed must not keep work from being saved
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


logger = logging.getLogger(__name__)

_QUIET_SECONDS = 2.0
_LOG_SECONDS = 30.0


class FileProgress(logging.Filter):
    """A line that redraws itself on a terminal; elsewhere, a log line now and then. A pipe has none."""

    def __init__(self, stream: IO[bytes], may_draw: bool) -> None:
        super().__init__()
        self._stream, self._lines, self._is_drawn = stream, 0, False
        self._size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
        self._draws = may_draw and sys.stderr.isatty()
        self._due = time.monotonic() + (_QUIET_SECONDS if self._draws else _LOG_SECONDS)

    def __enter__(self) -> "FileProgress":
        for handler in logging.root.handlers:
            handler.addFilter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._clear()
        for handler in logging.root.handlers:
            handler.removeFilter(self)

    def advance(self, lines: int) -> None:
        self._lines += lines
        if not self._size or time.monotonic() < self._due:
            return
        line = f"{self._lines:,} lines, {min(1, self._stream.tell() / self._size):.0%} of the file"
        if self._draws:
            redraw(line)
            self._is_drawn = True
        else:
            logger.info(line)
            self._due = time.monotonic() + _LOG_SECONDS

    def filter(self, record: logging.LogRecord) -> bool:
        """A warning gets a line of its own."""
        self._clear()
        return True

    def _clear(self) -> None:
        if self._is_drawn:
            redraw("")
            self._is_drawn = False
