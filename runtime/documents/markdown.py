"""Finds the text of a Markdown document with pulldown-cmark, which gives the offsets of all that it parses."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyromark

from edgenmt.runtime.documents.excerpt import BREAK, CLOSE, LINE_END, OPEN, TAG, WORD, Excerpt
from edgenmt.runtime.documents.html import FRONT_MATTER, tag_role
from edgenmt.runtime.documents.passage import Edit, Languages, Part, Passage
from edgenmt.runtime.results import Translation
from edgenmt.runtime.text.normalize import Replacement

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_HEADING_ATTRIBUTES
    | pyromark.Options.ENABLE_MATH
    | pyromark.Options.ENABLE_GFM
)
# A price's dollar sign would open or close mathematics, so the parser is shown another sign in its place.
_MATH_OR_PRICE = re.compile(
    r"\$\$|\\.|(?<![A-Za-z0-9])\$(?=\S)[^$]{1,500}(?<=\S)\$(?!\d)|(?P<price>\$(?=\d)|(?<=\d)\$)"
)
_PRICE_SIGN = "\N{SMALL DOLLAR SIGN}"
_HIGHLIGHT_TAG = r"\{(?:%-?|\{[<%]) *(?:end|/)?highlight\b"
# Blocks that CommonMark lacks: Jekyll's and Hugo's code, and MkDocs's admonitions and tabs, whose bodies are indented.
_EXTENSION_BLOCK = re.compile(
    rf"^ *(?:(?P<code>{_HIGHLIGHT_TAG}(?=(?P<body>(?s:.*?))(?:{_HIGHLIGHT_TAG}|```|\Z))(?P=body){_HIGHLIGHT_TAG}.*)"
    r'|(?P<opener>(?:!!!|\?\?\?\+?) [a-z]{2}[\w -]*(?="|\r?$)|===\+? ".*"))',
    re.MULTILINE,
)
_EMPHASIS = ("Emphasis", "Strong", "Strikethrough")
_WORDS = ("Code", "InlineMath")
_INLINE = {"Text", "SoftBreak", "HardBreak", "InlineHtml", "FootnoteReference", "DisplayMath", "Link", "Image"}
_INLINE |= {*_EMPHASIS, *_WORDS}
# Site generators' syntax, which CommonMark takes for text: Liquid, Jinja and Hugo tags, Kramdown's attributes,
# wiki links, LaTeX's brackets around mathematics, and the lines that open and close an admonition.
_EXTENSION = re.compile(
    r"(?P<word>\{\{.{0,500}?\}\}|\[\[[^\[\]\n]{1,200}\]\])|(?P<tag>\[\^[^\s\[\]]{1,60}\])|\{%.{0,500}?%\}|\{:[^{}\n]{1,200}\}"
    r"|(?P<math>\\[(\[](?:(?!\\[()\[\]]).){0,200}?(?:[=^]|\\[A-Za-z]).{0,300}?\\[)\]])"
    r"|(?:^|(?<=[\n>]))[ \t]{0,40}(?:(?::::+|!!!|\?\?\?\+?)(?: ?[\w-]+(?:\.\w+){0,20})?|\[![\w-]{1,30}\][+-]?)",
    re.DOTALL,
)
_ADMONITION = re.compile(r"[ \t]*(?::::|!!!|\?\?\?)|[ \t>]+\[!\w")
_SPECIAL = "`*_[]<~|$#{"
_ALWAYS_ESCAPED = re.compile(r"\\(?![^\W_])|&(?=#?\w+;)")
_BLOCK_MARKER = re.compile(r"\A(?:(\d{1,9})(?=[.)](?:\s|\Z))|(?=[>#=]|[-+*](?:[\s-]|\Z)))")
_QUOTE_PREFIX = re.compile(r"\n[ \t>]+")


class _Event(NamedTuple):
    """An element's start or end, or a leaf such as a run of text."""

    name: str
    edge: str  # Start, End, or empty for a leaf
    value: Any
    start: int  # of the whole element
    end: int


def find_edits(document: Excerpt, languages: Languages) -> Iterator[Edit]:
    """Yield an edit for each paragraph, heading, table cell and block of HTML."""
    # Every line end becomes LF in its place, since the parser overlooks a lone CR in some blocks.
    text = re.sub(r"\r(?!\r?\n)", "\n", document.text)
    front = FRONT_MATTER.match(text)
    text = _EXTENSION_BLOCK.sub(_as_commonmark, text)
    block = ""
    for is_inline, group in groupby(document.deadline.watch(_parse(text, front.end() if front else 0)), _is_content):
        if is_inline and block == "HtmlBlock":
            yield _HtmlBlock(document, list(group)).as_edit()
        elif is_inline and block != "CodeBlock":
            yield _Paragraph(document, list(group), block).as_edit()
        elif not is_inline:
            for event in group:
                block = event.name if event.edge == "Start" else ""


