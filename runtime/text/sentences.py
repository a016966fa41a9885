"""Finds the stretches of a text that go to the model. Whatever lies between them is kept as typed."""

import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

import sentencex

from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.vocabularies import Sentence, Vocabulary

logger = logging.getLogger(__name__)

# Time and memory grow with the square of the length, and models are trained on far shorter sentences.
MAX_SOURCE_TOKENS = 200

# A tab parts columns, which must not merge.
_LINE = re.compile("[^\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_SPACE = re.compile(r"\s")
# A line with none of these before its end is one sentence, and skips the splitter.
_POSSIBLE_STOP = re.compile(r"[^\w\s,¿¡'-]")
_BREAKS = re.compile(r"[,;:]\s|[，；：、]"), _SPACE


class Span(NamedTuple):
    start: int
    end: int
    sentence: Sentence


def find_sentences(text: str, language: str, vocabulary: Vocabulary, max_tokens: int) -> Iterator[Span]:
    for line in _LINE.finditer(text):
        start = line.start()
        for end in _sentence_ends(line[0], language):
            yield from _fit(text, start, line.start() + end, vocabulary, max_tokens)
            start = line.start() + end


def _sentence_ends(line: str, language: str) -> Iterator[int]:
    """The splitter only proposes cuts, so no character can be lost to it."""
    if _POSSIBLE_STOP.search(line.rstrip(".!? ")):
        # sentencex 1.0 panics at some spaces of more than one byte.
        position, line = 0, _SPACE.sub(" ", line)
        for sentence in _split(language, line)[:-1]:
            if (found := line.find(sentence, position)) >= 0:
                position = found + len(sentence)
                yield position
    yield len(line)


def _split(language: str, line: str) -> list[str]:
    try:
        sentences: list[str] = sentencex.segment(language, line)
    except BaseException as error:  # a panic in its Rust is no Exception, and has no class to import
        if type(error).__name__ != "PanicException":
            raise
        logger.warning(f"the sentence splitter failed on a line of {len(line):,} characters, so it goes in undivided")
        return [line]
    return sentences


def _fit(text: str, start: int, end: int, vocabulary: Vocabulary, max_tokens: int) -> Iterator[Span]:
    """Trim a stretch, and halve it until each part is short enough."""
    stretch = text[start:end]
    if not any(map(str.isalpha, stretch)):
        return
    start, stretch = end - len(stretch.lstrip()), stretch.strip()
    sentence = vocabulary.encode(normalize(stretch))
    if len(sentence.ids) <= min(max_tokens, MAX_SOURCE_TOKENS):
        yield Span(start, start + len(stretch), sentence)
        return
    cut = start + _middle_break(stretch)
    yield from _fit(text, start, cut, vocabulary, max_tokens)
    yield from _fit(text, cut, end, vocabulary, max_tokens)


def _middle_break(stretch: str) -> int:
    """The clause boundary nearest the middle, else the space, else the middle itself."""
    middle, margin = len(stretch) // 2, len(stretch) // 4
    for pattern in _BREAKS:
        if cuts := [match.end() for match in pattern.finditer(stretch, margin, len(stretch) - margin - 1)]:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle
