"""Reads HTML, so that only its text reaches the model.

`html.parser` does not say where a token ends, differs between Python's releases, and in some takes quadratic time.
"""

import html
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import NamedTuple

from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import CleanText
from edgenmt.runtime.text.protect.markup import BLOCK_ELEMENTS
from edgenmt.runtime.text.protect.spans import LINE_END, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS

# As in a browser, markup that is never closed runs to the end. So no attempt fails, and the time is linear.
_VALUE = r"""\s*(?:"[^"]*"?|'[^']*'?|[^\s>]*)"""
_MARKUP = re.compile(
    rf"<(?P<slash>/?)(?P<name>[A-Za-z][^\s/>]*)(?P<attributes>(?:[^>=]+|={_VALUE})*)>?"
    r"|<!--(?:-?>|.*?(?:--!?>|\Z))|<!\[CDATA\[.*?(?:\]\]>|\Z)|<\?(?:php|=).*?(?:\?>|\Z)|<[!?/][^>]*>?",
    re.DOTALL | re.ASCII,
)
_ATTRIBUTE = re.compile(rf"([^\s/=]+)(?:\s*=({_VALUE}))?", re.ASCII)
_ENCODED = re.compile(
    r"(?P<shown_tag>&lt;/?[A-Za-z](?:[^&]|&quot;){0,200}&gt;)"
    rf"|&(?:[A-Za-z0-9]{{2,31}}|#[0-9]{{1,7}}|#[xX][0-9A-Fa-f]{{1,6}});?|{LINE_END.pattern}"
)

_STRAY = re.compile(r"<|&(?!\s|\w{2,31};)")
_LONGEST_ENTITY = 33
_MOST_UNCLOSED = 16

_RAW = {
    name: re.compile(rf"</{name}[\s/>]|\Z", re.IGNORECASE | re.ASCII)
    for name in ("script", "style", "textarea", "xmp", "iframe", "noembed", "noframes")
}
_LEFT_ALONE = re.compile("code|kbd|math|pre|samp|svg|var")
_VOID = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
_MORE_BLOCKS = re.compile(
    "area|audio|base|center|col|colgroup|dialog|hgroup|link|menu|meta|noscript|optgroup|r[pt]|select|source|template"
    "|track|video"
)
# An element whose end tag may be left out, and the start tags that end it.
_ENDED_BY = {
    "p": re.compile(
        "address|article|aside|blockquote|d[dlt]|details|div|fieldset|figure|footer|form|h[1-6r]|header|li|main|menu"
        "|nav|[ou]l|p|pre|section|t[dhr]|table"
    ),
    "li": re.compile("li"),
    "option": re.compile("option|optgroup"),
    "tr": re.compile("tr|tbody|tfoot"),
    **dict.fromkeys(("dt", "dd"), re.compile("d[dt]")),
    **dict.fromkeys(("td", "th"), re.compile("t[dhr]|tbody|tfoot")),
}

# What stands in for markup. The rules for plain text know these as a sentence's end, a word and a tag.
_BREAK, _WORD, _COMMENT = "\n", PLACEHOLDERS[0], "<!---->"
_STAND_IN_TAG = re.compile("<(/?)[a-z][a-z0-9-]*>")


_Stretch = tuple[int, int, str | None]  # its offsets, and its stand-in unless it is text


class _Token(NamedTuple):
    start: int
    end: int
    stand_in: str | None  # None for text
    name: str = ""
    closes: bool = False
    attributes: str = ""


class Escaped(NamedTuple):
    text: str
    typed_ends: list[int]  # of the escapes
    ends: list[int]
    growth: list[int]  # by the first n of them

    def typed_offset(self, offset: int) -> int:
        return offset - self.growth[bisect_right(self.ends, offset)]

    def escaped_offset(self, offset: int) -> int:
        return offset + self.growth[bisect_right(self.typed_ends, offset)]


