"""The types that describe protected spans, and what was masked out of a sentence."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

SpanKind = Literal["number", "code", "foreign", "name", "symbol", "term", "tag", "mark", "break"]
LINE_ENDS = "\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029"  # a tab separates columns, which must not merge
LINE_END = re.compile(f"[{LINE_ENDS}]")
QUOTES = ('""', "''", "“”", "«»", "„“", "‘’")


@dataclass(slots=True, eq=False)
class Span:
    """A stretch of text that the model must not change, such as a URL, a number or a tag.

    A tag or a mark (an emoji or a bracket, say) is removed from its sentence and put back by attention. A break ends
    the sentence. Every other kind is replaced by a placeholder, which the model reads as a word.
    """

    start: int
    end: int
    kind: SpanKind
    translation: str | None = None  # from the glossary
    partner: "Span | None" = None  # the tag or bracket that closes or opened this one

    @property
    def is_word(self) -> bool:
        """Whether the span is replaced by a placeholder."""
        return self.kind not in ("tag", "mark", "break")


class Placeholder(NamedTuple):
    """The text that a placeholder token stands for, and the token's position in the source sentence."""

    text: str
    token: int
    is_number: bool
    takes_capital: bool  # capitalise it if it starts the translated sentence
    is_positional: bool = False  # like %s, it must keep its order among its kind


class Mark(NamedTuple):
    """A tag, bracket or symbol that was removed from a sentence, and where it stood."""

    text: str
    token: int  # the source token that it stood before
    partner: int | None  # an index into `Masking.marks`
    space_before: bool
    space_after: bool
    is_tag: bool


@dataclass(slots=True)
class Masking:
    """Everything that was changed in a sentence before the model read it, which `restore` undoes in the translation."""

    placeholders: list[Placeholder] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    punctuation: list[tuple[str, str]] = field(default_factory=list)  # structural marks, normalised and as typed
    in_capitals: bool = False
    ends_in_punctuation: bool = False
    has_ambiguous_number: bool = False
    # These three are for the parts of a divided sentence.
    is_continuation: bool = False
    starts_in_lowercase: bool = False
    ending: str | None = None  # for every part but the last, what replaces the model's closing punctuation
