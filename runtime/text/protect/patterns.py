"""The regular expressions for what is protected by its form: URLs, e-mail, paths, tags, placeholders and numbers.

Two rules keep time and memory linear in the text. No pattern scans past the start of its own next attempt without a
bound. And no group repeats without a bound, since `re` keeps some hundred bytes for each repetition of a group.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

from edgenmt.runtime.languages import primary_language
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.protect.spans import LINE_END, LINE_ENDS, Span, SpanKind
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.words import UNSPACED

BLOCK_ELEMENTS = re.compile(
    "address|article|aside|blockquote|body|br|button|caption|d[dlt]|details|div|fieldset|figcaption|figure|footer|form"
    "|h[1-6r]|head|header|html|label|legend|li|main|nav|[ou]l|option|p|pre|section|summary|table|t[dhr]|tbody|tfoot"
    "|thead|title"
)

_MANY = "{0,1000}"  # takes the place of `*` after a group
_LONG_CODE = 2000  # characters; a shorter match cannot have used up `_MANY`
_STRIDE = 4096  # starting positions that are tried between two checks of the deadline
# Scripts without spaces, and Korean with its attached particles, never continue a code.
_APART = rf"{UNSPACED.pattern[1:-1]}\uac00-\ud7af"
_LETTER = rf"[^\W_{_APART}]"
_BRACED = rf"[^{{}}{LINE_ENDS}]"
_DASH = "-‐‑‒–—"
_SIGN = rf"(?<![A-Za-z0-9à-ÿ.])[{_DASH}+−±]"
_PRINTF_OPTIONS = r"[-+0#]{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:ll?|z)?"
_GLOB = r"\*(?:\.(?:\*|[A-Za-z0-9]{1,12})){1,3}"
_DATE_FIELD = "(?:dd|DD|mm|M{2,4}|yyyy|YYYY|yy|YY|hh|HH|ss)"
_PATTERNS = {
    "verbatim": (
        # A lookahead and a backreference take the text up to the element's next tag, with no backtracking past it.
        r"(?is:<(?P<element>script|style|pre|code|kbd|samp)\b[^<>]*>"
        r"(?=(?P<content>.*?)</?(?P=element)\b)(?P=content)</(?P=element)>)",
        # Markup inside a number or a formula.
        r"(?:\d[\d.,]{0,30}|[A-Za-z]{1,2})(?:<su[bp]>[^<>\s]{1,9}</su[bp]>[A-Z]{0,2}){1,9}",
        r"\d[\d.,]{0,30}<(?P<inner>\w{1,9})(?: [^<>]*)?>[\d.,]{1,30}</(?P=inner)>\d*",
    ),
    "tag": (
        r"<su[bp](?: [^<>]*)?>(?:<a(?: [^<>]*)?>)?(?:[^<>\w\n]|\d){1,20}(?:</a>)?</su[bp]>",  # a footnote's number
        r"<!--(?=(?P<comment>(?s:.*?))(?:-->|<!--))(?P=comment)-->",
        rf"""<(?:[/!?]?[A-Za-z][\w:.-]*|/?\d+)(?:[\s/?](?:[^<>"]*(?:"[^"<]*"[^<>"]*){_MANY}|[^<>]*))?>""",
        r"\x1b\[[0-9;]{0,40}[A-Za-z]",  # a terminal's colours
        r"!?\[(?=[^\[\]]*\]\()",  # the two ends of a Markdown link
        rf"""\]\([^()\s]*(?:\([^()\s]*\)[^()\s]*){_MANY}(?: "[^"()]*")?\)""",
        r"\[/?(?:[bius]|url|color|size|quote|code)(?:=[^\[\]\s]*)?\]",
    ),
    "mark": (r"(?<=[^\s\[\]])(?:\[(?:\d{1,3}(?:[,–-] ?\d{1,3}){0,9}|\^\w{1,20})\](?!\()){1,9}",),  # a footnote's number
    "url": (
        r"(?:[A-Za-z][A-Za-z0-9+]{1,15}://|(?i:www)\.(?=\w)|mailto:|tel:(?=[+\d])|(?:[A-Za-z]:|\\)\\"
        r"|(?:(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,12}|localhost|\d{1,3}(?:\.\d{1,3}){3})(?:/|[?#](?=\w)|:(?=\d)))"
        r"[^\s<>\"«»“”、。！（），？]+",
    ),
    "code": (
        # An e-mail address.
        rf"{_LETTER}[A-Za-z0-9._+'%-]{{0,63}}@[A-Za-z0-9-]{{1,63}}(?:\.[A-Za-z0-9-]+){{1,127}}(?!{_LETTER})",
        # Format placeholders, such as {name}, ${A} and %2$d.
        rf"(?:{_SIGN})?(?:[$#%]?\{{(?:{_BRACED}|\{{(?:{_BRACED}|\{{{_BRACED}{{0,200}}\}}){{0,200}}\}}){{0,200}}\}}"
        rf"|%(?:\(\w{{1,60}}\)|<\w{{1,60}}>|\d{{1,2}}\$)?{_PRINTF_OPTIONS}(?:[A-Za-z@](?![A-Za-z])|(?<=[^\W\d]%)[sd]))"
        rf"(?:_[A-Za-z0-9]+|\.[a-z0-9]{{2,5}}\b){_MANY}",
        rf"`[^`{LINE_ENDS}]{{1,200}}`",
        f"[{''.join(PLACEHOLDERS)}]",
        r"%[A-Z_]{2,40}%|__[A-Za-z0-9_]{1,40}__|\[\[\w{1,40}\]\]|\[[A-Z_]{2,40}\]",
        rf"<%[^<>{LINE_ENDS}]{{1,200}}%>",  # a tag of ERB or EJS
        rf"(?<![^\s(|\"'«“]){_GLOB}(?:[ ;]{_GLOB}){{0,100}}",  # a file dialog's filter
        rf"(?<!\w){_DATE_FIELD}(?:[/.:-]{_DATE_FIELD}){{1,5}}(?![/.:-]?\w)",  # a date's format
        r"(?<![\w$])[A-Z]{1,3}\$(?: ?\d(?:[\d.,]{0,30}\d)?)?(?!\w)",  # one country's dollar, as in US$5
        r"(?<!\S)--[a-z][a-z0-9-]*(?!\w)",  # a command's option
        rf"(?<![\w./)])(?:~|\.\.?)?/[._-]{{0,9}}{_LETTER}+"  # a file's path
        rf"(?:(?:/[._-]{{0,9}}|[._-]{{1,9}}){_LETTER}+){_MANY}/?",
    ),
    "symbol": (
        r"&(?:\w{1,31}|#\w{1,8});|-{2,}|\.{4,}",
        rf"(?<![^\s>])[{_DASH}](?!\S)",
        r"(?<!\S)(?:(?:[:;]['-]?(?:\)+|\(+|[DPpO/|*])|<3|\^_?\^)(?!\w))",  # emoticons
    ),
    "break": (
        r"\\[nrt]",  # a typed \n
        r"(?m:^) {0,40}[a-z]\)(?= )|(?<=[-*+.] )\[[ xX]\](?= )",  # a list marker such as "a)", and a task box
        r"\|+|(?<!\S)[·•](?!\S)",  # between a table's cells, or a menu's items
        r"(?<![^|])\[\d{1,9},\*\]",  # the range of a plural form in Laravel
    ),
    # Words, and the signs that may join them into one code.
    "word": (
        rf"(?:(?<![A-Za-z0-9à-ÿ.])(?:[{_DASH}+−±]?[$€£¥]?(?:\.|(?<![^\s(-]),)?(?=\d)|[$@#%](?=[A-Za-z0-9])|:(?=[a-z])))?"
        r"(?:\d{1,3}(?: \d{3}){1,1000}(?!\d))?"
        rf"(?:(?<=\d)|(?={_LETTER})){_LETTER}*"
        rf"(?:(?:[{_DASH}/.@+°×=]|_+|::|(?<=\d)[,:'’٫٬](?=\d))(?![a-z]{{2,15}}://){_LETTER}+){_MANY}",
    ),
}
_KINDS: dict[str, SpanKind] = {"verbatim": "code", "tag": "tag", "mark": "mark", "code": "code", "symbol": "symbol"}
_KINDS["break"] = "break"
# A format placeholder that takes the next argument, so that its place in the order matters.
POSITIONAL = re.compile(rf"(?<!%)%{_PRINTF_OPTIONS}[A-Za-z@](?![A-Z_]+%)|\{{(?::[^{{}}]*)?\}}")
_UNIT = (
    r"(?:[°º] ?[CF]|[kmcnµμ]?m|[kmµμ]?g|mcg|[mcdµμ]?[lL]|[mk]?[VW]h?|mAh?|[kMG]?Hz|[KkMGT]B|[kMh]?Pa|m?bar|min|ms|dB"
    r"|rpm|psi|Nm|[kM]?Ω|UI|IU|mmHg|mmol|mEq|kcal|ppm|[°%‰AKsh])(?:[²³]|<sup>-?\d</sup>)?(?![\w'’(@{%+*#-]|[.:]\w)"
)
_UNITS = re.compile(rf" {_UNIT}(?:/(?:\d[\d.,]* ?)?{_UNIT}){_MANY}")
_NUMBER = re.compile(r"\W{0,3}\d[\W\d]*")
_IDENTIFIER = re.compile(r"[_@=]|^[$#%:]\D|::|\D\+|\w\w\.[a-z]{2}|[a-z]\.[a-z]{3}|[^\W\d_]{64}")
_JOINED_CAPITALS = re.compile(r"[A-Z]{1,3}(?:[-/][A-Z]{1,3})+")
_WORDS_AFTER_NUMBER = re.compile(rf"(?<=\d)(?:[{_DASH}/.][^\W\d_][^\W\d_A-Z]{{3,63}}){{1,8}}$")


def find_patterns(text: str, is_abbreviation: Callable[[str, int, int], bool], deadline: Deadline) -> Iterator[Span]:
    """Yield a span for each URL, tag, code, number and the like in a text, in order and without overlaps."""
    position = 0
    while position < len(text):
        deadline.check()
        if not (match := _combined_pattern().match(text, position)):
            position += _STRIDE
            continue
        name = str(match.lastgroup)
        found = match[name]
        start, position = match.span(name)
        if not found:
            position += 1
        elif name == "url":
            position = start + _url_length(found)
            yield Span(start, position, "code")
        elif name in ("code", "word") and len(found) >= _LONG_CODE:
            if rest := re.compile(rf"[^\s<>{_APART}]*{_LETTER}").match(text, position):
                position = rest.end()
            yield Span(start, position, "code")
        elif match["element"] and (match["element"].lower() in ("script", "style", "pre") or LINE_END.search(found)):
            yield Span(start, position, "break")
        elif name != "word":
            yield Span(start, position, _KINDS[name])
        elif found.isupper() and (found.isalpha() or _JOINED_CAPITALS.fullmatch(found)):
            if is_abbreviation(text, start, position) or _IDENTIFIER.search(found):
                yield Span(start, position, "code")
        elif span := _number_or_code(found, start):
            if span.kind == "number" and span.end == position and (units := _UNITS.match(text, position)):
                position = span.end = units.end()
            yield span


@cache
def _combined_pattern() -> re.Pattern[str]:
    """Compile one expression that finds the next match of any pattern. That is slow, and plain text never needs it."""
    groups = "|".join(f"(?P<{name}>{'|'.join(patterns)})" for name, patterns in _PATTERNS.items())
    return re.compile(f"(?s:.{{0,{_STRIDE}}}?)(?:{groups})")


def _url_length(url: str) -> int:
    """Return the length of a matched URL without the punctuation after it, which belongs to the sentence."""
    unopened = url.count(")") - url.count("(")
    for end in range(len(url), max(0, len(url) - _LONG_CODE), -1):
        if not (url[end - 1] in ".,;:!?'’]…*" or (url[end - 1] == ")" and (unopened := unopened - 1) >= 0)):
            break
    return end


def _number_or_code(word: str, offset: int) -> Span | None:
    """Return the span for a word that is a number or a code, or None. Of "20-jährig", only the number is protected."""
    if not _IDENTIFIER.search(word):
        if word.isalpha() or not any(map(str.isnumeric, word)):
            return None
        number = word[: suffix.start()] if (suffix := _WORDS_AFTER_NUMBER.search(word)) else word
        if _NUMBER.fullmatch(number):
            return Span(offset, offset + len(number), "number")
    return Span(offset, offset + len(word), "code")


_DECIMAL_POINT = {"bn", "en", "ga", "he", "hi", "ja", "ko", "ms", "mt", "sw", "ta", "te", "th", "tl", "ur", "zh"}
# Spanish and Arabic are in neither: their habit differs by country.
_DECIMAL_COMMA = {"bg", "ca", "cs", "da", "de", "el", "et", "eu", "fi", "fr", "gl", "hr", "hu", "id", "is", "it", "lt"}
_DECIMAL_COMMA |= {"lv", "nb", "nl", "nn", "no", "pl", "pt", "ro", "ru", "sk", "sl", "sr", "sv", "tr", "uk", "vi"}
_THOUSANDS_OR_DECIMALS = re.compile(r"(?<!\d)(?<!\d[.,])\d{1,3}[.,]\d{3}(?![.,]?\d)")
_DAY_OR_MONTH = re.compile(
    r"(?<![\d/.-])0?([1-9]|1[0-2])([/.-])(?!0?\1\2)(?:0?[1-9]|1[0-2])\2(?:\d\d)?\d\d(?![/.-]?\d)"
)


class AmbiguousNumbers:
    """Finds numbers and dates, such as 1.500 or 3/4/2024, that readers of two languages understand differently."""

    def __init__(self, source_language: str, target_language: str) -> None:
        pair = {primary_language(language) for language in (source_language, target_language)}
        self._patterns = [] if pair <= _DECIMAL_POINT or pair <= _DECIMAL_COMMA else [_THOUSANDS_OR_DECIMALS]
        if "en" in pair:  # only Americans put the month first
            self._patterns.append(_DAY_OR_MONTH)

    def find(self, text: str) -> list[str]:
        """Return the ambiguous numbers and dates in a text."""
        return [match[0] for pattern in self._patterns for match in pattern.finditer(text)]