def escape_strays(source: str, deadline: Deadline) -> Escaped:
    """Escape each `<` or `&` that starts no markup, since it could once a translation stands after it."""
    parts, typed_ends, growth, position = [], [], [0], 0
    for start, end, stand_in in _stretches(source, deadline):
        for match in _STRAY.finditer(source, start, end) if stand_in is None else ():
            following = source[match.start() : min(end, match.start() + _LONGEST_ENTITY)].split("&", 2)
            if match[0] == "<" or html.unescape(f"&{following[1]}") == f"&{following[1]}":
                parts += [source[position : match.start()], escaped := html.escape(match[0])]
                position = match.end()
                growth.append(growth[-1] + len(escaped) - 1)
                typed_ends.append(position)
    ends = [end + grown for end, grown in zip(typed_ends, growth[1:], strict=True)]
    return Escaped("".join(parts) + source[position:], typed_ends, ends, growth)


def clean_html(source: str, deadline: Deadline) -> CleanText:
    """Entities are decoded, line ends are spaces, and a short stand-in takes the place of each piece of markup."""
    parts: list[str] = []
    offsets: list[int] = []
    for start, end, stand_in in _with_menus_apart(source, _stretches(source, deadline)):
        for first, last, text in _decoded(source, start, end) if stand_in is None else [(start, end, stand_in)]:
            parts.append(text)
            offsets += range(first, last) if len(text) == last - first else [first] * len(text)
    offsets.append(len(source))
    # The long overlay would compose with the end of a tag, into ≯.
    inner = CleanText.of("".join(parts).replace("\u0338", "\u0337"), deadline, decodes_letters=False)
    return CleanText(source, inner.text, [offsets[offset] for offset in inner.offsets], is_html=True)


def pin_split_elements(text: str, spans: Iterable[Span]) -> None:
    """A span that has swallowed half of an element, as in `{a <b>b}</b>`, must not move past the other half."""
    for span in spans:
        tags = _STAND_IN_TAG.findall(text, span.start, span.end)
        depths = list(accumulate(-1 if slash else 1 for slash in tags))
        is_one_tag = span.kind == "tag" and text[span.start] == "<"
        if depths and (depths[-1] or min(depths) < 0) and not is_one_tag:
            if span.partner:
                span.partner.partner = None
            span.kind, span.partner = "break", None


def _tokens(source: str) -> Iterator[_Token]:
    position = 0
    while match := _MARKUP.search(source, position):
        if match.start() > position:
            yield _Token(position, match.start(), None)
        position, name = match.end(), (match["name"] or "").lower()
        if not name:
            yield _Token(*match.span(), _COMMENT if match[0].startswith("<!--") else _BREAK)
        elif name in _RAW and not (match["slash"] or _is_empty(name, match["attributes"])):
            closing = _RAW[name].search(source, position)
            assert closing
            position = end_tag.end() if (end_tag := _MARKUP.match(source, closing.start())) else len(source)
            yield _Token(match.start(), position, _BREAK)
        else:
            is_block = name in _RAW or BLOCK_ELEMENTS.fullmatch(name) or _MORE_BLOCKS.fullmatch(name)
            ending = "/>" if _is_empty(name, match["attributes"]) else ">"
            stand_in = _BREAK if is_block else f"<{match['slash']}{re.sub('[^a-z0-9]', '-', name)}{ending}"
            yield _Token(*match.span(), stand_in, name, bool(match["slash"]), match["attributes"])
    if position < len(source):
        yield _Token(position, len(source), None)


