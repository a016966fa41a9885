"""Reads two files of which line N of one translates line N of the other."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from edgenmt.runtime.io.compressed import each_line, inner_suffix, open_corpus_file
from edgenmt.toolkit.data.readers.entries import Entry, Reading
from edgenmt.toolkit.errors import CorpusError


def read_aligned(source: Path, target: Path, reading: Reading) -> Iterator[Entry]:
    paths, counts, last_texts = (source, target), [0, 0], [0, 0]
    with open_corpus_file(source) as first, open_corpus_file(target) as second:
        sides = each_line(first, source, reading.encoding), each_line(second, target, reading.encoding)
        for number, lines in enumerate(zip_longest(*sides), 1):
            for side, line in enumerate(lines):
                if line is not None:
                    counts[side] = number
                    if line and not line.isspace():
                        last_texts[side] = number
            if None not in lines:
                yield Entry(number, *lines)
    for path, last_text in zip(paths, last_texts, strict=True):
        if not last_text:
            raise CorpusError(f"{path} is empty; give a text file with one sentence on each line")
    if max(last_texts) > min(counts):  # blank lines that an editor left at the end of one file do no harm
        raise CorpusError(
            f"{source} has {counts[0]:,} lines but {target} has {counts[1]:,}; "
            "line N of one must translate line N of the other"
        )


def language_of(path: Path) -> str | None:
    """Corpora are commonly named like train.es."""
    suffix = inner_suffix(path)
    return suffix[1:] if re.fullmatch(r"\.[a-z]{2}", suffix) else None
