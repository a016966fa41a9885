"""Scans HTML and replaces its markup with short stand-ins, so that only the page's text reaches the model.

`html.parser` does not say where a token ends, differs between Python's releases, and in some takes quadratic time.
"""

import html
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, groupby, islice
from typing import Literal, NamedTuple

from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import CleanText, OffsetMap, Replacement, clean_text, replace_all
from edgenmt.runtime.text.protect.patterns import BLOCK_ELEMENTS
from edgenmt.runtime.text.protect.spans import LINE_END, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS

# As in a browser, markup that is never closed runs to the end. So no attempt fails, and the time is linear.
_VALUE = r"""\s*(?:"[^"]*"?|'[^']*'?|[^\s>]*)"""
_SOME_ATTRIBUTES = re.compile(rf"(?:[^>=]+|={_VALUE}){{1,1000}}", re.ASCII)  # `re` keeps memory for each repetition
_MARKUP_START = re.compile(
    r"<(?P<slash>/?)(?P<name>[A-Za-z][^\s/>]*)"
    r"|<!--(?:-?>|.*?(?:--!?>|\Z))|<!\[CDATA\[.*?(?:\]\]>|\Z)|<\?(?:php|=).*?(?:\?>|\Z)|<[!?/][^>]*>?"
    r"|<%(?=(?P<code>.*?)(?:%>|<%|\Z))(?P=code)%>",  # ERB, EJS, JSP or ASP
    re.DOTALL | re.ASCII,
)
_PRINTS_VALUE = re.compile(r"<(?:[%?]=|\?php\s+echo\b)[^;{<\n]{1,200};?\s{0,9}[%?]>(?!\w)")
# A site generator's settings, in YAML or TOML. Dashes before a blank line are a rule, unless a key follows.
FRONT_MATTER = re.compile(
    r"\ufeff?\s*(?:---[ \t\r]*\n(?:(?![ \t\r]*\n)|(?=\s*[\w-]+:\s)).*?^(?:---|\.\.\.)"
    r"|\+\+\+[ \t\r]*\n.*?^\+\+\+)[ \t\r]*$",
    re.DOTALL | re.MULTILINE,
)
_ATTRIBUTE = re.compile(rf"([^\s/=]+)(?:\s*=({_VALUE}))?", re.ASCII)
_ENCODED = re.compile(
    r"(?P<shown_tag>&lt;/?[A-Za-z](?:[^&]|&quot;){0,200}&gt;)"
    rf"|&(?:[A-Za-z0-9]{{2,31}}|#[0-9]{{1,7}}|#[xX][0-9A-Fa-f]{{1,6}});?|{LINE_END.pattern}"
)

_STRAY = re.compile(r"<|&(?!\s|\w{2,31};)")
_LONGEST_ENTITY = 33
_LONGEST_NAME = 256  # characters of an element's name that are compared
_MOST_UNCLOSED = 16  # inline elements that are looked past for the innermost block
_LONGEST_MENU = 10_000  # tokens that are read to decide whether a block is a menu

# Elements whose content is not HTML, each with the pattern of its end.
_RAW = {
    name: re.compile(rf"</{name}(?=[\s/>])", re.IGNORECASE | re.ASCII)
    for name in ("script", "style", "textarea", "xmp", "iframe", "noembed", "noframes")
}
_UNTRANSLATED = re.compile("code|kbd|math|pre|samp|svg|var")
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

# The stand-ins that replace markup. The rules for plain text read them as a sentence break, a word and a tag.
_BREAK, _WORD, _COMMENT = "\n", PLACEHOLDERS[0], "<!---->"
_STAND_IN_TAG = re.compile("<(/?)[a-z][a-z0-9-]*>")


_Stretch = tuple[int, int, str | None]  # its offsets, and its stand-in unless it is text


class _Token(NamedTuple):
    """A run of text, a tag, or other markup of a page, with the stand-in that replaces it."""

    start: int
    end: int
    stand_in: str | None  # None for text
    name: str = ""
    closes: bool = False
    is_empty: bool = False
    translate: bool | None = None  # what a start tag says about its content, if anything


def escape_strays(source: str, deadline: Deadline) -> tuple[str, OffsetMap]:
    """Escape each literal `<` or `&` of a page, which could start a tag or entity once translated text follows it.

    Returns the escaped page, and the map from its offsets to those of `source`.
    """

    def escapes() -> Iterator[Replacement]:
        for start, end, stand_in in _stretches(source, deadline):
            for match in deadline.watch(_STRAY.finditer(source, start, end)) if stand_in is None else ():
                following = source[match.start() : min(end, match.start() + _LONGEST_ENTITY)].split("&", 2)
                if match[0] == "<" or html.unescape(f"&{following[1]}") == f"&{following[1]}":
                    yield *match.span(), html.escape(match[0])

    return replace_all(source, escapes() if "<" in source or "&" in source else (), deadline)


