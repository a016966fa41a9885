"""Takes the spans out of a sentence, and leaves text that the model can read."""

import unicodedata
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate

from edgenmt.runtime.text.normalize import CleanText
from edgenmt.runtime.text.protect.patterns import Misreadings
from edgenmt.runtime.text.protect.spans import Kept, Layout, Mark, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.tokenizer import Sentence, Vocabulary
from edgenmt.runtime.text.truecase import Casing
from edgenmt.runtime.text.words import is_spaced_letter

_CLOSING = ".,;:!?…"


class Lifter:
    def __init__(
        self, vocabulary: Vocabulary, plain_kin: Mapping[int, str], casing: Casing, misreadings: Misreadings
    ) -> None:
        self._vocabulary, self._plain_kin, self._casing, self._misreadings = vocabulary, plain_kin, casing, misreadings

    def lift(
        self,
        clean: CleanText,
        start: int,
        end: int,
        spans: Sequence[Span],
        words: Sequence[Span],
        start_of_sentence: bool,
    ) -> tuple[str, Layout]:
        """`words` become placeholders, and the other spans marks. Until `locate`, positions count characters."""
        source, layout, text, position = clean.text, Layout(), "", start
        closed = False  # two elements that touch hold two words
        marks = [span for span in spans if span not in words]
        for span in spans:
            text += source[position : span.start].translate(self._plain_kin)
            before, after = source[span.start - 1 : span.start], source[span.end : span.end + 1]
            typed, read, position = clean.as_typed(span.start, span.end), len(text.replace(" ", "")), span.end
            if span in words:
                kept = Kept(translation_of(clean, span), read, span.kind == "number", _takes_capital(span))
                text += " " * _needs_space(text[-1:]) + PLACEHOLDERS[len(layout.kept)] + " " * _needs_space(after)
                layout.kept.append(kept)
                if span.kind != "term" and "//" not in typed:
                    layout.misreadable += self._misreadings.find(typed)
            else:
                partner = marks.index(span.partner) if span.partner and span.partner in marks else None
                spaces = span.start == start or before == " ", span.end == end or not after.isalnum()
                layout.marks.append(Mark(typed, read, partner, *spaces, span.kind == "tag"))
                if after and after in _CLOSING:
                    text = text.rstrip()
                parts_words = span.kind != "tag" or (before == ">" and typed[1:2] != "/" and closed)
                closed = typed[1:2] == "/"
                text += " " * (parts_words and _needs_space(text[-1:]) and _needs_space(after))
        text = " ".join((text + source[position:end].translate(self._plain_kin)).split())
        layout.ends_in_punctuation = unicodedata.category(text[-1:] or " ")[0] == "P"
        layout.in_capitals = text.isupper() and sum(map(str.isupper, text)) > 1
        if text.islower() and start_of_sentence:
            return self._casing.respell(text), layout
        return self._casing.calm(text, layout.in_capitals), layout

    def locate(self, layout: Layout, sentence: Sentence) -> Layout | None:
        """Turn its positions into those of tokens. None if there is nothing to restore."""
        if not (layout.kept or layout.marks or layout.in_capitals or layout.is_continued or layout.ending is not None):
            return None
        if layout.marks:
            sizes = (len(surface.replace(" ", "")) for surface in self._vocabulary.surfaces(sentence.tokens))
            starts = list(accumulate(sizes, initial=0))
            layout.marks = [
                mark._replace(token=min(bisect_left(starts, mark.token), len(sentence.ids))) for mark in layout.marks
            ]
        layout.kept = [
            kept._replace(token=sentence.tokens.index(placeholder))
            for kept, placeholder in zip(layout.kept, PLACEHOLDERS, strict=False)
        ]
        return layout


def translation_of(clean: CleanText, span: Span) -> str:
    typed = clean.as_typed(span.start, span.end)
    if span.translation is None:
        return typed
    in_capitals = typed.isupper() and span.translation.islower()
    return clean.escape(span.translation.upper() if in_capitals else span.translation)


def with_terms(clean: CleanText, start: int, end: int, words: Sequence[Span]) -> str:
    """The translation of a stretch that has nothing else to translate."""
    text, position = "", start
    for span in words:
        term = translation_of(clean, span)
        text += clean.as_typed(position, span.start)
        is_capital = _takes_capital(span) and clean.text[span.start].isupper()
        text += term[0].upper() + term[1:] if is_capital else term
        position = span.end
    return text + clean.as_typed(position, end)


def _takes_capital(span: Span) -> bool:
    return span.translation is not None and span.translation.split()[0].islower()


def _needs_space(neighbour: str) -> bool:
    return bool(neighbour) and (is_spaced_letter(neighbour) or neighbour in PLACEHOLDERS)