def _as_commonmark(block: re.Match[str]) -> str:
    """Overwrite a code block with blank lines, and an admonition's or a tab's opener with a list item's heading."""
    if block["code"]:
        return re.sub(r"[^\r\n]", " ", block[0])
    return block[0].removesuffix(block["opener"]) + "-   #".ljust(len(block["opener"]))


def _is_content(event: _Event) -> bool:
    return event.name in _INLINE or event.name == "Html"


def _parse(text: str, start: int = 0) -> Iterator[_Event]:
    """Parse a text from an offset on, and convert the parser's offsets from bytes to characters."""
    body = _MATH_OR_PRICE.sub(lambda match: _PRICE_SIGN if match["price"] else match[0], text[start:])
    continuations = array("q", np.flatnonzero(np.frombuffer(body.encode(), np.uint8) >> 6 == 2).astype("q").tobytes())
    for event, extent in pyromark.events_with_range(body, options=_OPTIONS):
        name, value = _name_and_value(event)
        edge = name if name in ("Start", "End") else ""
        if edge:
            name, value = _name_and_value(value)
        if name == "Text":
            value = value.replace(_PRICE_SIGN, "$")
        elif name in ("Link", "Image") and value:
            value["id"] = value["id"].replace(_PRICE_SIGN, "$")
        first, last = (start + at - bisect_left(continuations, at) for at in (extent["start"], extent["end"]))
        yield _Event(name, edge, value, first, last)


def _name_and_value(item: Any) -> tuple[str, Any]:
    return (item, None) if isinstance(item, str) else next(iter(item.items()))


class _Paragraph(Passage):
    """The inline content of a paragraph, a heading, a list's item, a table's cell or an image's description."""

    def __init__(self, document: Excerpt, events: Sequence[_Event], block: str) -> None:
        self._block = block
        self._labels = [event.value["id"] for event in events if event.name in ("Link", "Image") and event.value]
        self._labels += [f"^{event.value}" for event in events if event.name == "FootnoteReference"]
        reader = _InlineReader(document, events)
        start, end = reader.tokens[0][0], reader.tokens[-1][1]
        typed = document.text[start:end]
        tokens = _with_extensions(reader.tokens, typed, start)
        changed = ((first - start, last - start, text) for first, last, text in tokens if text is not None)
        source = document.slice(start, end).edit(changed)
        bare = {c for first, last, text in tokens if text is None for c in document.text[first:last]}
        # A character that the source has bare, as in snake_case or a URL, is escaped only if it proves necessary.
        spellings = {ord(c): f"\\{c}" for c in _SPECIAL if c not in bare}
        for first, last, text in tokens:
            if document.text[first : first + 1] == "&" and text and text not in bare and text.isspace():
                spellings[ord(text)] = document.text[first:last]
        super().__init__(source, _escaper(spellings), reader.inner)

    def write(self) -> str:
        """Write the translation with the fewest escapes under which it parses to the source's elements."""
        expected = self._outline(self.source.as_typed(0, len(self.source.text)))
        if self._outline(text := _join(list(self.parts()), pads=False)) == expected:
            return text
        self.escape = _escaper({ord(c): f"\\{c}" for c in _SPECIAL})
        for pads in (False, True):
            if self._outline(text := _join(list(self.parts()), pads)) == expected:
                return text
        return self.give_up()

    def _outline(self, typed: str) -> Counter[str]:
        """Count the elements that inline content parses to, in a block like its own."""
        typed = _QUOTE_PREFIX.sub("\n", LINE_END.sub("\n", typed))
        frame = {"Heading": "{}\n=" if "\n" in typed else "# {}", "TableCell": "|{}|\n|-|", "Image": "![{}](a)"}
        definitions = "".join(f"\n\n[{label}]: a" for label in self._labels if label)
        events = _parse(frame.get(self._block, "{}").format(typed) + definitions)
        return Counter(_signature(event) for event in events if event.name not in ("Text", "SoftBreak"))


def _signature(event: _Event) -> str:
    is_link = event.name in ("Link", "Image") and event.value
    return f"{event.name} {event.value['dest_url'] if is_link else event.value}"


def _escaper(spellings: dict[int, str]) -> Callable[[str], str]:
    return lambda text: _ALWAYS_ESCAPED.sub(r"\\\g<0>", text).translate(spellings)