def clean_html(source: str, deadline: Deadline) -> CleanText:
    """Turn a page into normalised text: decode entities, turn line ends into spaces, and put stand-ins for markup."""

    def replacements() -> Iterator[Replacement]:
        for start, end, stand_in in _split_menus(source, deadline):
            yield from _decode(source, start, end) if stand_in is None else [(start, end, stand_in)]

    text, offsets = replace_all(source, replacements(), deadline)
    # The combining long solidus would compose with the end of a tag, into ≯.
    clean = clean_text(text.replace("\u0338", "\u0337"), deadline, decode_entities=False)
    return CleanText(source, clean.text, lambda offset: offsets(clean.typed_offset(offset)), is_html=True)


def pin_split_elements(text: str, spans: Iterable[Span]) -> None:
    """Turn each span that holds half of an element, as in `{a <b>b}</b>`, into a sentence break.

    If the model moved such a span past the other half, the tags would no longer nest.
    """
    for span in spans:
        if span.kind == "break" and not span.partner:
            continue
        tags = _STAND_IN_TAG.findall(text, span.start, span.end)
        depths = list(accumulate(-1 if slash else 1 for slash in tags))
        is_one_tag = span.kind == "tag" and text[span.start] == "<"
        if depths and (depths[-1] or min(depths) < 0) and not is_one_tag:
            if span.partner:
                span.partner.partner = None
            span.kind, span.partner = "break", None


def tag_role(markup: str, deadline: Deadline) -> Literal["block", "image", "untranslated", "start", "end", "other"]:
    """Tell what one tag or comment, found in another format's text, does to the sentence that it stands in."""
    token = next(_tokens(markup, deadline))
    if token.translate is False and not token.closes:
        return "untranslated"
    if token.stand_in == _BREAK:
        return "block" if token.name else "untranslated"
    if token.name == "img" or token.stand_in == _WORD:
        return "image"
    return "other" if token.is_empty or not token.name else "end" if token.closes else "start"


def _tokens(source: str, deadline: Deadline) -> Iterator[_Token]:
    """Scan a page into text, tags and other markup. A script or other raw element is one token, content and all."""
    position = 0
    if front := FRONT_MATTER.match(source):
        yield _Token(0, position := front.end(), _BREAK)
    while match := _MARKUP_START.search(source, position):
        start = match.start()
        if start > position:
            yield _Token(position, start, None)
        if not match["name"]:
            is_word = (value := _PRINTS_VALUE.match(source, start)) and value.end() == match.end()
            stand_in = _COMMENT if match[0].startswith("<!--") else _WORD if is_word else _BREAK
            yield _Token(start, position := match.end(), stand_in)
            continue
        name = sys.intern(match["name"][:_LONGEST_NAME].lower())  # a page may leave millions of elements open
        attributes, position = _rest_of_tag(source, match.end(), deadline)
        # A closing slash counts, as it does in SVG and XHTML, unless it ends a value with no quotes.
        is_empty = bool(_VOID.fullmatch(name)) or f" {attributes}".endswith(('"/', "'/", " /"))
        if name in _RAW and not (match["slash"] or is_empty):
            end_tag = _RAW[name].search(source, position)
            position = _rest_of_tag(source, end_tag.end(), deadline)[1] if end_tag else len(source)
            yield _Token(start, position, _BREAK)
            continue
        is_block = name in _RAW or BLOCK_ELEMENTS.fullmatch(name) or _MORE_BLOCKS.fullmatch(name)
        stand_in = _BREAK if is_block else f"<{match['slash']}{re.sub('[^a-z0-9]', '-', name)}{'/' * is_empty}>"
        translate = _translate_setting(name, attributes, deadline)
        yield _Token(start, position, stand_in, name, bool(match["slash"]), is_empty, translate)
    if position < len(source):
        yield _Token(position, len(source), None)


def _rest_of_tag(source: str, start: int, deadline: Deadline) -> tuple[str, int]:
    """Return the attributes of the tag whose name ends at `start`, and the offset after its `>`."""
    end = start
    while more := _SOME_ATTRIBUTES.match(source, end):
        deadline.check()
        end = more.end()
    return source[start:end], min(end + 1, len(source))


