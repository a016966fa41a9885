"""Reads a glossary from a table of terms and their translations."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.columns import ReadOptions, find_header, list_names, match_columns, parse_label
from edgenmt.runtime.io.tables import Row, read_rows
from edgenmt.runtime.io.text_files import iter_lines
from edgenmt.runtime.languages import find_language, known_language, name_words, primary_language
from edgenmt.runtime.text.normalize import normalize

logger = logging.getLogger(__name__)

_TITLE_ROWS = 3  # further down, a row that names languages is a term
_COMMENT = re.compile(r"#(\s|$)|```\w*$")  # or the code fence around a table that was pasted from Markdown
_TERM_HEADING = re.compile(r"^\s*(terms?|términos?|termes?|begriff)\s*$", re.IGNORECASE)


def read_glossary(path: Path, languages: tuple[str, str], encoding: str | None = None) -> dict[str, str]:
    """Map each term to its translation. `languages`, the model's source and target, choose among named columns."""
    # `--encoding` is often given for the input alone, beside a glossary in UTF-8.
    lines = ("" if _COMMENT.match(line) else line for line in iter_lines(path, encoding, unless_unicode=True))
    rows, source, target, width = _find_terms(path, list(read_rows(lines, path, "by-row")), languages)
    terms: dict[str, tuple[int, str]] = {}
    for row in rows:
        if len(row.cells) > width:
            raise InputError(
                f"{path}, line {row.line:,}, has more than two columns; quote the cell that holds the separator, "
                "or name the columns `source` and `target` in a first row"
            )
        term = normalize(row.cell(source))
        translation = " ".join(row.cell(target).split())
        if not term or row.width <= max(source, target):
            raise InputError(f"{path}, line {row.line:,}, lacks a column; give a term, a separator and a translation")
        first, earlier = terms.setdefault(term, (row.line, translation))
        if earlier != translation:
            raise InputError(f"{path} translates {term!r} in two ways, on lines {first:,} and {row.line:,}; keep one")
    if not terms:
        raise InputError(f"{path} has no terms; add them, or leave the glossary out")
    return {term: translation for term, (_, translation) in terms.items()}


def _find_terms(path: Path, rows: Sequence[Row], languages: tuple[str, str]) -> tuple[Sequence[Row], int, int, int]:
    """The rows that hold terms, the source's and the target's column, and the most cells that a row may have."""
    options = ReadOptions(known_language(languages[0]), known_language(languages[1]))
    last = next(
        (index for index, row in enumerate(rows) if index >= _TITLE_ROWS and sum(map(bool, row.cells)) > 1), len(rows)
    )
    top = [row._replace(cells=[_TERM_HEADING.sub("source", cell) for cell in row.cells]) for row in rows[: last + 1]]
    index = find_header(top, options)
    if index is not None:
        header = rows[index]
        sources, targets = _match_sides(path, top[index].cells, options)
        if sources and targets and sources[0] != targets[0]:
            if skipped := [row.line for row in rows[:index] if sum(map(bool, row.cells)) > 1]:
                logger.warning(f"{path}, line {skipped[0]:,}, stands above the header, so it is skipped as a title")
            return [row for row in rows[index:] if row.cells != header.cells], sources[0], targets[0], header.width
        problem = (
            f"{path}, line {header.line:,}, has {list_names(header.cells)}, "
            f"but the model translates {' to '.join(languages)}"
        )
        remedy = "name the columns `source` and `target` in a first row"
        # Short words such as "mi,my" only look like codes, and a model may not know its own languages.
        if all(options.languages) and (len(header.cells) > 2 or any(map(_named_languages, header.cells))):
            raise InputError(f"{problem}; give a glossary for those languages, or {remedy}")
        logger.warning(f"{problem}, so each line is read as a term and then its translation; if it is not, {remedy}")
    first = min((column for row in rows for column, cell in enumerate(row.cells) if cell.strip()), default=0)
    if index is None and rows:
        left, right = (_named_languages(rows[0].cell(column)) for column in (first, first + 1))
        source, target = map(primary_language, languages)
        if source in right - left or target in left - right:
            logger.warning(
                f"{path}, line {rows[0].line:,}, is read as a term and then its translation, but seems to name the "
                "languages the other way round; if it does, name the columns `target` and `source` there"
            )
    return rows, first, first + 1, first + 2


def _match_sides(path: Path, names: Sequence[str], options: ReadOptions) -> list[list[int]]:
    """Return the columns that could be the source, and those that could be the target.

    Where a corpus would need one of `train`'s flags, a side's name or any variant of its language fits.
    """
    with suppress(InputError):
        return match_columns(path, names, options)
    labels = [parse_label(name, options.languages) for name in names]
    tags = [primary_language(label.language or "") for label in labels]
    return [
        [
            column
            for column, label in enumerate(labels)
            if label.side == side or (tag and tags[column] == primary_language(tag))
        ]
        for side, tag in enumerate(options.languages)
    ]


def _named_languages(cell: str) -> set[str]:
    """Return the languages that a cell's words name. Codes do not count, since most are also words."""
    return {primary_language(tag) for word in name_words(cell) if len(word) > 3 and (tag := find_language(word))}
