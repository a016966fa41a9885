"""Finds a table's header, which may stand below a title or be missing."""

from collections.abc import Sequence

from edgenmt.runtime.io.tables import Row
from edgenmt.runtime.languages import Label, best_matches
from edgenmt.toolkit.data.readers.columns import find_named, read_labels
from edgenmt.toolkit.data.readers.entries import Reading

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
