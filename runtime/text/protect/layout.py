"""What was taken out of a sentence before the model read it, and has to go back into its translation."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Kept(NamedTuple):
    """What a placeholder stands for."""

    text: str
    token: int  # its position in the source
    is_number: bool
    takes_capital: bool  # at the start of a sentence


class Mark(NamedTuple):
    """A tag or a sign between words."""

    text: str
    token: int  # the source token that it stood before
    partner: int | None  # an index into `Layout.marks`
    space_before: bool
    space_after: bool
    is_tag: bool


@dataclass(slots=True)
class Layout:
    kept: list[Kept] = field(default_factory=list)  # by placeholder
    marks: list[Mark] = field(default_factory=list)
    in_capitals: bool = False
    ends_in_punctuation: bool = False
    # These three are for the parts of a divided sentence.
    is_continued: bool = False
    starts_midway: bool = False  # and so with a small letter
    ending: str | None = None  # what must replace the model's closing punctuation
    misreadable: list[str] = field(default_factory=list)
