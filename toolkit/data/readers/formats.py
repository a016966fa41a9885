"""Chooses the reader for a corpus file."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from edgenmt.runtime.documents.excerpt import Excerpt, MalformedError
from edgenmt.runtime.documents.formats import FORMATS
from edgenmt.runtime.errors import optional_imports
from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.runtime.io.text_files import (
    ZIP_MAGIC,
    decode_chunks,
    inner_suffix,
    iter_aligned_lines,
    open_file_or_pipe,
    read_chunks,
    read_text,
    split_lines,
)
from edgenmt.runtime.options import Deadline
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.json_catalogues import pair_catalogues, read_messages
from edgenmt.toolkit.data.readers.jsonl import read_jsonl
from edgenmt.toolkit.data.readers.mo import MO_MAGIC, read_mo
from edgenmt.toolkit.data.readers.po import read_po
from edgenmt.toolkit.data.readers.table import read_table
from edgenmt.toolkit.data.readers.tmx import read_tmx
from edgenmt.toolkit.data.readers.xliff import read_xliff
from edgenmt.toolkit.errors import CorpusError

_XML = re.compile(r"<(\?xml|!DOCTYPE|tmx\b)")
_XLIFF = re.compile(r"(?:<[?!][^>]*>\s*)*<(?:\w+:)?xliff\b")
_PO = re.compile(r'(?:#.*\n\s*)*msg(?:id|ctxt) +"')
_JSON = re.compile(r'(\[\s*)?\{\s*"[^"]*"\s*:')
_HEAD_CHARACTERS = 1000
_BILINGUAL_SUFFIXES = (*FORMATS["po"].suffixes, *FORMATS["xliff"].suffixes, ".tmx", ".xlsx")


def read_corpus_file(path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield a file's pairs. Its suffix or its first characters give the format, since exports are often named .txt."""
    suffix = inner_suffix(path).lower()
    with open_file_or_pipe(path) as stream, _naming(path):
        chunks = read_chunks(stream, str(path))
        head = next(chunks, b"")
        chunks = chain([head] if head else [], chunks)
        if head.startswith(MO_MAGIC):
            yield from read_mo(b"".join(chunks), path, options)
        elif head.startswith(ZIP_MAGIC):
            with optional_imports():
                from edgenmt.toolkit.data.readers.workbook import read_workbook

            yield from read_workbook(b"".join(chunks), path, options)
        else:
            yield from _read_text_file(decode_chunks(chunks, str(path), options.encoding), suffix, path, options)


def _read_text_file(chunks: Iterator[str], suffix: str, path: Path, options: ReadOptions) -> Iterator[RawPair]:
    head = ""
    while len(head) < _HEAD_CHARACTERS and (chunk := next(chunks, None)) is not None:
        head += chunk
    text = chain([head], chunks)
    head = head.lstrip()
    if head.startswith("```"):
        raise CorpusError(f"{path} starts with a Markdown code fence; delete the lines with ```")
    if suffix in FORMATS["po"].suffixes or _PO.match(head):
        return read_po(_whole(text), path, options)
    if _XLIFF.match(head) or (suffix in FORMATS["xliff"].suffixes and "<tmx" not in head):
        return read_xliff(_whole(text), path, options)
    if suffix in (".tmx", ".xml") or _XML.match(head):
        return read_tmx(text, path, options)
    lines = chain.from_iterable(split_lines(text, str(path)))
    if suffix in (".jsonl", ".ndjson", ".json") or (suffix not in (".csv", ".tsv") and _JSON.match(head)):
        return read_jsonl(lines, path, options)
    return read_table(lines, path, options)


def read_aligned_files(source: Path, target: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield the pairs of two JSON catalogues, or of two files of which line N of one translates line N of the other."""
    paths = source, target
    suffixes = [inner_suffix(path).lower() for path in paths]
    for path, suffix in zip(paths, suffixes, strict=True):
        if suffix in _BILINGUAL_SUFFIXES:
            raise CorpusError(f"{path} holds both languages; give it as --corpus")
    if ".json" not in suffixes and suffixes != [".arb", ".arb"]:  # one .arb alone is Standard Arabic, not Flutter's
        lines = iter_aligned_lines(source, target, options.encoding)
        yield from (RawPair(number, *pair) for number, pair in enumerate(lines, 1))
        return
    catalogues = []
    for path in paths:
        with _naming(path):
            catalogues.append(read_messages(_whole(read_text(path, options.encoding))))
    yield from pair_catalogues(catalogues[0], catalogues[1], paths)


def _whole(chunks: Iterable[str]) -> Excerpt:
    return Excerpt.of("".join(chunks), Deadline(None))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put a file's name before the errors of the document readers, which know only the line."""
    try:
        yield
    except MalformedError as error:
        raise CorpusError(f"{path}, {error}") from None
