"""Reads a glossary from a file of two columns, as a person or a spreadsheet writes it."""

import csv
import logging
import re
from pathlib import Path

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.text_files import read_lines
from edgenmt.runtime.text.normalize import normalize

logger = logging.getLogger(__name__)

_DELIMITERS = "\t;,|"
_HEADINGS = {"source", "src", "term", "source term"}, {"target", "tgt", "translation", "target term"}
_LANGUAGE_NAMES = {
    "de": "german deutsch alemán allemand",
    "en": "english inglés englisch anglais",
    "es": "spanish español spanisch espagnol",
    "fr": "french français francés französisch",
    "it": "italian italiano",
    "ja": "japanese 日本語",
    "pt": "portuguese português",
    "ru": "russian русский",
    "zh": "chinese 中文",
}
_COMMENT = re.compile(r"#(\s|$)|sep=.$")

Row = tuple[int, list[str]]  # its line number, and its cells


def read_glossary(path: Path, languages: tuple[str, str]) -> dict[str, str]:
    lines = ["\n" if _COMMENT.match(line) else f"{line}\n" for line in read_lines(path)]
    # The delimiter is the one that divides most lines; the rarer one in prose wins a tie.
    tables = [_rows(lines, delimiter) for delimiter in _DELIMITERS]
    rows = max(tables, key=lambda table: sum(len(cells) > 1 for _, cells in table))
    rows = [row for row in rows if any(row[1])]
    if not any(len(cells) > 1 for _, cells in rows):
        raise InputError(f"{path} has no line with two columns; put a tab between each term and its translation")
    header, columns = _find_header(rows, languages)
    if skipped := [number for number, cells in rows[: header or 0] if sum(map(bool, cells)) > 1]:
        logger.warning(f"{path}, line {skipped[0]:,}, stands above the header, so it is skipped as a title")
    if header is None:
        used = sorted({index for _, cells in rows for index, cell in enumerate(cells) if cell})
        columns = used[0], used[0] + 1
    terms: dict[str, tuple[int, str]] = {}
    for number, cells in rows if header is None else rows[header + 1 :]:
        if header is not None and cells == rows[header][1]:
            continue
        if any(cells[columns[1] + 1 if header is None else len(rows[header][1]) :]):
            raise InputError(
                f"{path}, line {number:,}, has more than two columns; quote the cell that holds the delimiter, "
                "or name the columns `source` and `target` in a first row"
            )
        if len(cells) <= max(columns) or not cells[columns[0]]:
            raise InputError(f"{path}, line {number:,}, lacks a column; give a term, the delimiter and a translation")
        term, translation = normalize(cells[columns[0]]), " ".join(cells[columns[1]].split())
        first, earlier = terms.setdefault(term, (number, translation))
        if earlier != translation:
            raise InputError(f"{path} translates {term!r} in two ways, on lines {first:,} and {number:,}; keep one")
    if not terms:
        raise InputError(f"{path} has a header but no terms; add them, or leave the glossary out")
    return {term: translation for term, (_, translation) in terms.items()}


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    tight, done = [re.sub(f'" +(?=[{delimiter}\n])', '"', line) for line in lines], 0
    while done < len(lines):
        remaining = (tight[index] for index in range(done, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, size = next(reader), reader.line_num
        except csv.Error:  # a quotation mark that is part of a term
            cells, size = lines[done].split(delimiter), 1
        rows.append((done + 1, [cell.strip() for cell in cells]))
        done += size
    return rows


def _find_header(rows: list[Row], languages: tuple[str, str]) -> tuple[int | None, tuple[int, int]]:
    """Only a title may stand above it."""
    for index, (_, cells) in enumerate(rows):
        names = [_primary(cell) for cell in cells]
        source, target = (
            [column for column, name in enumerate(names) if name in (*headings, _primary(language))]
            for headings, language in zip(_HEADINGS, languages, strict=True)
        )
        if source and (target := [column for column in target if column != source[0]]):
            return index, (source[0], target[0])
        if sum(map(bool, cells)) > 1 and index > 2:
            break
    return None, (0, 1)


def _primary(name: str) -> str:
    name = re.sub(r"^([a-z]{2,3})[-_][a-z0-9]{2,4}$", r"\1", normalize(name).lower()).replace("_", " ")
    return next((code for code, names in _LANGUAGE_NAMES.items() if name in names.split()), name)
