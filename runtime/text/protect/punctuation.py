"""The punctuation that gives a sentence its structure: brackets, quotation marks, colons, slashes, dashes, ellipses.

The model reads these marks, since they tell it how the words hang together. Its translation must have them too.
"""

import re
from collections import Counter
from collections.abc import Iterable

from edgenmt.runtime.text.words import UNSPACED

MARK = re.compile(r'[()\[\]"“”„«»…—/]|\.{3}|:(?!\w)')
# A first word and its comma. Without the comma, "No, quiero ir" means its opposite.
_INTERJECTION = re.compile(r"[¡¿]?[^\W\d_]+(,) ")
_ANY_INTERJECTION = re.compile(r"(?<![\w,] )(?<!\w)[^\W\d_]+, ")
_EARLY_COMMA = re.compile(r"(?:\S+ ){0,3}\S*[,，]|.{0,8}，")
_KINDS = {mark: kind for kind in ("([（", ")]）", '"“”„«»「」', ":：") for mark in kind} | {"...": "…"}
_WRITTEN_MARK = re.compile(rf"{MARK.pattern}|[（）「」：]")
_OPENING = '(["“„«'
_CLOSING = ')]"”“»'
_HEADING = re.compile(r"[^\W\d_][\w'’-]*(?: +[\w'’-]+){0,2} *(?=: +\S)")
_LABEL_END = re.compile(r"[\w'’-]+(?: +[\w'’-]+){0,2} *(:|\.{3}|…)")
_LEAD = re.compile(r"(?:(?:—|\.{3}|…) *)+")


def may_have_marks(text: str) -> bool:
    """Tell quickly whether any sentence of a text might have a structural mark."""
    return bool(MARK.search(text) or (", " in text and _ANY_INTERJECTION.search(text)))


def kind_of(mark: str) -> str:
    """Return what a mark shares with those that can stand for it, as « can for a plain quotation mark."""
    return _KINDS.get(mark, mark)


def lost_kinds(marks: Iterable[str], translation: str) -> set[str]:
    """Return the kinds of a source's marks of which a translation has more or fewer."""
    written = Counter(map(kind_of, _WRITTEN_MARK.findall(translation)))
    written[","] = bool(_EARLY_COMMA.match(translation))
    return {kind for kind, count in Counter(map(kind_of, marks)).items() if written[kind] != count}


def find_marks(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Return the start and end of each structural mark of a sentence."""
    comma = [first.span(1)] if (first := _INTERJECTION.match(text, start, end)) else []
    return comma + [mark.span() for mark in MARK.finditer(text, start, end)]


def keeps_marks(sentence: str) -> bool:
    """Tell whether a sentence's marks are kept as typed. Those of a script without spaces must be translated."""
    return not UNSPACED.search(sentence)


def without_outer_marks(text: str, start: int, end: int) -> tuple[int, int]:
    """Narrow a sentence by one layer of the marks at its edges that the model need not read.

    Those are a pair around all of it, a mark whose partner is in another sentence, an opening dash or ellipsis, and
    the colon or ellipsis after a label.
    """
    if lead := _LEAD.match(text, start, end):
        return lead.end(), end
    if label := _LABEL_END.fullmatch(text, start, end):
        return start, label.start(1)
    inner = {_family(mark) for mark in MARK.findall(text, start + 1, end - 1)}
    opens = text[start] in _OPENING and _family(text[start]) not in inner
    closes = text[end - 1] in _CLOSING and _family(text[end - 1]) not in inner
    return start + opens, max(start + opens, end - closes)


def heading_end(text: str, start: int, end: int) -> int | None:
    """Return where a heading of up to three words ends, if the sentence starts with one and a colon."""
    heading = _HEADING.match(text, start, end)
    return heading.end() if heading else None


def _family(mark: str) -> str:
    return "(" if mark in "()[]" else kind_of(mark)
