"""Opens a corpus file, compressed or not."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.text_files import open_file_or_pipe, read_waiting_lines

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_BZIP2 = re.compile(rb"BZh[1-9]1AY&SY")
_NOT_TEXT = {
    b"PK\3\4": "is a zip archive or a workbook; unpack it, or save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "is an Office document; save the sheet as CSV UTF-8",
    b"PAR1\x15": "is a Parquet file; export it as JSON Lines",
    b"SQLite format 3\0": "is a database; export the translation memory as TMX",
}


class _Unpacked(io.RawIOBase):
    """Fills each read, so that a look at the start sees enough, and names the file when it is damaged."""

    def __init__(self, path: Path) -> None:
        self._path, self._opened = path, ExitStack()
        file = self._opened.enter_context(open_file_or_pipe(path))
        self._stream: io.BufferedIOBase = file
        if (head := file.peek()).startswith(b"\x1f\x8b"):
            self._stream = self._opened.enter_context(gzip.GzipFile(fileobj=file))
        elif head.startswith(b"\xfd7zXZ"):
            self._stream = self._opened.enter_context(lzma.LZMAFile(file))  # noqa: SIM115
        elif _BZIP2.match(head):
            self._stream = self._opened.enter_context(bz2.BZ2File(file))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        try:
            return self._stream.readinto(buffer)  # type: ignore[arg-type]
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self._path} is damaged or cut short ({error}); copy it again") from error

    def close(self) -> None:
        self._opened.close()
        super().close()


def open_corpus_file(path: Path) -> io.BufferedReader:
    stream: io.BufferedReader = io.BufferedReader(_Unpacked(path), 1 << 16)
    for magic, remedy in _NOT_TEXT.items():
        if stream.peek().startswith(magic):
            stream.close()
            raise InputError(f"{path} {remedy}")
    return stream


def each_line(stream: io.BufferedReader, path: Path, encoding: str | None) -> Iterator[str]:
    for lines in read_waiting_lines(stream, str(path), encoding):
        yield from lines


def inner_suffix(path: Path) -> str:
    """That of train.es.gz is .es."""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix
