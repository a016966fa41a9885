"""Reads pairs from JSON Lines: flat objects, or ones with a `translation` object as Hugging Face's data sets have."""

import json
import logging
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from edgenmt.runtime.io.columns import ReadOptions, adopt_languages, choose_columns
from edgenmt.runtime.io.text_files import excerpt
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

_SAMPLE_RECORDS = 1000
_NOT_TEXT = "a value that is not text"
# A number stays as it was written: 1.50 is not 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_jsonl(lines: Iterator[str], path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield a pair for each object. The two keys are chosen once, from the first objects."""
    records = _records(lines, path)
    sample = list(islice(records, _SAMPLE_RECORDS))
    if not sample:
        raise CorpusError(f"{path} is empty; give a file with one JSON object on each line")
    keys = list(dict.fromkeys(key for _, record in sample for key, value in record.items() if _is_text(value)))
    source, target = (keys[index] for index in choose_columns(path, keys, options))
    adopt_languages(source, target, options)
    logger.info(f"{path}: {excerpt(source)} is the source and {excerpt(target)} the target")
    for line, record in chain(sample, records):
        first, second = (record.get(key) or "" for key in (source, target))
        yield RawPair(line, str(first), str(second), "" if type(first) is type(second) is str else _NOT_TEXT)


def _records(lines: Iterator[str], path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each line's number and its object, or the `translation` object inside it."""
    for number, line in enumerate(lines, 1):
        if not (line := line.strip().lstrip("\ufeff")):  # joined files keep their byte order marks
            continue
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            record = None
            fault = f"is not valid JSON ({getattr(error, 'msg', 'too deep')})"
        else:
            fault = "is not a JSON object"
        if not isinstance(record, dict):
            fault = "starts a JSON array" if line.startswith("[") else fault
            raise CorpusError(f"{path}, line {number:,}, {fault}: {excerpt(line)}; give one whole object on each line")
        nested = record.get("translation")
        yield number, nested if isinstance(nested, dict) else record


def _is_text(value: object) -> bool:
    return isinstance(value, str) and any(map(str.isalpha, value))
