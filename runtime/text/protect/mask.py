"""Masks a sentence's protected spans: replaces them with placeholders, or removes them, before the model reads it."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import CleanText
from edgenmt.runtime.text.protect.patterns import POSITIONAL, AmbiguousNumbers
from edgenmt.runtime.text.protect.spans import Mark, Masking, Placeholder, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.tokenizer import Sentence, Vocabulary
from edgenmt.runtime.text.words import is_spaced_letter

_CLOSING = ".,;:!?…"
_CONTINUES_NUMBER = re.compile(r"[.,:]?\d")


@dataclass(frozen=True)
class Masker:
    """Turns a sentence with protected spans into text for the model, and records how to undo that."""

    vocabulary: Vocabulary
    plain_punctuation: Mapping[int, str]
    ambiguous_numbers: AmbiguousNumbers

    def mask(
        self, clean: CleanText, start: int, end: int, spans: Sequence[Span], deadline: Deadline
    ) -> tuple[str, Masking]:
        """Return the text from `start` to `end` with its spans masked, and the record of them.

        The record's positions count characters other than spaces, until `align` turns them into token positions.
        """
        source = clean.text
        masking = Masking()
        text = ""
        position = start
        follows_end_tag = False
        marks = [span for span in spans if not span.is_word]
        for span in spans:
            text += self._readable(source[position : span.start])
            position = span.end
            before, after = source[span.start - 1 : span.start], source[span.end : span.end + 1]
            typed = clean.as_typed(span.start, span.end)
            offset = len(text.replace(" ", ""))
            if span.is_word:
                token = PLACEHOLDERS[len(masking.placeholders)]
                text += " " * _needs_space(text[-1:]) + token + " " * _needs_space(after)
                is_positional = span.kind == "code" and "//" not in typed and bool(POSITIONAL.search(typed))
                traits = span.kind == "number", _takes_capital(span), is_positional
                masking.placeholders.append(Placeholder(_output_text(clean, span), offset, *traits))
                if span.kind != "term" and "//" not in typed:
                    masking.has_ambiguous_number |= any(map(self.ambiguous_numbers.find, deadline.chunks(typed)))
            else:
                partner = marks.index(span.partner) if span.partner and span.partner in marks else None
                spaces = span.start == start or before == " ", span.end == end or not after.isalnum()
                masking.marks.append(Mark(typed, offset, partner, *spaces, span.kind == "tag"))
                if after and after in _CLOSING:
                    text = text.rstrip()
                # A tag can stand inside a word, but two elements that touch hold two words.
                separates_words = span.kind != "tag" or (before == ">" and typed[1:2] != "/" and follows_end_tag)
                follows_end_tag = typed[1:2] == "/"
                text += " " * (separates_words and _needs_space(text[-1:]) and _needs_space(after))
        text = " ".join((text + self._readable(source[position:end])).split())
        masking.ends_in_punctuation = unicodedata.category(text[-1:] or " ")[0] == "P"
        masking.in_capitals = text.isupper() and sum(map(str.isupper, text)) > 1
        return text, masking

    def _readable(self, prose: str) -> str:
        """Give the text between two spans the punctuation that the model knows best."""
        return prose.translate(self.plain_punctuation).replace("[", "(").replace("]", ")")

    def align(self, masking: Masking, sentence: Sentence) -> Masking | None:
        """Convert a masking's positions to those of the sentence's tokens. Returns None if nothing needs restoring."""
        is_part = masking.is_continuation or masking.ending is not None
        if not (masking.placeholders or masking.marks or masking.punctuation or masking.in_capitals or is_part):
            return None
        if masking.marks:
            sizes = (len(surface.replace(" ", "")) for surface in self.vocabulary.surfaces(sentence.tokens))
            starts = list(accumulate(sizes, initial=0))
            masking.marks = [
                mark._replace(token=min(bisect_left(starts, mark.token), len(sentence.ids))) for mark in masking.marks
            ]
        masking.placeholders = [
            placeholder._replace(token=sentence.tokens.index(token))
            for placeholder, token in zip(masking.placeholders, PLACEHOLDERS, strict=False)
        ]
        return masking


def replace_terms(clean: CleanText, start: int, end: int, spans: Sequence[Span]) -> str:
    """Translate text that needs no model: its glossary terms are replaced, and the rest is copied."""
    text = ""
    for span in spans:
        term = _output_text(clean, span)
        text += clean.as_typed(start, span.start)
        text += term[0].upper() + term[1:] if _takes_capital(span) and clean.text[span.start].isupper() else term
        start = span.end
    return text + clean.as_typed(start, end)


def find_copies(translation: str, spans: Sequence[str]) -> list[int | None]:
    """Return where a translation has each of its source's spans, or None. Equal spans are taken in order."""
    starts: list[int | None] = [None] * len(spans)
    for index in sorted(range(len(spans)), key=lambda index: -len(spans[index])):
        span = spans[index]
        start = translation.find(span)
        while start >= 0 and not _stands_alone(translation, start, start + len(span)):
            start = translation.find(span, start + 1)
        if start >= 0:
            starts[index] = start
            translation = translation[:start] + "\0" * len(span) + translation[start + len(span) :]
    return starts


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Tell whether a stretch of text is no part of a longer word or number. A number may have a suffix, as in 20th."""
    before, after = text[max(0, start - 2) : start], text[end : end + 2]
    if text[start].isdigit() and _CONTINUES_NUMBER.match(before[::-1]):
        return False
    if text[start].isalnum() and before and is_spaced_letter(before[-1]):
        return False
    if text[end - 1].isdigit():
        return not _CONTINUES_NUMBER.match(after)
    return not (text[end - 1].isalnum() and after and is_spaced_letter(after[0]))


def _output_text(clean: CleanText, span: Span) -> str:
    """Return what stands for a span in the output: its glossary translation, or else the span as it was typed."""
    typed = clean.as_typed(span.start, span.end)
    if span.translation is None:
        return typed
    in_capitals = typed.isupper() and span.translation.islower()
    return clean.escape(span.translation.upper() if in_capitals else span.translation)


def _takes_capital(span: Span) -> bool:
    """Tell whether a span is a lowercase glossary term, which is capitalised at the start of a sentence."""
    return span.translation is not None and span.translation.split()[0].islower()


def _needs_space(neighbour: str) -> bool:
    """Tell whether a placeholder would run together with this neighbouring character."""
    return bool(neighbour) and (is_spaced_letter(neighbour) or neighbour in PLACEHOLDERS)
