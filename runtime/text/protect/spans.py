"""A stretch of a text that must come out as it went in."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal["number", "code", "foreign", "symbol", "term", "tag", "mark", "break"]
LINE_ENDS = "\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029"  # a tab parts columns, which must not merge
LINE_END = re.compile(f"[{LINE_ENDS}]")


@dataclass(slots=True, eq=False)
class Span:
    """Tags and marks are lifted out of a sentence, and a break ends it. The other kinds become placeholders."""

    start: int
    end: int
    kind: Kind
    translation: str | None = None  # a glossary's
    partner: "Span | None" = None  # the tag or bracket that closes or opened this one

    @property
    def is_word(self) -> bool:
        return self.kind not in ("tag", "mark", "break")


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
