"""Finds what is protected for its form: markup, addresses, format placeholders, codes and numbers.

No pattern can scan past the start of its own next attempt without a bound, so the time is linear.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

from edgenmt.runtime.languages import primary_language
from edgenmt.runtime.text.protect.spans import LINE_END, LINE_ENDS, Kind, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.words import UNSPACED

# Scripts without spaces, and Korean with its attached particles, never continue a code.
_APART = rf"{UNSPACED.pattern[1:-1]}\uac00-\ud7af"
_LETTER = rf"[^\W_{_APART}]"
_BRACED = rf"[^{{}}{LINE_ENDS}]"
_DASH = "-‐‑‒–—"
_SIGN = rf"(?<![A-Za-z0-9à-ÿ.])[{_DASH}+−±]"
_PATTERNS = {
    "verbatim": (
        r"(?i:<(?P<element>script|style|pre|code|kbd|samp)\b[^<>]*>[^<]*(?:<(?!/?(?P=element)\b)[^<]*)*</(?P=element)>)",
        # Markup inside a number or a formula.
        r"(?:\d[\d.,]{0,30}|[A-Za-z]{1,2})(?:<su[bp]>[^<>\s]{1,9}</su[bp]>[A-Z]{0,2}){1,9}",
        r"\d[\d.,]{0,30}<(?P<inner>\w{1,9})(?: [^<>]*)?>[\d.,]{1,30}</(?P=inner)>\d*",
    ),
    "tag": (
        r"<su[bp](?: [^<>]*)?>(?:<a(?: [^<>]*)?>)?(?:[^<>\w\n]|\d){1,20}(?:</a>)?</su[bp]>",  # a footnote's number
        r"<!--(?:[^<]|<(?!!--))*?-->",
        r"""<(?:[/!?]?[A-Za-z][\w:.-]*|/?\d+)(?:[\s/?](?:[^<>"]*(?:"[^"<]*"[^<>"]*)*|[^<>]*))?>""",
        r"\x1b\[[0-9;]{0,40}[A-Za-z]",  # a terminal's colours
        r"""!?\[(?=[^\[\]]*\]\()|\]\((?:[^()\s]|\([^()\s]*\))*(?: "[^"()]*")?\)""",  # Markdown's links
        r"\[/?(?:[bius]|url|color|size|quote|code)(?:=[^\[\]\s]*)?\]",
    ),
    "address": (
        r"(?:[A-Za-z][A-Za-z0-9+]{1,15}://|(?i:www)\.(?=\w)|mailto:|tel:(?=[+\d])|(?:[A-Za-z]:|\\)\\"
        r"|(?:(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,12}|localhost|\d{1,3}(?:\.\d{1,3}){3})(?:/|[?#](?=\w)|:(?=\d)))"
        r"[^\s<>\"«»“”、。！（），？]+",
    ),
    "code": (
        rf"{_LETTER}[A-Za-z0-9._+'%-]{{0,63}}@[A-Za-z0-9-]{{1,63}}(?:\.[A-Za-z0-9-]+)+(?!{_LETTER})",
        rf"(?:{_SIGN})?(?:[$#%]?\{{(?:{_BRACED}|\{{(?:{_BRACED}|\{{{_BRACED}{{0,200}}\}}){{0,200}}\}}){{0,200}}\}}"
        r"|%(?:\(\w{1,60}\)|\d{1,2}\$)?[-+0#]{0,3}(?:\d{1,3}|\*)?(?:\.\d{1,3})?(?:ll?|z)?[A-Za-z@](?![A-Za-z]))"
        r"(?:_[A-Za-z0-9]+|\.[a-z0-9]{2,5}\b)*",
        rf"`[^`{LINE_ENDS}]{{1,200}}`",
        f"[{''.join(PLACEHOLDERS)}]",
        r"%[A-Z_]{2,40}%|__[A-Za-z0-9_]{1,40}__|\[\[\w{1,40}\]\]|\[[A-Z_]{2,40}\]",
        r"(?<!\S)--[a-z][a-z0-9-]*(?!\w)",
        rf"(?<![\w./)])(?:~|\.\.?)?(?:/[._-]{{0,9}}{_LETTER}+(?:[._-]{{1,9}}{_LETTER}+)*)+/?",
    ),
    "symbol": (
        r"&(?:\w{1,31}|#\w{1,8});|-{2,}|\.{4,}",
        rf"(?<!\S)(?:[{_DASH}](?!\S)|(?:[:;]['-]?(?:\)+|\(+|[DPpO/|*])|<3|\^_?\^)(?!\w))",  # dashes and emoticons
    ),
    "break": (r"\\[nrt]|(?m:^) {0,40}[a-z]\)(?= )",),
    # Words, and the signs that may join them into one code.
    "run": (
        rf"(?:(?<![A-Za-z0-9à-ÿ.])(?:[{_DASH}+−±]?[$€£¥]?(?:\.|(?<![^\s(-]),)?(?=\d)|[$@#%](?=[A-Za-z0-9])|:(?=[a-z])))?"
        r"(?:\d{1,3}(?: \d{3})+(?!\d))?"
        rf"(?:(?<=\d)|(?={_LETTER})){_LETTER}*"
        rf"(?:(?:[{_DASH}/.@+°×=]|_+|::|(?<=\d)[,:'’٫٬](?=\d))(?![a-z]{{2,15}}://){_LETTER}+)*",
    ),
}
_KINDS: dict[str | None, Kind] = {
    "verbatim": "code",
    "tag": "tag",
    "code": "code",
    "symbol": "symbol",
    "break": "break",
}
_UNIT = (
    r"(?:[°º] ?[CF]|[kmcnµμ]?m|[kmµμ]?g|mcg|[mcdµμ]?[lL]|[mk]?[VW]h?|mAh?|[kMG]?Hz|[KkMGT]B|[kMh]?Pa|m?bar|min|ms|dB"
    r"|rpm|psi|Nm|[kM]?Ω|UI|IU|mmHg|mmol|mEq|kcal|ppm|[°%‰AKsh])(?:[²³]|<sup>-?\d</sup>)?(?![\w'’(@{%+*#-]|[.:]\w)"
)
_UNITS = re.compile(rf" {_UNIT}(?:/(?:\d[\d.,]* ?)?{_UNIT})*")
_NUMBER = re.compile(r"\W{0,3}\d[\W\d]*")
_NAME = re.compile(r"[_@=]|^[$#%:]\D|::|\D\+|\w\w\.[a-z]{2}|[a-z]\.[a-z]{3}|[^\W\d_]{64}")
_JOINED_CAPITALS = re.compile(r"[A-Z]{1,3}(?:[-/][A-Z]{1,3})+")
_WORDS_AFTER_NUMBER = re.compile(rf"(?<=\d)(?:[{_DASH}/.][^\W\d_][^\W\d_A-Z]{{3,63}}){{1,8}}$")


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
        elif match["element"] and (match["element"].lower() in ("script", "style", "pre") or LINE_END.search(match[0])):
            yield Span(start, position, "break")
        elif match.lastgroup != "run":
            yield Span(start, position, _KINDS[match.lastgroup])
        elif match[0].isupper() and (match[0].isalpha() or _JOINED_CAPITALS.fullmatch(match[0])):
            if is_abbreviation(text, start, position) or _NAME.search(match[0]):
                yield Span(start, position, "code")
        elif span := _code_in(match[0], start):
            if span.kind == "number" and span.end == position and (units := _UNITS.match(text, position)):
                position = span.end = units.end()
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


def _code_in(run: str, offset: int) -> Span | None:
    """In "20-jährig", only the number is kept from the model."""
    if not _NAME.search(run):
        if run.isalpha() or not any(map(str.isnumeric, run)):
            return None
        number = run[: words.start()] if (words := _WORDS_AFTER_NUMBER.search(run)) else run
        if _NUMBER.fullmatch(number):
            return Span(offset, offset + len(number), "number")
    return Span(offset, offset + len(run), "code")


_DECIMAL_POINT = {"bn", "en", "ga", "he", "hi", "ja", "ko", "ms", "mt", "sw", "ta", "te", "th", "tl", "ur", "zh"}
# Spanish and Arabic are in neither: their habit differs by country.
_DECIMAL_COMMA = {"bg", "ca", "cs", "da", "de", "el", "et", "eu", "fi", "fr", "gl", "hr", "hu", "id", "is", "it", "lt"}
_DECIMAL_COMMA |= {"lv", "nb", "nl", "nn", "no", "pl", "pt", "ro", "ru", "sk", "sl", "sr", "sv", "tr", "uk", "vi"}
_THOUSANDS_OR_DECIMALS = re.compile(r"(?<!\d)(?<!\d[.,])\d{1,3}[.,]\d{3}(?![.,]?\d)")
_DAY_OR_MONTH = re.compile(
    r"(?<![\d/.-])0?([1-9]|1[0-2])([/.-])(?!0?\1\2)(?:0?[1-9]|1[0-2])\2(?:\d\d)?\d\d(?![/.-]?\d)"
)


class Misreadings:
    def __init__(self, source_language: str, target_language: str) -> None:
        pair = {primary_language(language) for language in (source_language, target_language)}
        self._patterns = [] if pair <= _DECIMAL_POINT or pair <= _DECIMAL_COMMA else [_THOUSANDS_OR_DECIMALS]
        if "en" in pair:  # only Americans put the month first
            self._patterns.append(_DAY_OR_MONTH)

    def find(self, text: str) -> list[str]:
        return [match[0] for pattern in self._patterns for match in pattern.finditer(text)]
