"""Finds a text's protected spans: pattern matches, unknown symbols and scripts, names, and glossary terms.

It then joins the spans that belong together, and pairs tags and brackets. The patterns are in `patterns.py`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import merge
from itertools import chain, zip_longest
from operator import attrgetter

from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.characters import CharacterClasses
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.lexicon import NAME_LINKS, Lexicon
from edgenmt.runtime.text.protect.patterns import BLOCK_ELEMENTS, AmbiguousNumbers, find_patterns
from edgenmt.runtime.text.protect.punctuation import may_have_marks
from edgenmt.runtime.text.protect.spans import LINE_END, QUOTES, Span
from edgenmt.runtime.text.truecase import Truecaser
from edgenmt.runtime.text.words import UNSPACED

_OPENING_BRACKETS = {")": "(", "]": "[", "）": "（", "」": "「", "』": "『", "》": "《", "】": "【"}  # by closing one
_BRACKETS = re.escape("".join((*_OPENING_BRACKETS, *_OPENING_BRACKETS.values())))
_BRACKET_OR_OTHERS = re.compile(f"(?P<bracket>[{_BRACKETS}])|[^{_BRACKETS}]+")
_MAYBE_PATTERN = re.compile(r"[.:]\w|[:;]\S|--|(?<!\S)[-‐‑‒–·•](?!\S)|\w{64}|([dhmsy])\1-")
_NO_VOWEL = re.compile("[B-DF-HJ-NP-TV-XZ]+")
_WORD = re.compile(r"\w+")
# These two match in a string of `CharacterClasses`.
_WORD_OR_SYMBOLS = re.compile("(?P<word>[aufd][aufdm]*)|[sm]+")
_LETTER = re.compile("[aucf]")
_LONGEST_PLAIN_TEXT = 50_000  # characters; the quick test cannot be interrupted by a timeout
_SHORT_ABBREVIATION = 3
_LONGEST_ABBREVIATION = 5
_LONGEST_ASIDE = 500  # characters in square brackets
_NEARBY = 24  # characters
_MOST_SPANS_IN_A_ROW = 1000


@dataclass(frozen=True)
class SpanDetector:
    """Finds the spans of a text that one model must not translate, given the characters and words that it knows."""

    characters: CharacterClasses
    truecaser: Truecaser
    ambiguous_numbers: AmbiguousNumbers
    glossary: Glossary | None
    lexicon: Lexicon | None = None

    def is_plain(self, text: str) -> bool:
        """Tell quickly whether a text is already normalised, with nothing to protect and no all-capital word.

        The glossary is not consulted.
        """
        return (
            len(text) <= _LONGEST_PLAIN_TEXT
            and self.characters.ordinary.issuperset(text)
            and not _MAYBE_PATTERN.search(text)
            and (text[1:].islower() or not any(len(word) > 1 and word.isupper() for word in _WORD.findall(text)))
            and not may_have_marks(text)
            and not (self.lexicon and self.lexicon.may_have_name(text))
            and unicodedata.is_normalized("NFC", text)
        )

    def find(self, text: str, deadline: Deadline) -> list[Span]:
        """Return the protected spans of a normalised text, in order and without overlaps."""
        classes = "".join(chunk.translate(self.characters) for chunk in deadline.chunks(text))
        found = deadline.watch(self._find_raw(text, classes, deadline))
        if self.glossary:
            found = self.glossary.add_terms(text, found, deadline)
        spans = self._collapse_crowds(text, classes, _join_lists(text, _join_neighbours(text, classes, found)))
        _include_quotes(text, classes, spans, deadline)
        for span in deadline.watch(spans):
            if span.kind == "symbol" and not _stands_for_a_word(text, classes, span):
                span.kind = "mark"
        _pair_markup(text, spans, deadline)
        spans = [span for span in deadline.watch(spans) if not self._is_prose(text, classes, span)]
        return _join_names(text, deadline.watch(self._with_names(text, spans, deadline))) if self.lexicon else spans

    def _is_prose(self, text: str, classes: str, span: Span) -> bool:
        """Tell whether the model can read a mark itself: a slash between words, or square brackets as round ones."""
        if span.kind != "mark" or span.end - span.start > 1:
            return False
        if text[span.start] == "/":
            is_between_letters = classes[span.start - 1 : span.start] == "a" == classes[span.end : span.end + 1]
            return is_between_letters and self.characters.knows("/")
        if text[span.start] not in "[]" or not span.partner or not self.characters.knows("()"):
            return False
        first, last = sorted((span.start, span.partner.start))
        return last - first <= _LONGEST_ASIDE and "aa" in classes[first:last] and "c" not in classes[first:last]

    def _with_names(self, text: str, spans: Sequence[Span], deadline: Deadline) -> Iterator[Span]:
        """Yield the spans and one for each name, which absorbs any hyphen or apostrophe that the model cannot read."""
        assert self.lexicon
        position = 0
        links: list[Span] = []
        for span in chain(spans, [None]):
            if span and span.end - span.start == 1 and text[span.start] in NAME_LINKS:
                links.append(span)
                continue
            found = self.lexicon.find_names(text, position, span.start if span else len(text), deadline)
            for each in merge((Span(start, end, "name") for start, end in found), links, key=attrgetter("start")):
                if each.start >= position:
                    yield each
                    position = each.end
            links = []
            if span:
                yield span
                position = span.end

    def _find_raw(self, text: str, classes: str, deadline: Deadline) -> Iterator[Span]:
        """Yield the pattern matches and, between them, spans for characters that the model does not know."""
        position = 0
        for span in find_patterns(text, self._is_abbreviation, deadline):
            yield from self._find_unreadable(text, classes, position, span.start, deadline)
            position = span.end
            yield span
        yield from self._find_unreadable(text, classes, position, len(text), deadline)

    def _is_abbreviation(self, text: str, start: int, end: int) -> bool:
        """Tell whether a word in capitals is an abbreviation that the model lacks, rather than a shouted word."""
        word = text[start:end]
        if len(word) == 1 or self.truecaser.is_token(word):
            return False
        if _NO_VOWEL.fullmatch(word):
            return True
        before, after = _WORD.findall(text, max(0, start - _NEARBY), start), _WORD.findall(text, end, end + _NEARBY)
        neighbours = [other for other in before[-1:] + after[:1] if other.isalpha()]
        if neighbours and all(map(str.isupper, neighbours)):
            return False
        if self.lexicon and neighbours and word.isalpha():
            # A large corpus has most strings of two or three letters somewhere, so those must be frequent too.
            is_rare = len(word) <= _SHORT_ABBREVIATION and not self.truecaser.is_frequent(word)
            return is_rare or not self.lexicon.is_ordinary(word)
        return not word.isalpha() or (len(word) <= _LONGEST_ABBREVIATION and not self.truecaser.is_known_word(word))

    def _find_unreadable(self, text: str, classes: str, start: int, end: int, deadline: Deadline) -> Iterator[Span]:
        """Yield a span for each symbol, and for each word with letters that the model does not know."""
        for match in deadline.watch(_WORD_OR_SYMBOLS.finditer(classes, start, end)):
            first, last = match.span()
            if not match.lastgroup:
                for part in _BRACKET_OR_OTHERS.finditer(text, first, last):
                    yield Span(*part.span(), "mark" if part.lastgroup else "symbol")
            elif match[0].strip("a") and not self._is_readable(text, first, last, match[0]):
                # A script without spaces may touch a word that the model knows.
                inner = last - len(match[0].lstrip("a")), first + len(match[0].rstrip("a"))
                first = inner[0] if UNSPACED.match(text[inner[0]]) else first
                yield Span(first, inner[1] if UNSPACED.match(text[inner[1] - 1]) else last, "foreign")

    def _is_readable(self, text: str, start: int, end: int, classes: str) -> bool:
        """Tell whether a word's unknown letters are only rare accents or capitals, in a word that is not a name."""
        word = text[start:end]
        if classes.strip("au"):
            return False
        if word.istitle():
            starts_sentence = not text[max(0, start - 2) : start].strip(" .!?¿¡\"'\n")
            return starts_sentence and not word.lower().translate(self.characters).strip("a")
        return all(self.characters[ord(unicodedata.normalize("NFD", letter)[0])] == "a" for letter in word.lower())

    def _collapse_crowds(self, text: str, classes: str, spans: Iterable[Span]) -> list[Span]:
        """List the spans. Where very many follow each other with no word between, merge the excess into one `break`.

        The model never reads that text, and an object for each of a million brackets would dwarf the text itself.
        """
        listed: list[Span] = []
        in_a_row = 0
        for span in spans:
            in_a_row = in_a_row + 1 if listed and not _LETTER.search(classes, listed[-1].end, span.start) else 0
            is_crowded = in_a_row > _MOST_SPANS_IN_A_ROW
            if not is_crowded or span.kind == "term" or self.ambiguous_numbers.find(text[span.start : span.end]):
                listed.append(span)
            elif listed[-1].kind == "break":
                listed[-1].end = span.end
            else:
                listed.append(Span(span.start, span.end, "break"))
        return listed


