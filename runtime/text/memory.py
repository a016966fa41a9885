"""The translation memory: approved translations, which a bundle gives for a sentence in place of the model's own."""

import gzip
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import CleanText
from edgenmt.runtime.text.protect.mask import find_copies
from edgenmt.runtime.text.protect.patterns import POSITIONAL
from edgenmt.runtime.text.protect.spans import LINE_ENDS, QUOTES, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS

MEMORY_FILE = "memory.json.gz"
LONGEST_ENTRY = 10_000  # characters; a longer text is not looked up

FindSpans = Callable[[str, Deadline], Sequence[Span]]

_WORD_SLOT, _MARK_SLOT, _END_TAG_SLOT = PLACEHOLDERS[:3]
LINE_BREAK = re.compile(rf"(?<!\s)\s*[{LINE_ENDS}]\s*")
_MOST_CANDIDATES = 8  # entries that are tried for one pattern


class _Slot(NamedTuple):
    """A protected span in which a text may differ from an entry."""

    text: str
    typed: str


def exact_key(text: str) -> str:
    """Reduce a normalised text's spacing to single spaces and line ends."""
    if text.isprintable():
        return " ".join(text.split())
    return "\n".join(" ".join(line.split()) for line in LINE_BREAK.split(text.strip()))


@dataclass(frozen=True)
class TranslationMemory:
    """Approved translations by their source, and those sources by their pattern: the text around their spans."""

    translations: Mapping[str, str]
    patterns: Mapping[str, Sequence[str]]

    @classmethod
    def index(cls, translations: Mapping[str, str], find_spans: FindSpans) -> "TranslationMemory":
        """Make a memory of translations that are listed by the `exact_key` of their source."""
        patterns: dict[str, list[str]] = {}
        for source in translations:
            pattern, slots = _pattern_of_entry(source, find_spans)
            if slots and any(map(str.isalpha, pattern)) and len(patterns.setdefault(pattern, [])) < _MOST_CANDIDATES:
                patterns[pattern].append(source)
        return cls(translations, patterns)

    @classmethod
    def parse(cls, content: bytes) -> "TranslationMemory":
        fields = json.loads(gzip.decompress(content))
        return cls(fields["translations"], fields["patterns"])

    def serialize(self) -> bytes:
        return gzip.compress(json.dumps(vars(self), ensure_ascii=False, separators=(",", ":")).encode(), mtime=0)

    def look_up(
        self, clean: CleanText, start: int, end: int, spans: Sequence[Span], find_spans: FindSpans
    ) -> str | None:
        """Return the approved translation of a stretch of text with these spans, or None if no entry matches it."""
        if end - start > LONGEST_ENTRY:
            return None
        found = self._translate(clean, start, end, spans, find_spans)
        line_ends = LINE_BREAK.findall(clean.as_typed(start, end)) if found and "\n" in found else []
        if found and len(line_ends) == found.count("\n"):
            return "".join(chain(*zip(found.split("\n"), [*line_ends, ""], strict=True)))
        return found

    def _translate(
        self, clean: CleanText, start: int, end: int, spans: Sequence[Span], find_spans: FindSpans
    ) -> str | None:
        source = exact_key(clean.text[start:end])
        if not spans:
            return clean.escape(found) if (found := self.translations.get(source)) else None
        pattern, slots = _pattern(clean, start, end, spans)
        if found := self.translations.get(source):
            return _filled(found, slots, slots, clean.escape)
        for entry in self.patterns.get(pattern, ()):
            own_pattern, own = _pattern_of_entry(entry, find_spans)
            if own_pattern == pattern and (found := _filled(self.translations[entry], own, slots, clean.escape)):
                return found
        return None


def _pattern_of_entry(source: str, find_spans: FindSpans) -> tuple[str, list[_Slot]]:
    return _pattern(CleanText(source, source), 0, len(source), find_spans(source, Deadline(None)))


def _pattern(clean: CleanText, start: int, end: int, spans: Sequence[Span]) -> tuple[str, list[_Slot]]:
    """Return a stretch of text with a slot in place of each span, and those spans. A glossary's term is no slot."""
    pattern, slots = "", []
    for span in spans:
        if span.kind != "term":
            # A translation has its own language's quotation marks, so they are no part of the slot.
            is_quoted = span.end - span.start > 2 and clean.text[span.start] + clean.text[span.end - 1] in QUOTES
            first, last = span.start + is_quoted, span.end - is_quoted
            text = clean.text[first:last]
            slot = _WORD_SLOT if span.is_word else _END_TAG_SLOT if text.startswith("</") else _MARK_SLOT
            pattern += clean.text[start:first] + slot
            slots.append(_Slot(text, clean.as_typed(first, last)))
            start = last
    return exact_key(pattern + clean.text[start:end]), slots


def _filled(
    translation: str, own: Sequence[_Slot], wanted: Sequence[_Slot], escape: Callable[[str], str]
) -> str | None:
    """Replace an entry's `own` spans in its translation with the `wanted` ones.

    Returns None if one that differs was not simply copied, as 5 is not in "five", or if `%s` and `%d` would swap.
    """
    copies = []
    for start, old, new in zip(find_copies(translation, [slot.text for slot in own]), own, wanted, strict=True):
        if start is not None:
            copies.append((start, old, new))
        elif old.text != new.text:
            return None
    positional = [start for start, _, new in copies if POSITIONAL.search(new.text)]
    if own is not wanted and positional != sorted(positional):
        return None
    parts, position = [], 0
    for start, old, new in sorted(copies):
        parts += [translation[position:start], new.typed]
        position = start + len(old.text)
    parts.append(translation[position:])
    changed = [old.text for _, old, new in copies if old.text != new.text]
    if any(start is not None for start in find_copies(" ".join(parts[::2]), changed)):
        return None  # the translation repeats a span, and would keep the entry's in one place
    parts[::2] = map(escape, parts[::2])
    return "".join(parts)
