"""What every reader is told, and what it yields."""

from dataclasses import dataclass
from typing import NamedTuple

from edgenmt.runtime.io.tables import Quotes

_EXCERPT_CHARACTERS = 60


class Entry(NamedTuple):
    """A pair as its file has it."""

    line: int
    source: str
    target: str
    fault: str = ""  # why the reader cannot vouch for it


@dataclass
class Reading:
    """A reader fills in a language that its file settles, so that later files are read the same way round."""

    source_language: str | None = None
    target_language: str | None = None
    columns: tuple[str, str] | None = None
    encoding: str | None = None
    quotes: Quotes = "auto"

    @property
    def column_names(self) -> tuple[str, str] | None:
        """None if the columns are given by number."""
        return None if not self.columns or all(map(str.isdecimal, self.columns)) else self.columns


def excerpt(*texts: str) -> str:
    """For a message. `repr` keeps it on one line, and keeps control characters from the terminal."""
    return " / ".join(repr(text[:_EXCERPT_CHARACTERS] + "…" * (len(text) > _EXCERPT_CHARACTERS)) for text in texts)
