"""Chooses the reader for a corpus file."""

import re
from collections.abc import Iterator
from pathlib import Path

from edgenmt.runtime.io.compressed import each_line, inner_suffix, open_corpus_file
from edgenmt.toolkit.data.readers.entries import Entry, Reading
from edgenmt.toolkit.data.readers.jsonl import read_jsonl
from edgenmt.toolkit.data.readers.table import read_table
from edgenmt.toolkit.data.readers.tmx import read_tmx
from edgenmt.toolkit.errors import CorpusError

_XML = re.compile(rb"<(\?xml|!DOCTYPE|tmx\b)")
_JSON = re.compile(rb'(\[\s*)?\{\s*"[^"]*"\s*:')
_MARKS_AND_SPACE = b"\xef\xbb\xbf\xfe\xff \t\r\n"


def read_entries(path: Path, reading: Reading) -> Iterator[Entry]:
    """The content decides where it can, since exports are often named .txt and pipes have no name."""
    with open_corpus_file(path) as stream:
        # Without its zeros, the ASCII of UTF-16 reads as ASCII.
        head = stream.peek().replace(b"\0", b"").lstrip(_MARKS_AND_SPACE)
        suffix = inner_suffix(path).lower()
        if head.startswith(b"```"):
            raise CorpusError(f"{path} starts with a Markdown code fence; delete the lines with ```")
        if suffix in (".tmx", ".xml") or _XML.match(head):
            yield from read_tmx(stream, path, reading)
        else:
            is_json = suffix in (".jsonl", ".ndjson", ".json") or (suffix not in (".csv", ".tsv") and _JSON.match(head))
            yield from (read_jsonl if is_json else read_table)(each_line(stream, path, reading.encoding), path, reading)