def _stands_for_a_word(text: str, classes: str, symbol: Span) -> bool:
    """Tell whether a symbol gets a placeholder, which only a free-standing currency sign does.

    An emoji in the place of a noun would make the model lose the words around it.
    """
    touching = classes[symbol.start - 1 : symbol.start] + classes[symbol.end : symbol.end + 1]
    return unicodedata.category(text[symbol.start]) == "Sc" and not touching.strip(" \npc")


# Joining spans

_WIDEST_GAP = 3  # characters
_SHORTEST_LIST = 3  # two numbers with a comma between them may belong to two clauses


def _join_neighbours(text: str, classes: str, spans: Iterator[Span]) -> Iterator[Span]:
    """Join adjacent spans that read as one, such as a number and its currency sign."""
    if not (last := next(spans, None)):
        return
    for span in spans:
        if _belong_together(text, classes, last, span):
            last.end = span.end
            last.kind = span.kind if last.kind == "symbol" else last.kind
        else:
            yield last
            last = span
    yield last


def _belong_together(text: str, classes: str, first: Span, second: Span) -> bool:
    kinds = {first.kind, second.kind}
    if not (first.is_word and second.is_word) or "term" in kinds or second.start - first.end > _WIDEST_GAP:
        return False
    gap = classes[first.end : second.start]
    if kinds == {"symbol"}:
        return not gap or not (gap.strip(" ") or text[first.start].isascii() or text[second.start].isascii())
    if "symbol" not in kinds:
        if gap == " " and second.kind == "number":  # the right side of "2 - 8"
            return _is_operator(text[first.end - 1]) and text[first.end - 2] == " "
        return not gap.strip(" p" if kinds == {"foreign"} else "p")
    symbol = first if first.kind == "symbol" else second
    sign = text[symbol.start]
    if gap == " " and "number" in kinds and symbol.end - symbol.start == 1:
        starts_line = not classes[max(0, symbol.start - _WIDEST_GAP) : symbol.start].rpartition("\n")[2].strip()
        is_bullet = starts_line and sign in "-+"
        is_infix = symbol is first or any(map(str.isdigit, text[symbol.end : symbol.end + _WIDEST_GAP]))
        return unicodedata.category(sign) == "Sc" or (_is_operator(sign) and is_infix and not is_bullet)
    # Emphasis belongs to the sentence, and so does the slash in "5 mg/día".
    return not gap and sign != "*" and not (symbol is second and classes[symbol.end : symbol.end + 1] == "a")


