"""Tells the user how a run is going."""

import logging
import sys
import time

from edgenmt.runtime.io.terminal import redraw

logger = logging.getLogger(__name__)

_TERMINAL_SECONDS = 0.5
_LOG_SECONDS = 60.0
_BAR_WIDTH = 20


class Progress:
    """A line that redraws itself on a terminal; elsewhere, a log line each minute."""

    def __init__(self, *, is_shown: bool) -> None:
        self._on_terminal = is_shown and sys.stderr.isatty()
        self._start = self._shown = time.monotonic()
        self._tokens = 0

    @property
    def tokens_per_second(self) -> float:
        return self._tokens / max(time.monotonic() - self._start, 1e-9)

    def advance(self, position: str, tokens: int, spent: float | None) -> None:
        self._tokens += tokens
        if time.monotonic() - self._shown < (_TERMINAL_SECONDS if self._on_terminal else _LOG_SECONDS):
            return
        self._shown = time.monotonic()
        line = f"{position}, {self.tokens_per_second:,.0f} tokens/s" + ("" if spent is None else f", {spent:.0%}")
        if self._on_terminal:
            bar = "" if spent is None else f"[{'#' * int(spent * _BAR_WIDTH):{_BAR_WIDTH}}] "
            redraw(bar + line)
        else:
            logger.info(line)

    def clear(self) -> None:
        self._shown = time.monotonic()
        if self._on_terminal:
            redraw("")