def _join(parts: list[Part], pads: bool) -> str:
    """Join a translation's parts, escaping what would start a block, and what would change a link beside it.

    Emphasis does not open or close inside a word, or between a letter and a mark. With `pads`, it gets a space outside.
    """
    written = [part.written for part in parts]
    for index, part in enumerate(parts):
        before = written[index - 1] if index else "\n"
        if not part.code and (index == 0 or LINE_END.search(before)) and not _ADMONITION.match(part.written):
            written[index] = _BLOCK_MARKER.sub(r"\1\\", part.written)
        if index and part.code and part.written.startswith("[") and before.endswith("!") and not parts[index - 1].code:
            written[index - 1] = before[:-1] + "\\!"
        opens = part.code == OPEN and part.written[0] in "*_~" and parts[index - 1].code != OPEN
        follows_end = index and parts[index - 1].code == CLOSE and parts[index - 1].written[0] in "*_~"
        if pads and index and not before[-1].isspace() and (opens or (follows_end and part.written[0].isalnum())):
            written[index] = " " + written[index]
    return "".join(written)


_Token = tuple[int, int, str | None]  # its offsets, and what it reads as unless that is as typed


class _InlineReader:
    """Divides inline content into tokens that cover it without a gap."""

    def __init__(self, document: Excerpt, events: Sequence[_Event]) -> None:
        self.tokens: list[_Token] = []
        self.inner: list[Edit] = []  # images' descriptions, and the labels that links need once their text changes
        self._document = document
        self._text = document.text
        self._events = events
        self._end = events[0].start - self._is_escaped(events[0])
        self._ends = _matching_ends(events)
        self._link_ends = (BREAK, BREAK) if _is_menu(events) else (OPEN, CLOSE)
        index = 0
        while index < len(events):
            document.deadline.check()
            index = self._read(index) + 1

    def _is_escaped(self, event: _Event) -> bool:
        return event.name == "Text" and self._text[event.start - 1 : event.start] == "\\"

    def _add(self, end: int, text: str | None) -> None:
        self.tokens.append((self._end, end, text))
        self._end = end

    def _start_of(self, index: int) -> int:
        """Return where an event's own markup starts. That of a link's end is known only from the event before it."""
        if index == len(self._events):
            return self._events[-1].end
        event = self._events[index]
        if event.edge != "End":
            return event.start - self._is_escaped(event)
        if event.name in _EMPHASIS:
            return event.end - self._delimiter_size(event)
        return max(self._end, self._text.find("]", self._end, event.end))

    def _delimiter_size(self, event: _Event) -> int:
        return 2 if event.name == "Strong" or self._text.startswith("~~", event.start) else 1

    def _read(self, index: int) -> int:
        """Add the tokens of an event, and return the index of the last event that they cover."""
        event = self._events[index]
        if event.name == "Text":
            self._read_text(event)
        elif event.name in ("SoftBreak", "HardBreak"):
            line_start = max(0, self._text.rfind("\n", max(0, event.start - 200), event.start) + 1, event.start - 200)
            is_hard = event.name == "HardBreak" or _ADMONITION.match(self._text, line_start)
            self._add(max(event.end, self._start_of(index + 1)), BREAK if is_hard else " ")
        elif event.name in _EMPHASIS and event.edge == "Start":
            self._add(event.start + self._delimiter_size(event), OPEN)
        elif event.name in _EMPHASIS:
            self._add(event.end, CLOSE)
        elif event.name in ("Link", "Image") and event.edge == "Start":
            return self._read_link(index)
        elif event.name == "Link":
            self._add(self._link_end(self._events[self._ends[index]]), self._link_ends[1])
        elif event.name == "InlineHtml":
            return self._read_html(index)
        else:
            self._add(event.end, WORD if event.name in _WORDS else TAG if event.name == "FootnoteReference" else BREAK)
        return index

    def _read_text(self, event: _Event) -> None:
        if self._text[event.start : event.end] != event.value:  # an entity
            self._add(event.end, re.sub(r"[\0-\x1f]", TAG, event.value))
            return
        if self._end < event.start:  # a backslash
            self._add(event.start + 1, event.value[0])
        if self._end < event.end:
            self._add(event.end, None)

    def _read_link(self, index: int) -> int:
        event = self._events[index]
        last = self._ends[index]
        if event.value["link_type"] in ("Autolink", "Email"):
            self._add(event.end, WORD)
            return last
        if event.name == "Link":
            self._add(event.start + 1, self._link_ends[0])
            return index
        description = self._events[index + 1 : last]
        if description and not any(inside.name == "Image" for inside in description):
            self.inner.append(_Paragraph(self._document, description, "Image").as_edit())
            self._add(self._link_end(event), WORD)
        else:
            self._add(event.end + 2 * (event.value["link_type"] == "Collapsed"), WORD)
        return last

    def _link_end(self, link: _Event) -> int:
        """Return a link's end. One like `[label]` is found by its text, so its translation must add the label."""
        kind = link.value["link_type"]
        end = link.end + 2 * (kind == "Collapsed" and self._text.startswith("[]", link.end))
        if kind in ("Shortcut", "Collapsed"):
            self.inner.append(Edit.constant(end - (3 if kind == "Collapsed" else 1), end, f"][{link.value['id']}]"))
        return end

    def _read_html(self, index: int) -> int:
        event = self._events[index]
        last = self._ends.get(index, index)
        role = tag_role(event.value, self._document.deadline)
        if role == "untranslated" and last > index:
            self._add(self._events[last].end, WORD)
            return last
        codes = {"start": OPEN, "end": CLOSE} if index in self._ends else {}
        self._add(event.end, (codes | {"image": WORD, "block": BREAK}).get(role, TAG))
        return index


