"""Chooses the reader for a corpus file."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.runtime.io.text_files import inner_suffix, iter_aligned_lines, read_text, split_lines
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.jsonl import read_jsonl
from edgenmt.toolkit.data.readers.table import read_table
from edgenmt.toolkit.data.readers.tmx import read_tmx
from edgenmt.toolkit.errors import CorpusError

_XML = re.compile(r"<(\?xml|!DOCTYPE|tmx\b)")
_JSON = re.compile(r'(\[\s*)?\{\s*"[^"]*"\s*:')
_HEAD_CHARACTERS = 1000


def read_corpus_file(path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield a file's pairs. Its suffix or its first characters give the format, since exports are often named .txt."""
    chunks = read_text(path, options.encoding)
    head = ""
    while len(head) < _HEAD_CHARACTERS and (chunk := next(chunks, None)) is not None:
        head += chunk
    text = chain([head], chunks)
    head = head.lstrip()
    suffix = inner_suffix(path).lower()
    if head.startswith("```"):
        raise CorpusError(f"{path} starts with a Markdown code fence; delete the lines with ```")
    lines = chain.from_iterable(split_lines(text, str(path)))
    if suffix in (".tmx", ".xml") or _XML.match(head):
        yield from read_tmx(text, path, options)
    elif suffix in (".jsonl", ".ndjson", ".json") or (suffix not in (".csv", ".tsv") and _JSON.match(head)):
        yield from read_jsonl(lines, path, options)
    else:
        yield from read_table(lines, path, options)


def read_aligned_files(source: Path, target: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield the pairs of two files of which line N of one translates line N of the other."""
    return (
        RawPair(number, *pair) for number, pair in enumerate(iter_aligned_lines(source, target, options.encoding), 1)
    )