def _is_operator(character: str) -> bool:
    return character == "/" or unicodedata.category(character) in ("Sm", "Pd")


def _join_names(text: str, spans: Iterable[Span]) -> list[Span]:
    """Join the parts of a name such as Jan-Łukasz, of which one has letters that the model does not know."""
    joined: list[Span] = []
    for span in spans:
        last = joined[-1] if joined else span
        is_linked = span.start - last.end == 1 and text[last.end] in NAME_LINKS
        if is_linked and {last.kind, span.kind} == {"name", "foreign"}:
            last.end, last.kind = span.end, "foreign"
        else:
            joined.append(span)
    return joined


def _join_lists(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Join each list of three or more numbers or codes, such as "1, 2, 3", into one span."""
    items: list[Span] = []  # the list so far; its last item takes in any further ones
    for span in spans:
        if items and not _are_list_items(text, items[-1], span):
            yield from _as_list(items)
            items = []
        items[_SHORTEST_LIST - 1 :] = [span]
    yield from _as_list(items)


def _are_list_items(text: str, first: Span, second: Span) -> bool:
    return {first.kind, second.kind} <= {"number", "code"} and text[first.end : second.start] in (" ", ", ", "; ")


def _as_list(items: list[Span]) -> list[Span]:
    return [Span(items[0].start, items[-1].end, "code")] if len(items) == _SHORTEST_LIST else items


def _include_quotes(text: str, classes: str, spans: Sequence[Span], deadline: Deadline) -> None:
    """Widen each quoted span over its quotation marks. The model could drop one, and turn "3" into three inches."""
    previous_end = 0
    for span, following in zip_longest(deadline.watch(spans), spans[1:]):
        in_punctuation = classes[span.start - 1 : span.start] + classes[span.end : span.end + 1] == "pp"
        stands_alone = span.start > previous_end and not (following and following.start == span.end)
        is_quotable = in_punctuation and stands_alone and span.kind in ("number", "code", "foreign")
        if is_quotable and text[span.start - 1] + text[span.end] in QUOTES:
            span.start, span.end = span.start - 1, span.end + 1
        previous_end = span.end


# Pairing tags and brackets

_EMPHASIS = ("*", "**", "***", "_", "__", "~~")
_TAG_NAME = re.compile(r"[<\[](/?)([\w:.-]*)")
_INLINE_ELEMENTS = re.compile("[abiqsu]|abbr|code|del|em|font|ins|kbd|mark|small|span|strong|su[bp]|unk|pad")


def _pair_markup(text: str, spans: Sequence[Span], deadline: Deadline) -> None:
    """Set the `partner` of tags by their nesting, and then of brackets wherever they do not cross a pair of tags."""
    for kind in ("tag", "mark"):
        stack: list[tuple[str, Span]] = []
        open_names = Counter[str]()
        for span in deadline.watch(spans):
            if span.kind != kind and not (span.partner and span.kind == "tag"):
                continue
            name, opens = _name_and_direction(text, span)
            if opens:
                stack.append((name, span))
                open_names[name] += 1
            elif open_names[name] and (span.kind == "tag" or stack[-1][0] == name):
                while (top := stack.pop())[0] != name:
                    open_names[top[0]] -= 1
                open_names[name] -= 1
                top[1].partner, span.partner = span, top[1]
    for span in deadline.watch(spans):
        if span.kind == "tag":
            _reclassify_tag(text, span)


def _name_and_direction(text: str, span: Span) -> tuple[str, bool]:
    """Return the name that a tag or bracket shares with its partner, and whether it is the opening one."""
    typed = text[span.start : span.end]
    if span.kind == "tag" and (typed.startswith("](") or typed in ("[", "![")):
        return "link", typed[0] != "]"
    if span.kind == "tag":
        slash, name = _slash_and_name(typed)
        return ("", False) if typed.endswith("/>") or "</" in typed[1:] or not name else (f"<{name.lower()}", not slash)
    if typed in _EMPHASIS:
        return typed, not text[span.start - 1 : span.start].strip()
    return _OPENING_BRACKETS.get(typed, typed), typed in _OPENING_BRACKETS.values()


def _slash_and_name(tag: str) -> tuple[str, str]:
    return (found[1], found[2]) if (found := _TAG_NAME.match(tag)) else ("", "")


def _reclassify_tag(text: str, tag: Span) -> None:
    """Turn a block tag into a sentence break, and an unknown unpaired tag such as `<name>` into a placeholder."""
    typed = text[tag.start : tag.end]
    slash, name = _slash_and_name(typed)
    stands_apart = not (text[tag.start - 1 : tag.start].isalnum() or text[tag.end : tag.end + 1].isalnum())
    if BLOCK_ELEMENTS.fullmatch(name.lower()) or LINE_END.search(typed):
        tag.kind = "break"
    elif name and not slash and not tag.partner and stands_apart and not _INLINE_ELEMENTS.fullmatch(name.lower()):
        may_close_later = "=" in typed and not typed.endswith("/>") and name != "img"
        tag.kind = "tag" if may_close_later else "code"
