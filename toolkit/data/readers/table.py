"""Reads pairs from CSV and TSV: picks the two columns, by the header or by what they hold."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from edgenmt.runtime.io.tables import Row, read_rows, usual_width
from edgenmt.runtime.languages import Label, best_matches
from edgenmt.runtime.io.columns import (
    find_named,
    is_reversed,
    listed,
    note_languages,
    pick_sides,
    read_labels,
)
from edgenmt.toolkit.data.readers.entries import Entry, Reading, excerpt
from edgenmt.toolkit.errors import CorpusError

_HEADER_WITHIN = 20
_LONGEST_NAME = 50


def find_header(sample: Sequence[Row], width: int, reading: Reading) -> int | None:
    """The first row that names two languages, or else one that names the sides."""
    rows = list(enumerate(sample[:_HEADER_WITHIN]))
    if names := reading.column_names:
        return next((index for index, row in rows if find_named(row.cells, names)), None)
    with_sides, is_below_a_row = None, False
    for index, row in rows:
        is_apart = index > 0 and (row.line > sample[index - 1].line + 1 or len(sample[index - 1].cells) == 1)
        is_doubtful = is_below_a_row and not is_apart
        labels = _labels(row.cells, reading, is_doubtful)
        languages = list({label.language for label in labels if label.language})
        # Among other rows, "es,is" is more likely a pair of words than Spanish and Icelandic.
        asked = [tag for tag in (reading.source_language, reading.target_language) if tag and is_doubtful]
        if len(languages) >= 2 and all(best_matches(tag, languages) for tag in asked):
            return index
        sides = {label.side for label in labels} - {None}
        if len(sides) == 2 or (sides and len(labels) >= 2 and not is_doubtful):  # such as English and Translation
            with_sides = index
        is_below_a_row = is_below_a_row or len(row.cells) >= width
    return with_sides


def _labels(cells: Sequence[str], reading: Reading, is_doubtful: bool) -> set[Label]:
    names = [cell.strip() for cell in cells if len(cell) <= _LONGEST_NAME and not cell.rstrip().endswith(".")]
    if is_doubtful:  # a code is seldom written like "El" or "He"
        names = [name for name in names if not (len(name) <= 3 and name.istitle())]
    return {label for label in read_labels(names, reading) if label.language or label.side is not None}


logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 1000
_TOO_MANY_CELLS = "more cells than the table has columns"
_CREDIT_OR_LINK = re.compile(r"CC[- ]?(BY|0)\b.*|https?://\S+")  # as in Tatoeba's files
_KEY = re.compile(r"[A-Za-z0-9]*([0-9]|[_.:/#][A-Za-z0-9])[\w.:/#-]*", re.ASCII)  # such as menu.open or row17
_FEWEST_TO_JUDGE_VARIETY = 4


def read_table(lines: Iterator[str], path: Path, reading: Reading) -> Iterator[Entry]:
    rows = read_rows(lines, path, reading.quotes)
    sample = list(islice(rows, _SAMPLE_ROWS))
    width = usual_width(len(row.cells) for row in sample)
    at = find_header(sample, width, reading)
    start = next((index for index, row in enumerate(sample) if len(row.cells) > 1), 0) if at is None else at + 1
    header, body = [] if at is None else sample[at].cells, sample[start:]
    if not body:
        raise CorpusError(f"{path} has no rows of text; give a file with a sentence and its translation in each row")
    width = max(width, len(header))
    columns = [[row.cells[index].strip() for row in body if index < len(row.cells)] for index in range(width)]
    source, target = _pick_columns(path, header, columns, reading)
    if header and max(source, target) < len(header):
        note_languages([header[source], header[target]], reading)
    where = f"its header at line {sample[at].line:,}" if at is not None else "no header"
    above = ", and a title that is left out" if start > bool(header) else ""
    logger.info(f"{path} has {where}{above}; column {source + 1} is the source and column {target + 1} the target")
    for line, cells in chain(body, rows):
        if len(cells) < width:
            cells += [""] * (width - len(cells))
        yield Entry(line, cells[source], cells[target], _TOO_MANY_CELLS if len(cells) > width else "")


def _pick_columns(path: Path, header: list[str], columns: list[list[str]], reading: Reading) -> tuple[int, int]:
    if reading.columns and not reading.column_names:
        source, target = (int(number) - 1 for number in reading.columns)
        if not 0 <= min(source, target) < max(source, target) < len(columns):
            raise CorpusError(f"{path} has {len(columns)} columns; give --columns two numbers from 1 to that")
        return source, target
    if reading.columns:
        if named := find_named(header, reading.columns):
            return named
        raise CorpusError(
            f"{path} has no header that names {listed(reading.columns)} once each; give --columns its names or numbers"
        )
    if header:
        if len(columns) > len(header) and all(cell.isdigit() for cell in columns[0]):
            raise CorpusError(f"{path} has no name for its column of row numbers; give --columns two column numbers")
        names = ["" if _holds_numbers(column) else name.strip() for name, column in zip(header, columns, strict=False)]
        return pick_sides(path, names, reading)
    texts = [index for index, column in enumerate(columns) if _holds_text(column)]
    if len(texts) > 2:
        texts = [index for index in texts if not _holds_labels(columns[index])]
    if len(texts) != 2:
        first = excerpt(*(column[0] for column in columns if column))
        raise CorpusError(
            f"{path} has no header that names two languages, and not just two columns of text ({first}); "
            "give their numbers or names, as in --columns 2,3"
        )
    if is_reversed(columns[texts[0]], columns[texts[1]], reading.source_language, reading.target_language):
        logger.warning(f"{path} seems to have {reading.target_language} first; if it does not, give --columns")
        texts.reverse()
    return texts[0], texts[1]


def _holds_numbers(column: Sequence[str]) -> bool:
    filled = [cell for cell in column if cell]
    return 10 * sum(any(map(str.isalpha, cell)) for cell in filled) < len(filled)


def _holds_text(column: Sequence[str]) -> bool:
    filled = [cell for cell in column if cell]
    return 2 * sum(not _CREDIT_OR_LINK.fullmatch(cell) for cell in filled) > len(filled) and not _holds_numbers(filled)


def _holds_labels(column: Sequence[str]) -> bool:
    """Keys, or a few values over and over, such as a language code or a status."""
    if 2 * sum(bool(_KEY.fullmatch(cell)) for cell in column) > len(column):
        return True
    return len(column) >= _FEWEST_TO_JUDGE_VARIETY and len(set(column)) <= max(1, len(column) // 5)
