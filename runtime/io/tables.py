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

_SEPARATORS = "\t;,"  # the rarest in a sentence first
_SAMPLE_LINES = 1000
_QUOTING_SAMPLE_LINES = 10_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\t;,]*', re.IGNORECASE)
_QUOTED = r'"(?:[^"]|"")*"'
_TSV_CELL = re.compile(rf' *({_QUOTED}) *(?:[\t\n]|\Z)|([^\t\n"]*)(?:[\t\n]|\Z)')


class Row(NamedTuple):
    line: int
    cells: list[str]  # without the blank ones at its end


def read_rows(lines: Iterator[str], path: Path, quotes: Quotes) -> Iterator[Row]:
    """Blank rows are left out."""
    # An over-long text is for cleaning to count, and no reason to refuse the file.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    sample = list(islice(lines, _SAMPLE_LINES))
    if not any(line.strip() for line in sample):
        raise InputError(f"{path} is empty; give a file with a sentence and its translation in each row")
    if hint := _EXCEL_HINT.fullmatch(sample[0]):
        separator, sample[0] = hint[1], ""
    else:
        separator = _find_separator(sample, path)
    lines = chain(sample, lines)
    if quotes == "text":
        rows = _split(lines, separator, 1)
    elif quotes == "csv" or separator != "\t":
        rows = _parse(lines, separator, 1, path)
    else:
        rows = _read_tsv(lines, path)
    for number, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Row(number, cells)


def usual_width(widths: Iterable[int]) -> int:
    counts = Counter(width for width in widths if width > 1)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _find_separator(sample: Sequence[str], path: Path) -> str:
    """The one that gives most rows the same width. `csv.Sniffer` is misled by the commas and quotes of prose."""

    def evenness(separator: str) -> float:
        quote = None if separator == "\t" else '"'
        rows = csv.reader(_ended(sample), delimiter=separator, quotechar=quote, skipinitialspace=True)
        widths = [len(row) for row in rows if "".join(row).strip()]
        if (width := usual_width(widths)) == 1:
            return 0
        # Sentences hardly ever hold a tab, so a TSV file may be ragged.
        even = sum(other > 1 for other in widths) if separator == "\t" else widths.count(width)
        return even / len(widths)

    scores = {separator: evenness(separator) for separator in _SEPARATORS}
    best = "\t" if scores["\t"] >= 0.5 else max(scores, key=scores.__getitem__)
    if scores[best] < 0.5:
        raise InputError(
            f"{path} has no even columns between tabs, commas or semicolons, and is not TMX or JSON Lines; "
            "put quotes around cells that hold a comma, or give a file for each language as --src and --tgt"
        )
    return best


def _read_tsv(lines: Iterator[str], path: Path) -> Iterator[tuple[int, list[str]]]:
    """Spreadsheets quote TSV as they do CSV, but in most corpora a quote is text. The first quotes decide."""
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
    quoted, bare, position = [], [], 0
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
    reader, number = csv.reader(_ended(lines), delimiter=separator, skipinitialspace=True, strict=True), first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error:
        raise InputError(
            f"{path}, line {number:,}, opens a quote that does not close at the end of a cell; "
            'write a quote inside a cell as "", or give --quotes text if no cell is quoted'
        ) from None


def _ended(lines: Iterable[str]) -> Iterator[str]:
    return (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