def _stretches(source: str, deadline: Deadline) -> Iterator[_Stretch]:
    """Yield (start, end, stand-in) for a page's tokens. An untranslated element is one item, masked if it is inline."""
    elements = _OpenElements()
    start = None  # of the untranslated run
    depth = 0
    is_word = False
    for token in deadline.watch(_tokens(source, deadline)):
        if not elements.update(token):
            if start is not None:
                yield start, token.start, _BREAK
            start = None
            yield token[:3]
            continue
        if start is None:
            start = token.start
            depth = elements.depth_before
            is_word = bool(token.name) and not token.closes
        is_word = is_word and token.stand_in != _BREAK
        if elements.depth <= depth:
            yield start, token.end, _WORD if is_word and elements.depth == depth else _BREAK
            start = None
    if start is not None:
        yield start, len(source), _BREAK


def _split_menus(source: str, deadline: Deadline) -> Iterator[_Stretch]:
    """Yield a page's stretches, with links as sentence breaks in any block that has no word outside its links."""
    for _, group in groupby(_stretches(source, deadline), key=lambda stretch: stretch[2] == _BREAK):
        block = list(islice(group, _LONGEST_MENU))
        in_link = False
        is_menu = True
        for start, end, stand_in in block:
            in_link = stand_in == "<a>" or (in_link and stand_in != "</a>")
            if stand_in is None and not in_link:
                chunks = map(html.unescape, deadline.chunks(source[start:end]))
                is_menu = is_menu and not any(map(str.isalpha, chain.from_iterable(chunks)))
        for start, end, stand_in in chain(block, group):
            yield start, end, _BREAK if is_menu and stand_in in ("<a>", "</a>") else stand_in


class _OpenElements:
    """The stack of HTML elements that are open at the current token, and whether each is to stay untranslated."""

    def __init__(self) -> None:
        self._stack: list[tuple[str, bool]] = []  # each element's name, and whether it stays untranslated
        self._counts = Counter[str]()
        self.depth_before = 0  # the depth at which the last token stood

    @property
    def depth(self) -> int:
        return len(self._stack)

    def update(self, token: _Token) -> bool:
        """Open and close elements as the next token requires, and tell whether that token stays untranslated."""
        while token.name and not token.closes and self._is_ended_by(token.name):
            self._pop()
        self.depth_before = self.depth
        inherited = bool(self._stack and self._stack[-1][1])
        if not token.name or (token.closes and not self._counts[token.name]):
            return inherited
        if token.closes:
            while (closed := self._pop())[0] != token.name:
                pass
            return closed[1]
        is_untranslated = inherited if token.translate is None else not token.translate
        if not token.is_empty:
            self._stack.append((token.name, is_untranslated))
            self._counts[token.name] += 1
        return is_untranslated

    def _is_ended_by(self, name: str) -> bool:
        """Tell whether a start tag implies the end of the innermost open block, as `<li>` does of an open `<li>`."""
        for inner, _ in reversed(self._stack[-_MOST_UNCLOSED:]):
            if BLOCK_ELEMENTS.fullmatch(inner):
                return inner in _ENDED_BY and bool(_ENDED_BY[inner].fullmatch(name))
        return False

    def _pop(self) -> tuple[str, bool]:
        self._counts[self._stack[-1][0]] -= 1
        return self._stack.pop()


def _translate_setting(name: str, attributes: str, deadline: Deadline) -> bool | None:
    """Tell whether a start tag turns the translation of its content on or off. None means that it does neither."""
    values: dict[str, str] = {}
    for match in deadline.watch(_ATTRIBUTE.finditer(attributes)):
        if (key := match[1].lower()) in ("translate", "class"):  # of two with one name, the first counts
            values.setdefault(key, (match[2] or "").strip().strip("\"'").lower())
    if _UNTRANSLATED.fullmatch(name) or values.get("translate") == "no":
        return False
    if values.get("translate") == "yes":
        return True
    return False if re.search(r"notranslate(?<!\Snotranslate)(?!\S)", values.get("class", "")) else None


def _decode(source: str, start: int, end: int) -> Iterator[Replacement]:
    """Yield the replacements for the entities and line ends in a stretch of text. An escaped tag reads as one word."""
    for match in _ENCODED.finditer(source, start, end):
        text = _WORD if match["shown_tag"] else LINE_END.sub(" ", html.unescape(match[0]))
        # An entity that names nothing printable is kept as typed. So is `<`, which must not look like a stand-in.
        yield *match.span(), match[0] if text in ("", "\ufffd", "<", ">") else text