def _matching_ends(events: Sequence[_Event]) -> dict[int, int]:
    """Map the index of each start to that of its end, and back. HTML tags match only within one Markdown element."""
    ends = {}
    levels: list[tuple[int, dict[str, list[int]]]] = [(-1, {})]  # an open element, and the open tags in it by name
    for index, event in enumerate(events):
        start = None
        if event.edge == "Start":
            levels.append((index, {}))
        elif event.edge == "End":
            start = levels.pop()[0]
        elif event.name == "InlineHtml" and (tag := re.match(r"<(/?)([A-Za-z][\w-]*)", event.value)):
            unclosed = levels[-1][1].setdefault(tag[2].lower(), [])
            if tag[1] and unclosed:
                start = unclosed.pop()
            elif not tag[1]:
                unclosed.append(index)
        if start is not None:
            ends[start], ends[index] = index, start
    return ends


def _is_menu(events: Sequence[_Event]) -> bool:
    """Tell whether inline content has no word outside its links, which then do not make one sentence."""
    depth = 0
    for event in events:
        if event.name in ("Link", "Image"):
            depth += 1 if event.edge == "Start" else -1
        elif event.name == "Text" and not depth and any(map(str.isalpha, event.value)):
            return False
    return True


def _with_extensions(tokens: list[_Token], typed: str, offset: int) -> list[_Token]:
    """Turn each piece of a site generator's syntax into one code, if it starts and ends in plain text."""
    starts = [token[0] for token in tokens]
    result: list[_Token] = []
    position = offset

    def copy(start: int, end: int) -> None:
        for first, last, text in tokens[max(0, bisect_left(starts, start + 1) - 1) : bisect_left(starts, end)]:
            if max(first, start) < min(last, end):
                result.append((max(first, start), min(last, end), text))

    for match in _EXTENSION.finditer(typed):
        start, end = offset + match.end() - len(match[0].lstrip()), offset + match.end()
        covered = tokens[bisect_left(starts, start + 1) - 1 : bisect_left(starts, end)]
        is_escaped = match["math"] and (covered[0][0], covered[-1][1]) == (start, end)  # as CommonMark reads brackets
        if is_escaped or (covered[0][2] is None and covered[-1][2] is None):
            copy(position, start)
            result.append((start, end, WORD if match["word"] or match["math"] else TAG if match["tag"] else BREAK))
            position = end
    copy(position, offset + len(typed))
    return result


class _HtmlBlock(Passage):
    """A block of HTML, which the pipeline reads as such."""

    format = "html"

    def __init__(self, document: Excerpt, lines: Sequence[_Event]) -> None:
        lines = [line for line in lines if line.name == "Html"]
        start = lines[0].start
        block = document.slice(start, lines[-1].end)
        # What lies between the lines belongs to a quotation or a list around the block.
        gaps = [(one.end - start, other.start - start) for one, other in pairwise(lines)]
        prefixes: list[Replacement] = [(*gap, "") for gap in gaps if block.text[slice(*gap)].strip("\r")]
        self._prefix = block.text[prefixes[0][0] : prefixes[0][1]] if prefixes else ""
        super().__init__(block.edit(prefixes))
        self._translation = self.text

    @property
    def is_changed(self) -> bool:
        return self._translation != self.text

    def _keep_changes(self, result: Translation) -> None:
        self._translation = result.text

    def write(self) -> str:
        text = self._with_codes(self._translation)
        blocks = [event.name for event in _parse(LINE_END.sub("\n", text)) if event.edge == "Start"]
        if blocks != ["HtmlBlock"]:  # its first tag has moved into a sentence
            return self.give_up()
        return re.sub(rf"(?:{LINE_END.pattern})(?=.)", lambda end: end[0] + self._prefix, text)
