"""Reads lines of text from files and pipes."""

import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.decoding import decode_stream
from edgenmt.runtime.options import MAX_TEXT_CHARACTERS

_BATCH_LINES = 4096
_LINE_FEED_WITHIN = 1 << 21  # characters
_LINE_FEED = re.compile(r"\r?\n")
_ANY_END = re.compile(r"\r?\n|\r(?!\Z)")  # a last CR may be half of a CRLF


def open_file_or_pipe(path: Path | None) -> io.BufferedReader:
    """None is standard input."""
    try:
        return path.open("rb") if path else open(sys.stdin.fileno(), "rb", closefd=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give the path of a text file") from error


def read_file_or_pipe(path: Path | None, encoding: str | None = None) -> Iterator[list[str]]:
    with open_file_or_pipe(path) as stream:
        yield from read_waiting_lines(stream, str(path or "standard input"), encoding)


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    return [line for lines in read_file_or_pipe(path, encoding) for line in lines]


def read_aligned_lines(first: Path, second: Path, encoding: str | None = None) -> tuple[list[str], list[str]]:
    """Read two files of which line N of one translates line N of the other."""
    sides = read_lines(first, encoding), read_lines(second, encoding)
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


def read_waiting_lines(stream: io.BufferedIOBase, name: str, encoding: str | None = None) -> Iterator[list[str]]:
    """Yield the whole lines that have arrived, without their ends, so a pipe is both prompt and batched.

    Lines end at LF or CRLF. `str.splitlines` would also break at U+2028, form feeds and stray carriage returns,
    and shift every later line. CR ends lines only in a file that has no LF, or none for a long way from its start.
    """
    line_end, unfinished, done = _LINE_FEED, "", 0
    for text in decode_stream(stream, name, encoding):
        unfinished += text
        start = unfinished[:_LINE_FEED_WITHIN] if not done and len(unfinished) > _LINE_FEED_WITHIN else ""
        if "\n" not in start and "\r" in start[:-1]:
            line_end, text = _ANY_END, unfinished
        lines = []
        if "\n" in text or (line_end is _ANY_END and "\r" in text):
            *lines, unfinished = line_end.split(unfinished)
        for number, line in enumerate((*lines, unfinished), done + 1):
            if len(line) > MAX_TEXT_CHARACTERS:
                raise InputError(
                    f"{name}, line {number:,}, has over {MAX_TEXT_CHARACTERS:,} characters; break it into paragraphs"
                )
        done += len(lines)
        yield from _in_batches(lines)
    if unfinished:
        last = unfinished.removesuffix("\r")
        yield from _in_batches([last] if done and line_end is _LINE_FEED else last.split("\r"))


def _in_batches(lines: list[str]) -> Iterator[list[str]]:
    return (lines[start : start + _BATCH_LINES] for start in range(0, len(lines), _BATCH_LINES))
