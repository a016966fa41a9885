"""Shows the progress of long work on standard error."""

import logging
import os
import sys
import time
from contextlib import suppress
from typing import IO, TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import rich.progress

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 2.0  # short work shows no bar, and never imports rich
_LOG_SECONDS = 30.0
_Self = TypeVar("_Self", bound="Progress")


class Progress(logging.Filter):
    """A context that shows a progress bar on a terminal, and elsewhere logs a plain line now and then."""

    def __init__(self, *, may_draw: bool = True) -> None:
        super().__init__()
        self._draws = may_draw and sys.stderr.isatty()
        self._due = time.monotonic() + (_QUIET_SECONDS if self._draws else _LOG_SECONDS)
        self._bar: rich.progress.Progress | None = None

    def __enter__(self: _Self) -> _Self:
        for handler in logging.root.handlers:
            handler.addFilter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._erase()
        for handler in logging.root.handlers:
            handler.removeFilter(self)

    def update(self, text: str, share: float | None = None) -> None:
        """Report the work's state in words, and the share of it that is done if that is known."""
        if time.monotonic() < self._due:
            return
        if not self._draws:
            logger.info(text)
            self._due = time.monotonic() + _LOG_SECONDS
            return
        if not self._bar:
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            columns = BarColumn(20), "{task.description}"
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(text, total=None if share is None else 1)
        with suppress(OSError):  # a closed terminal must not keep the work from being saved
            self._bar.update(self._bar.task_ids[0], description=text, completed=share)
            self._bar.start()

    def filter(self, record: logging.LogRecord) -> bool:
        """Erase the bar before a log message is printed, so that the message gets a line of its own."""
        self._erase()
        return True

    def _erase(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()


class FileProgress(Progress):
    """The progress of working through a file's lines. A pipe has no size, and shows none."""

    def __init__(self, stream: IO[bytes], may_draw: bool) -> None:
        super().__init__(may_draw=may_draw)
        self._stream = stream
        self._size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
        self._lines = 0

    def advance(self, lines: int) -> None:
        """Count this many more lines as done."""
        self._lines += lines
        if self._size:
            share = min(1, self._stream.tell() / self._size)
            self.update(f"{self._lines:,} lines, {share:.0%} of the file", share)
