"""Finds where sentences end, and where one that is too long is best divided."""

import logging
import re
from collections.abc import Iterator

import sentencex

from edgenmt.runtime.text.protect.spans import LINE_ENDS

logger = logging.getLogger(__name__)

_LINE = re.compile(f"[^{LINE_ENDS}]+")
_LIST_MARKER = re.compile(r" *\d{1,3}[.)] +")
# A line with none of these before its end is one sentence, and skips the splitter.
_POSSIBLE_STOP = re.compile(r"[^\w\s,¿¡'-]")
_BREAKS = re.compile(r"[;:]\s|[；：]"), re.compile(r",\s|[，、]"), re.compile(r"\s")
_SPLITTER_CHARACTERS = 4000  # at once, which keeps its time linear


def find_sentences(text: str, language: str) -> Iterator[tuple[int, int]]:
    """The text's spaces must be plain ones, since sentencex 1.0 panics at some others."""
    for line in _LINE.finditer(text):
        start, end = line.span()
        if marker := _LIST_MARKER.match(text, start, end):
            start = marker.end()
        if _POSSIBLE_STOP.search(text[start:end].rstrip(".!? ")):
            for cut in _cuts(text, start, end, language):
                yield start, cut
                start = cut
        yield start, end


def middle_break(text: str, start: int, end: int) -> int:
    """The clause boundary nearest the middle, else the space, else the middle itself."""
    middle, margin = (start + end) // 2, (end - start) // 4
    for pattern in _BREAKS:
        if cuts := [match.end() for match in pattern.finditer(text, start + margin, end - margin - 1)]:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle


def _cuts(text: str, start: int, end: int, language: str) -> Iterator[int]:
    """The splitter only proposes them, so no character can be lost to it."""
    while True:
        position, stop = start, min(end, start + _SPLITTER_CHARACTERS)
        for sentence in _split(language, text[start:stop])[:-1]:
            if sentence and (found := text.find(sentence, position, stop)) >= 0:
                position = found + len(sentence)
                yield position
        if stop == end:
            return
        start = max(position, start + _SPLITTER_CHARACTERS // 2)


def _split(language: str, line: str) -> list[str]:
    try:
        sentences: list[str] = sentencex.segment(language, line)
    except BaseException as error:  # a panic in its Rust is no Exception, and has no class to import
        if type(error).__name__ != "PanicException":
            raise
        logger.warning(f"the sentence splitter failed on a line of {len(line):,} characters, so it goes in undivided")
        return [line]
    return sentences
