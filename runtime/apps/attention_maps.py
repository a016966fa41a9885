"""Draws attention as SVG: a heat map for each sentence, with source tokens across and target tokens down."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from edgenmt.runtime.results import Segment, Translation
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.words import JOINER

MAX_MAPS = 50

# Sizes in pixels.
_CELL = 22
_LINE = 18
_MARGIN = 12
_LETTER = 8  # its width in the 13-pixel monospace font
_CAPTION_COLUMNS = 38  # fits a phone
_LONGEST_LABEL = 24
_FAINTEST = 0.01
_INK, _HEAT, _SPELLED = "#1c2430", "#0b4fa8", "#a33c00"
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class AttentionMaps:
    """Collects the first translated sentences, and draws their attention as one SVG picture."""

    def __init__(self) -> None:
        self._sentences: list[tuple[str, Segment]] = []
        self.left_out = 0

    @property
    def is_full(self) -> bool:
        return len(self._sentences) == MAX_MAPS

    def add(self, source: str, result: Translation) -> None:
        """Add the sentences of a translation. Until `is_full`, it must have been made with `return_attention`."""
        for segment in result.segments:
            if segment.source_tokens and self.is_full:
                self.left_out += 1
            elif segment.source_tokens:
                self._sentences.append((source[segment.start : segment.end], segment))

    def as_svg(self) -> str:
        canvas = _Canvas()
        for source, segment in self._sentences:
            canvas.draw_sentence(source, segment)
        if self.left_out:
            canvas.write(f"Sentences not drawn: {self.left_out:,}.")
        if not self._sentences:
            canvas.write("No word went to the model.")
        size = canvas.width + _MARGIN, canvas.top + _MARGIN
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" '.format(*size)
            + f'font-family="monospace" font-size="13" fill="{_INK}"><title>Attention</title>'
            + '<rect width="100%" height="100%" fill="#fff"/>\n{}\n</svg>\n'.format("\n".join(canvas.shapes))
        )


class _Canvas:
    """SVG shapes that are laid out from top to bottom."""

    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.width, self.top = 0, _MARGIN

    def write(self, text: str, style: str = "") -> None:
        for line in textwrap.wrap(text, max(_CAPTION_COLUMNS, (self.width - _MARGIN) // _LETTER) // _widest(text)):
            self.top += _LINE
            self.width = max(self.width, _MARGIN + _width(line))
            self.shapes.append(f'<text x="{_MARGIN}" y="{self.top - 5}"{style}>{_escape(line)}</text>')

    def draw_sentence(self, source: str, segment: Segment) -> None:
        best = segment.hypotheses[0]
        assert best.attention is not None
        columns, rows = (list(_labels(tokens, segment.protected)) for tokens in (segment.source_tokens, best.tokens))
        rows = [f"{label}*" if row in best.spelled else label for row, label in enumerate(rows)]
        left = _MARGIN + max(map(_width, rows), default=0) + _LETTER
        self.width = max(self.width, left + _CELL * len(columns))
        self.write(source)
        self.write(best.text, ' font-weight="bold"')
        top = self.top + max(map(_width, columns)) + 2 * _LETTER
        for column, label in enumerate(columns):
            place = f"translate({left + _CELL * column + 15} {top - 5}) rotate(-90)"
            self.shapes.append(f'<text transform="{place}">{_escape(label)}</text>')
        grid = f'x="{left}" y="{top}" width="{_CELL * len(columns)}" height="{_CELL * len(rows)}"'
        self.shapes.append(f'<rect {grid} fill="#f1f4f8"/>')
        for row, (label, weights) in enumerate(zip(rows, best.attention.tolist(), strict=True)):
            y = top + _CELL * row
            style = f' fill="{_SPELLED}" font-style="italic"' if row in best.spelled else ""
            self.shapes.append(f'<text x="{left - 5}" y="{y + 15}" text-anchor="end"{style}>{_escape(label)}</text>')
            self.shapes += [
                _cell(left + _CELL * column, y, weight, f"{label} ← {columns[column]}")
                for column, weight in enumerate(weights)
                if weight >= _FAINTEST
            ]
        self.top = top + _CELL * len(rows) + 4
        if best.spelled:
            self.write("* spelled letter by letter", f' fill="{_SPELLED}" font-style="italic"')
        self.top += _LINE


def _cell(x: int, y: int, weight: float, name: str) -> str:
    box = f'x="{x}" y="{y}" width="{_CELL - 1}" height="{_CELL - 1}"'
    return f'<rect {box} fill="{_HEAT}" fill-opacity="{weight:.2f}"><title>{_escape(name)}: {weight:.0%}</title></rect>'


def _labels(tokens: Sequence[str], protected: Sequence[str]) -> Iterator[str]:
    """Yield the label that a heat map shows for each token. A subword that continues a word starts with a dot."""
    spans = dict(zip(PLACEHOLDERS, protected, strict=False))
    has_pieces = "▁" in "".join(tokens)
    before = "▁"
    for token in tokens:
        label = spans.get(token, token.lstrip("▁").strip(JOINER)) or "␣"
        if has_pieces and token[:1].isalpha() and before[-1:].isalpha():
            label = f"·{label}"
        yield label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
        before = token


def _width(text: str) -> int:
    return _LETTER * sum(map(_widest, text))


def _widest(text: str) -> int:
    """Return the width of the widest character in a text, in monospace columns: 2 for East Asian ones, else 1."""
    return 1 + any(unicodedata.east_asian_width(character) in "WF" for character in text)


def _escape(text: str) -> str:
    return html.escape(_NOT_XML.sub("\ufffd", text), quote=False)
