"""Splits CSV and TSV into rows, and finds out which separator and quoting a file has."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import MAX_TEXT_CHARACTERS

Quotes = Literal["auto", "csv", "text"]

logger = logging.getLogger(__name__)

_SEPARATORS = "\t;,|"  # the earlier one wins a tie
_SAMPLE_LINES = 1000
_QUOTING_SAMPLE_LINES = 10_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\t;,]*', re.IGNORECASE)
_QUOTED = r'"(?:[^"]|"")*"'
_TSV_CELL = re.compile(rf' *({_QUOTED}) *(?:[\t\n]|\Z)|([^\t\n"]*)(?:[\t\n]|\Z)')


class Row(NamedTuple):
    """A row of a table, with the number of the line where it starts."""

    line: int
    cells: list[str]  # without the blank ones at its end
    width: int  # with them

    def cell(self, column: int) -> str:
        """The text in `column`, which is empty beyond the row's end."""
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(lines: Iterator[str], path: Path, quotes: Quotes | Literal["by-row"]) -> Iterator[Row]:
    """Yield a table's rows, except blank ones.

    `quotes` says whether `"` encloses cells (`csv`) or is an ordinary character (`text`). `auto` decides once for the
    file. `by-row` decides for each row and allows uneven rows, which suits a glossary that was typed by hand.
    """
    # Let an over-long cell through, so that cleaning drops its pair and the file is not refused.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    sample = list(islice(lines, None if quotes == "by-row" else _SAMPLE_LINES))
    if not any(line.strip() for line in sample):
        raise InputError(f"{path} is empty; give a file with a text and its translation in each row")
    if hint := _EXCEL_HINT.fullmatch(sample[0]):
        sample[0] = ""
    separator = hint[1] if hint else _find_separator(sample, path, by_row=quotes == "by-row")
    lines = chain(sample, lines)
    if quotes == "by-row":
        rows = _parse_or_split(sample, separator)
    elif quotes == "text":
        rows = _split(lines, separator, 1)
    elif quotes == "csv" or separator != "\t":
        rows = _parse(lines, separator, 1, path)
    else:
        rows = _read_tsv(lines, path)
    for number, cells in rows:
        width = len(cells)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Row(number, cells, width)


def usual_width(widths: Iterable[int]) -> int:
    """The most common number of cells among rows that have more than one."""
    counts = Counter(width for width in widths if width > 1)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _find_separator(sample: Sequence[str], path: Path, by_row: bool) -> str:
    """The separator that gives most rows the same width. `csv.Sniffer` is misled by the commas and quotes of prose."""

    def evenness(separator: str) -> float:
        # Sentences hardly ever hold a tab, so TSV may have uneven rows and stray quotes.
        is_lenient = by_row or separator == "\t"
        rows: Iterable[list[str]]
        if is_lenient:
            rows = (cells for _, cells in _parse_or_split(sample, separator))
        else:
            rows = csv.reader(_for_csv(sample), delimiter=separator, skipinitialspace=True)
        widths = [len(row) for row in rows if "".join(row).strip()]
        if (width := usual_width(widths)) == 1:
            return 0
        even = sum(other > 1 for other in widths) if is_lenient else widths.count(width)
        return even / len(widths)

    scores = {separator: evenness(separator) for separator in _SEPARATORS}
    best = "\t" if scores["\t"] >= 0.5 else max(scores, key=scores.__getitem__)
    if by_row and not scores[best]:
        raise InputError(f"{path} has no line with two columns; put a tab between each term and its translation")
    if not by_row and scores[best] < 0.5:
        raise InputError(
            f"{path} has no even columns between tabs, commas or semicolons, and is not TMX or JSON Lines; "
            "put quotes around cells that hold a comma, or give a file for each language as --src and --tgt"
        )
    return best


def _read_tsv(lines: Iterator[str], path: Path) -> Iterator[tuple[int, list[str]]]:
    """Split TSV into rows. `"` is literal, unless the lines from the first quote on use spreadsheet quoting."""
    for number, line in enumerate(lines, 1):
        if '"' in line:
            sample = [line, *islice(lines, _QUOTING_SAMPLE_LINES)]
            if _is_quoted("\n".join(sample), is_whole=len(sample) <= _QUOTING_SAMPLE_LINES):
                logger.info(f"{path} has quotes around cells; if they belong to the sentences, give --quotes text")
                yield from _parse(chain(sample, lines), "\t", number, path)
            else:
                yield from _split(chain(sample, lines), "\t", number)
            return
        yield number, line.split("\t")


def _is_quoted(text: str, is_whole: bool) -> bool:
    """Whether a sample of TSV is quoted as a spreadsheet does it. `is_whole` says that it reaches the file's end."""
    quoted = []
    bare = []
    position = 0
    while position < len(text):
        if not (cell := _TSV_CELL.match(text, position)):
            if is_whole or "\t" in text[position:]:  # else the sample ends inside a cell
                return False
            break
        position = cell.end()
        if cell[1]:
            quoted.append(cell[1][1:-1])
        elif any(map(str.isalpha, cell[2])):
            bare.append(cell[2])
    if any("\t" in cell and "\n" in cell for cell in quoted):
        return False  # a quotation that runs over several rows
    if len(quoted) > 4 * len(bare) or any(re.search('["\t\n]', cell) for cell in quoted):
        return True
    # Excel also quotes every cell that holds a comma.
    return all("," in cell for cell in quoted) and not any("," in cell for cell in bare)


def _split(lines: Iterable[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    return ((number, line.split(separator)) for number, line in enumerate(lines, first))


def _parse(lines: Iterable[str], separator: str, first: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Split lines by CSV's quoting rules, and yield each row with its line number, counted from `first`."""
    reader = csv.reader(_for_csv(lines), delimiter=separator, skipinitialspace=True, strict=True)
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error:
        raise InputError(
            f"{path}, line {number:,}, opens a quote that does not close at the end of a cell; "
            'write a quote inside a cell as "", or give --quotes text if no cell is quoted'
        ) from None


def _parse_or_split(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Split each row by CSV's quoting rules where it obeys them, and otherwise take its quotes as text."""
    tight = [re.sub(f'" +(?={re.escape(separator)})', '"', line) for line in lines]
    all_quoted = re.compile(f"{_QUOTED}(?:{re.escape(separator)} *{_QUOTED})+")
    start = 0
    while start < len(lines):
        remaining = _for_csv(tight[index] for index in range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            cells = []
        # Lines that are each a whole row were joined by two unrelated quotes, such as an inch mark.
        counts = [line.count(separator) for line in lines[start : start + reader.line_num] if line.strip()]
        joins_rows = len(counts) > 1 and min(counts) >= max(1, len(cells) - 1)
        if joins_rows and all_quoted.fullmatch("\n".join(tight[start : start + reader.line_num])):
            joins_rows = False
        joins_cells = len(cells) == 1 and "\t" in cells[0]
        is_text = not cells or joins_rows or joins_cells
        yield start + 1, lines[start].split(separator) if is_text else cells
        start += 1 if is_text else reader.line_num


def _for_csv(lines: Iterable[str]) -> Iterator[str]:
    """Give lines the ends that `csv.reader` needs to keep a line break inside a quoted cell."""
    return (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