def _stretches(source: str, deadline: Deadline) -> Iterator[_Stretch]:
    """The tokens, with all that is left alone joined into runs. A whole inline element reads as one word."""
    elements, start, depth, is_word = _OpenElements(), None, 0, False
    for token in _tokens(source):
        deadline.check()
        if not elements.meet(token):
            if start is not None:
                yield start, token.start, _BREAK
            start = None
            yield token[:3]
            continue
        if start is None:
            start, depth, is_word = token.start, elements.depth_before, bool(token.name) and not token.closes
        is_word = is_word and token.stand_in != _BREAK
        if elements.depth <= depth:
            yield start, token.end, _WORD if is_word and elements.depth == depth else _BREAK
            start = None
    if start is not None:
        yield start, len(source), _BREAK


def _with_menus_apart(source: str, stretches: Iterable[_Stretch]) -> Iterator[_Stretch]:
    """Where a block has no word outside its links, they are not parts of one sentence."""
    for _, group in groupby(stretches, key=lambda stretch: stretch[2] == _BREAK):
        block, in_link, is_menu = list(group), False, True
        for start, end, stand_in in block:
            in_link = stand_in == "<a>" or (in_link and stand_in != "</a>")
            if stand_in is None and not in_link and any(map(str.isalpha, html.unescape(source[start:end]))):
                is_menu = False
        yield from (
            (*stretch[:2], _BREAK) if is_menu and stretch[2] in ("<a>", "</a>") else stretch for stretch in block
        )


class _OpenElements:
    def __init__(self) -> None:
        self._stack: list[tuple[str, bool]] = []  # each one's name, and whether it is left alone
        self._counts = Counter[str]()
        self.depth_before = 0  # the last token's own element

    @property
    def depth(self) -> int:
        return len(self._stack)

    def meet(self, token: _Token) -> bool:
        """Returns whether the token is left alone."""
        is_tag = token.stand_in is not None and bool(token.name)
        while is_tag and not token.closes and self._is_ended_by(token.name):
            self._pop()
        self.depth_before, inherited = self.depth, bool(self._stack and self._stack[-1][1])
        if not is_tag or (token.closes and not self._counts[token.name]):
            return inherited
        if token.closes:
            while (closed := self._pop())[0] != token.name:
                pass
            return closed[1]
        is_left_alone = _is_left_alone(token, inherited)
        if not _is_empty(token.name, token.attributes):
            self._stack.append((token.name, is_left_alone))
            self._counts[token.name] += 1
        return is_left_alone

    def _is_ended_by(self, name: str) -> bool:
        """The innermost block decides, whatever inline elements were left open in it."""
        for inner, _ in reversed(self._stack[-_MOST_UNCLOSED:]):
            if BLOCK_ELEMENTS.fullmatch(inner):
                return inner in _ENDED_BY and bool(_ENDED_BY[inner].fullmatch(name))
        return False

    def _pop(self) -> tuple[str, bool]:
        self._counts[self._stack[-1][0]] -= 1
        return self._stack.pop()


def _is_empty(name: str, attributes: str) -> bool:
    """A closing slash counts, as it does in SVG and XHTML, unless it ends a value with no quotes."""
    return bool(_VOID.fullmatch(name)) or f" {attributes}".endswith(('"/', "'/", " /"))


def _is_left_alone(tag: _Token, inherited: bool) -> bool:
    # Of two attributes with one name, the first counts.
    found = reversed(_ATTRIBUTE.findall(tag.attributes))
    attributes = {name.lower(): value.strip().strip("\"'").lower() for name, value in found}
    if _LEFT_ALONE.fullmatch(tag.name) or attributes.get("translate") == "no":
        return True
    return attributes.get("translate") != "yes" and (inherited or "notranslate" in attributes.get("class", "").split())


def _decoded(source: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
    for match in _ENCODED.finditer(source, start, end):
        yield start, match.start(), source[start : match.start()]
        text = _WORD if match["shown_tag"] else LINE_END.sub(" ", html.unescape(match[0]))
        # An entity that names nothing printable is kept as typed. So is `<`, which must not look like a stand-in.
        yield *match.span(), match[0] if text in ("", "\ufffd", "<", ">") else text
        start = match.end()
    yield start, end, source[start:end]
