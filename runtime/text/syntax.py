"""Finds what is protected for its form: markup, addresses, format placeholders, codes and numbers.

No pattern can scan past the start of its own next attempt without a bound, so the time is linear.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.spans import LINE_ENDS, Kind, Span
from edgenmt.runtime.text.words import UNSPACED

# Scripts without spaces, and Korean with its attached particles, never continue a code.
_APART = rf"{UNSPACED.pattern[1:-1]}\uac00-\ud7af"
_LETTER = rf"[^\W_{_APART}]"
_BRACED = rf"[^{{}}{LINE_ENDS}]"
_PATTERNS = {
    "tag": (
        r"<!--(?:[^<]|<(?!!--))*?-->",
        r"""<(?:[/!?]?[A-Za-z][\w:.-]*|/?\d+)(?:[\s/?](?:[^<>"]*(?:"[^"<]*"[^<>"]*)*|[^<>]*))?>""",
        r"\x1b\[[0-9;]{0,40}[A-Za-z]",  # a terminal's colours
        r"\[/?(?:[bius]|url|color|size|quote|code)(?:=[^\[\]\s]*)?\]",
    ),
    "address": (
        r"(?:[A-Za-z][A-Za-z0-9+]{1,15}://|(?i:www)\.(?=\w)|mailto:|tel:(?=[+\d])|(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,12}/"
        r"|(?:[A-Za-z]:|\\)\\)[^\s<>\"«»“”、。！（），？]+",
    ),
    "code": (
        rf"{_LETTER}[A-Za-z0-9._+'%-]{{0,63}}@[A-Za-z0-9-]{{1,63}}(?:\.[A-Za-z0-9-]+)+(?!{_LETTER})",
        rf"[$#%]?\{{(?:{_BRACED}|\{{(?:{_BRACED}|\{{{_BRACED}{{0,200}}\}}){{0,200}}\}}){{0,200}}\}}",
        rf"`[^`{LINE_ENDS}]{{1,200}}`",
        f"[{''.join(PLACEHOLDERS)}]",
        r"%[A-Z_]{2,40}%|__[A-Za-z0-9_]{1,40}__|\[\[\w{1,40}\]\]|\[[A-Z_]{2,40}\]",
        r"%(?:\(\w{1,60}\)|\d{1,2}\$)?[-+0#]{0,3}(?:\d{1,3}|\*)?(?:\.\d{1,3})?(?:ll?|z)?[A-Za-z@](?![A-Za-z])",
        r"(?<!\S)--[a-z][a-z0-9-]*(?!\w)",
        r"(?<![\w./])(?:~|\.\.?)?(?:/[A-Za-z0-9._-]*[A-Za-z0-9])+/?(?![^\W\0-\x7f])",
    ),
    "symbol": (r"&(?:\w{1,31}|#\w{1,8});|-{2,}|\.{4,}",),
    "break": (r"\\[nrt]",),
    # Words, and the signs that may join them into one code.
    "run": (
        r"(?:(?<![A-Za-z0-9à-ÿ.])(?:[-+−±–]?[$€£¥]?\.?(?=\d)|[$@#%](?=[A-Za-z0-9])|:(?=[a-z])))?"
        r"(?:\d{1,3}(?: \d{3})+(?!\d))?"
        rf"(?:(?<=\d)|(?={_LETTER})){_LETTER}*"
        rf"(?:(?:[-‐‑–/.@+°×=]|_+|::|(?<=\d)[,:'’٫٬](?=\d))(?![a-z]{{2,15}}://){_LETTER}+)*",
    ),
}
_KINDS: dict[str | None, Kind] = {"tag": "tag", "code": "code", "symbol": "symbol", "break": "break"}
_UNIT = re.compile(
    r" (?:[°º] ?[CF]|[°%‰AKs]|(?:[kmcnµμ]?m|[kmµμ]?g|mcg|[mcd]?[lL]|[mk]?[VW]h?|mAh?|[kMG]?Hz|[KkMGT]B|[kMh]?Pa|ms|dB"
    r"|rpm|psi|Nm|[kM]?Ω|UI|IU|mmHg|mmol|kcal|ppm)[²³]?(?:/(?:min|[a-z][a-zL]?)[²³]?)?)"
    r"(?![\w'’(@{%+*#-]|[.:/]\w)"
)
_NUMBER = re.compile(r"\W{0,3}\d[\W\d]*")
_NAME = re.compile(r"[_@=]|^[$#%:]\D|::|\w\w\.[a-z]{2}|[a-z]\.[a-z]{3}|[^\W\d_]{64}")
_JOINED_CAPITALS = re.compile(r"[A-Z]+(?:[-/][A-Z]+)+")
_PART = re.compile(r"[^-‐‑–/.]+")
_SHORTEST_PLAIN_PART = 4


def find_syntax(text: str, is_abbreviation: Callable[[str, int, int], bool]) -> Iterator[Span]:
    """In order, and none overlapping."""
    pattern, position = _pattern(), 0
    while position < len(text) and (match := pattern.search(text, position)):
        start, position = match.span()
        if start == position:
            position += 1
        elif match.lastgroup == "address":
            position = start + _address_length(match[0])
            yield Span(start, position, "code")
        elif match.lastgroup != "run":
            yield Span(start, position, _KINDS[match.lastgroup])
        elif match[0].isupper() and (match[0].isalpha() or _JOINED_CAPITALS.fullmatch(match[0])):
            if is_abbreviation(text, start, position) or _NAME.search(match[0]):
                yield Span(start, position, "code")
        else:
            for span in _codes_in(match[0], start):
                if span.kind == "number" and span.end == position and (unit := _UNIT.match(text, position)):
                    position = span.end = unit.end()
                yield span


@cache
def _pattern() -> re.Pattern[str]:
    """Compiling takes a while, and plain text never needs it."""
    return re.compile("|".join(f"(?P<{name}>{'|'.join(patterns)})" for name, patterns in _PATTERNS.items()))


def _address_length(address: str) -> int:
    """Without the punctuation of its sentence."""
    unopened, end = address.count(")") - address.count("("), len(address)
    while address[end - 1] in ".,;:!?'’]…*" or (address[end - 1] == ")" and (unopened := unopened - 1) >= 0):
        if (end := end - 1) == 1:
            break
    return end


def _codes_in(run: str, offset: int) -> Iterator[Span]:
    """In "20-jährig", only the number is kept from the model."""
    if _NAME.search(run):
        yield Span(offset, offset + len(run), "code")
        return
    if run.isalpha():
        return
    words = [part.span() for part in _PART.finditer(run) if _is_plain(part[0])]
    start = 0
    for word_start, word_end in (*words, (len(run) + 1, 0)):
        if any(map(str.isnumeric, part := run[start : max(0, word_start - 1)])):
            yield Span(offset + start, offset + start + len(part), "number" if _NUMBER.fullmatch(part) else "code")
        start = word_end + 1


def _is_plain(part: str) -> bool:
    return len(part) >= _SHORTEST_PLAIN_PART and part.isalpha() and part[1:].islower()
