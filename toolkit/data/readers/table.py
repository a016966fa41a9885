"""Reads pairs from CSV and TSV. A header chooses the two columns; without one, their content does."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from edgenmt.runtime.io.columns import (
    ReadOptions,
    adopt_languages,
    choose_columns,
    find_code_columns,
    find_header,
    list_names,
    parse_label,
    resolve_languages,
)
from edgenmt.runtime.io.tables import Row, read_rows, usual_width
from edgenmt.runtime.io.text_files import excerpt
from edgenmt.runtime.languages import find_language, primary_language
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 1000
_CREDIT_OR_LINK = re.compile(r"CC[- ]?(BY|0)\b.*|https?://\S+")  # as in Tatoeba's files
_KEY = re.compile(r"[A-Za-z0-9]*([0-9]|[_.:/#][A-Za-z0-9])[\w.:/#-]*", re.ASCII)  # such as menu.open or row17
_FEWEST_TO_JUDGE_VARIETY = 4
# The language identifier needs this many characters to overrule the order of the columns, and gains nothing from more.
_IDENTIFY_FROM = 100
_IDENTIFY_UP_TO = 20_000


def read_table(lines: Iterator[str], path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield the pairs of CSV or TSV."""
    return read_table_rows(read_rows(lines, path, options.quotes), path, options)


def read_table_rows(rows: Iterator[Row], path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield a pair for each row below the title and the header. The columns are chosen once, from the first rows."""
    sample = list(islice(rows, SAMPLE_ROWS))
    header_index = find_header(sample, options)
    if header_index is None:
        header = []
        start = next((index for index, row in enumerate(sample) if len(row.cells) > 1), 0)
    else:
        header = sample[header_index].cells
        start = header_index + 1
    if not (body := sample[start:]):
        raise CorpusError(f"{path} has no rows of text; give a file with a sentence and its translation in each row")
    width = max(usual_width(len(row.cells) for row in sample), len(header))
    columns = [[row.cells[index].strip() for row in body if index < len(row.cells)] for index in range(width)]
    code_columns = [] if header or options.columns else find_code_columns(body)
    if not all(find_language(cell, options.languages) for index in code_columns for cell in set(columns[index][:20])):
        code_columns = []  # such as a column of yes and no
    source, target = _choose_columns(path, header, columns, code_columns, options)
    if max(source, target) < len(header):
        adopt_languages(header[source], header[target], options)
    where = "no header" if header_index is None else f"its header at line {sample[header_index].line:,}"
    title = ", and a title that is left out" if start > bool(header) else ""
    logger.info(f"{path} has {where}{title}; column {source + 1} is the source and column {target + 1} the target")
    first_languages = [_language(body[0].cell(index)) for index in code_columns]
    for row in chain(body, rows):
        problem = "more cells than the table has columns" if len(row.cells) > width else ""
        if len(code_columns) == 2 and [_language(row.cell(index)) for index in code_columns] != first_languages:
            problem = "other languages than the first row"
        if row.cells == header:  # as in files that were joined
            problem = "repeating the header"
        yield RawPair(row.line, row.cell(source), row.cell(target), problem)


def _choose_columns(
    path: Path, header: list[str], columns: list[list[str]], code_columns: list[int], options: ReadOptions
) -> tuple[int, int]:
    """The source's and the target's column: by `--columns`, else by the header, else by what the columns hold."""
    if options.columns and not options.column_names:
        source, target = (int(number) - 1 for number in options.columns)
        if not 0 <= min(source, target) < max(source, target) < len(columns):
            raise CorpusError(f"{path} has {len(columns)} columns; give --columns two numbers from 1 to that")
        return source, target
    if options.columns:
        if header:
            return choose_columns(path, header, options)
        raise CorpusError(
            f"{path} has no header that names {list_names(options.columns)} once each; "
            "give --columns its names or numbers"
        )
    if header:
        if len(columns) > len(header) and all(cell.isdigit() for cell in columns[0]):
            raise CorpusError(f"{path} has no name for its column of row numbers; give --columns two column numbers")
        names = ["" if _holds_numbers(column) else name.strip() for name, column in zip(header, columns, strict=False)]
        return choose_columns(path, names, options)
    texts = [index for index, column in enumerate(columns) if _holds_text(column) and index not in code_columns]
    if len(texts) > 2:
        texts = [index for index in texts if not _holds_labels(columns[index])]
    if len(texts) != 2:
        first = excerpt(*(column[0] for column in columns if column))
        raise CorpusError(
            f"{path} has no header that names two languages, and not just two columns of text ({first}); "
            "give their numbers or names, as in --columns 2,3"
        )
    if len(code_columns) == 2:  # the codes stand in the order of their texts, so they serve as a header
        codes = [columns[index][0] for index in code_columns]
        tags = [parse_label(code).language for code in codes]
        resolve_languages(path, tags, tags[0], options)
        texts = [texts[index] for index in choose_columns(path, codes, options)]
    elif is_reversed([columns[index] for index in texts], options):
        logger.warning(f"{path} seems to have {options.target_language} first; if it does not, give --columns")
        texts.reverse()
    return texts[0], texts[1]


def _language(code: str) -> str:
    return primary_language(find_language(code) or code)


def is_reversed(columns: Sequence[Sequence[str]], options: ReadOptions) -> bool:
    """Whether a language identifier takes the first column for the target language, and the second for the source."""
    texts = [" ".join(column)[:_IDENTIFY_UP_TO] for column in columns]
    languages = [primary_language(tag) for tag in reversed(options.languages) if tag]
    if len(languages) < 2 or min(map(len, texts)) < _IDENTIFY_FROM:
        return False
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    if len(set(languages) & set(identifier.labels)) < 2:
        return False
    identifier.set_languages(languages)
    return [identifier.classify(text)[0] for text in texts] == languages


def _holds_numbers(column: Sequence[str]) -> bool:
    """Whether fewer than a tenth of a column's filled cells have a letter."""
    filled = [cell for cell in column if cell]
    return 10 * sum(any(map(str.isalpha, cell)) for cell in filled) < len(filled)


def _holds_text(column: Sequence[str]) -> bool:
    """Whether a column is mostly something other than numbers, links and licence notices."""
    filled = [cell for cell in column if cell]
    return 2 * sum(not _CREDIT_OR_LINK.fullmatch(cell) for cell in filled) > len(filled) and not _holds_numbers(filled)


def _holds_labels(column: Sequence[str]) -> bool:
    """Whether a column holds message keys, or a few values over and over, such as a status."""
    if 2 * sum(bool(_KEY.fullmatch(cell)) for cell in column) > len(column):
        return True
    return len(column) >= _FEWEST_TO_JUDGE_VARIETY and len(set(column)) <= max(1, len(column) // 5)
