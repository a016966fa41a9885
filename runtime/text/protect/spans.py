"""A stretch of a text that must come out as it went in."""

import re
from dataclasses import dataclass
from typing import Literal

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
