"""Reads lines of text from files and pipes."""

import codecs
import io
import sys
from collections.abc import Iterator
from pathlib import Path

from edgenmt.runtime.errors import InputError

_CHUNK_BYTES = 1 << 16
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_file_or_pipe(path: Path | None) -> Iterator[list[str]]:
    """Batches of lines from a file, or with None from standard input."""
    try:
        stream = path.open("rb") if path else open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give the path of a text file") from error
    with stream:
        yield from read_waiting_lines(stream, str(path or "standard input"))


def read_lines(path: Path) -> list[str]:
    return [line for lines in read_file_or_pipe(path) for line in lines]


def read_aligned_lines(first: Path, second: Path) -> tuple[list[str], list[str]]:
    """Read two files of which line N of one translates line N of the other."""
    sides = read_lines(first), read_lines(second)
    for path, lines in zip((first, second), sides, strict=True):
        if not any(line.strip() for line in lines):
            raise InputError(f"{path} is empty; give a text file with one sentence on each line")
    shorter, longer = sorted(sides, key=len)
    if not any(line.strip() for line in longer[len(shorter) :]):
        del longer[len(shorter) :]  # blank lines that an editor left at the end of one file
    if len(sides[0]) != len(sides[1]):
        raise InputError(
            f"{first} has {len(sides[0]):,} lines but {second} has {len(sides[1]):,}; "
            "line N of one must translate line N of the other"
        )
    return sides


def read_waiting_lines(stream: io.BufferedIOBase, name: str) -> Iterator[list[str]]:
    """Yield the whole lines that have arrived, without their ends, so a pipe is both prompt and batched.

    Lines end at LF or CRLF. `str.splitlines` would also break at U+2028, form feeds and stray carriage returns,
    and shift every later line. CR ends lines only in a file that has no LF.
    """
    unfinished: list[str] = []
    seen_line_feed = False
    for text in _decode(stream, name):
        *lines, rest = text.split("\n")
        if lines:
            seen_line_feed = True
            lines[0] = "".join(unfinished) + lines[0]
            unfinished.clear()
            yield [line.removesuffix("\r") for line in lines]
        unfinished.append(rest)
    if last := "".join(unfinished):
        last = last.removesuffix("\r")
        yield [last] if seen_line_feed else last.split("\r")


def _decode(stream: io.BufferedIOBase, name: str) -> Iterator[str]:
    chunk = stream.read1(_CHUNK_BYTES)
    if chunk in (b"\xff", b"\xfe"):
        chunk += stream.read1(_CHUNK_BYTES)
    encoding = "utf-16" if chunk.startswith(_UTF16_MARKS) else "utf-8-sig"
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    while True:
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            raise InputError(
                f"{name}, line {line:,}, is not valid {error.encoding.upper()}; save it as UTF-8"
            ) from None
        if "\0" in text:
            line += text[: text.index("\0")].count("\n")
            raise InputError(f"{name}, line {line:,}, has a NUL byte, so it is not plain text; save it as UTF-8 text")
        line += text.count("\n")
        yield text
        if not chunk:
            return
        chunk = stream.read1(_CHUNK_BYTES)
