"""Reads pairs from the sheets of an Excel workbook, each by the rules for a table."""

import io
import logging
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.columns import ReadOptions, find_header
from edgenmt.runtime.io.tables import Row
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.table import SAMPLE_ROWS, read_table_rows
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)


def read_workbook(data: bytes, path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield the pairs of each visible sheet. If some sheets have a header, the others are taken for notes."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about styles and other parts that are not read
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    except Exception as error:  # openpyxl lets the errors of zipfile and of its XML parsers through
        raise _unreadable(path) from error
    sheets = {}
    for sheet in workbook.worksheets:
        rows = _rows(sheet, path)
        if sample := list(islice(rows, SAMPLE_ROWS)):
            sheets[sheet] = sample, rows
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    tables = [sheet for sheet in visible if any(len(row.cells) > 1 for row in sheets[sheet][0])]
    chosen = [sheet for sheet in tables if find_header(sheets[sheet][0], options) is not None] or tables
    if not chosen:
        raise CorpusError(
            f"{path} has no visible sheet with two columns; put a sentence and its translation in each row"
        )
    for sheet, (sample, rows) in sheets.items():
        name = Path(f"{path}, sheet {sheet.title!r},") if len(sheets) > 1 else path
        if sheet in chosen:
            yield from read_table_rows(chain(sample, rows), name, options)
        else:
            reason = "is hidden" if sheet not in visible else "has no header that names the two sides"
            logger.warning(f"{name} {reason}, and is left out")


def _rows(sheet: Any, path: Path) -> Iterator[Row]:
    """Yield a sheet's rows, except blank ones."""
    sheet.reset_dimensions()  # many programs write a wrong size, beyond which openpyxl would read nothing
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = ["" if cell.value is None or cell.data_type == "e" else unescape(str(cell.value)) for cell in row]
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield Row(number, cells, len(row))
    except Exception as error:
        raise _unreadable(path) from error


def _unreadable(path: Path) -> InputError:
    return CorpusError(
        f"{path} is a zip archive, or a workbook that is damaged or not .xlsx; "
        "unpack it, or save the sheet as CSV UTF-8"
    )
