"""Reads pairs from JSON Lines: flat objects, or ones with a `translation` object as Hugging Face's data sets have."""

import json
import logging
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from edgenmt.runtime.io.columns import find_named, listed, note_languages, pick_sides
from edgenmt.toolkit.data.readers.entries import Entry, Reading, excerpt
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

_SAMPLE_RECORDS = 1000
_NOT_TEXT = "a value that is not text"
# A number stays as it was written: 1.50 is not 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_jsonl(lines: Iterator[str], path: Path, reading: Reading) -> Iterator[Entry]:
    records = _records(lines, path)
    sample = list(islice(records, _SAMPLE_RECORDS))
    if not sample:
        raise CorpusError(f"{path} is empty; give a file with one JSON object on each line")
    keys = list(dict.fromkeys(key for _, record in sample for key, value in record.items() if _is_text(value)))
    if names := reading.column_names:
        if not (sides := find_named(keys, names)):
            raise CorpusError(f"{path} has no text under {listed(names)}; give --columns two of {listed(keys)}")
    else:
        sides = pick_sides(path, keys, reading)
    source, target = (keys[side] for side in sides)
    note_languages([source, target], reading)
    logger.info(f"{path}: {excerpt(source)} is the source and {excerpt(target)} the target")
    for line, record in chain(sample, records):
        first, second = record.get(source) or "", record.get(target) or ""
        yield Entry(line, str(first), str(second), "" if type(first) is type(second) is str else _NOT_TEXT)


def _records(lines: Iterator[str], path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if not (line := line.strip().lstrip("\ufeff")):  # joined files keep their byte order marks
            continue
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            record, fault = None, f"is not valid JSON ({getattr(error, 'msg', 'too deep')})"
        else:
            fault = "is not a JSON object"
        if not isinstance(record, dict):
            fault = "starts a JSON array" if line.startswith("[") else fault
            raise CorpusError(f"{path}, line {number:,}, {fault}: {excerpt(line)}; give one whole object on each line")
        nested = record.get("translation")
        yield number, nested if isinstance(nested, dict) else record


def _is_text(value: object) -> bool:
    return isinstance(value, str) and any(map(str.isalpha, value))
