"""The line on a terminal that progress is drawn in."""

import sys
from contextlib import suppress


def redraw(line: str) -> None:
    with suppress(OSError):  # a terminal that has been closed must not keep work from being saved
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
