"""Reads text from files and pipes: decompresses it, decodes it and splits it into lines, a chunk at a time."""

import codecs
import io
import logging
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import chain, zip_longest
from pathlib import Path, PurePath

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import MAX_TEXT_CHARACTERS

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 16
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
# Each group is named after the module that decompresses it.
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<lzma>\xfd7zXZ)|(?P<bz2>BZh[1-9]1AY&SY)")
ZIP_MAGIC = b"PK\3\4"
_NOT_TEXT = {
    ZIP_MAGIC: "is a zip archive or an Office document; unpack it, or save its text as UTF-8",
    b"\xd0\xcf\x11\xe0": "is an Office document that is old or encrypted; save the sheet as CSV UTF-8",
    b"PAR1\x15": "is a Parquet file; export it as JSON Lines",
    b"SQLite format 3\0": "is a database; export the translation memory as TMX",
}
_NOT_ASCII = re.compile(rb"[\0\x80-\xff]")  # NUL is half of most characters in UTF-16
_XML_DECLARATION = re.compile(rb"\s*<\?xml[^>]*encoding[^>]*>")
_PO_DECLARATION = re.compile(rb'(?:^"|^msgstr "|\\n)Content-Type: text/plain; *charset=([\w-]+)', re.MULTILINE)
_CERTAIN_ENCODINGS = ("utf-8", "UTF-8-SIG", "UTF-16", "UTF-32")  # valid UTF-8, or a byte order mark
# chardet scores a few words almost alike in all Latin code pages, so the most common one wins a near tie.
_PRIOR = {"Windows-1252": 0.02}

_BATCH_LINES = 4096
_LINE_FEED_WITHIN = 1 << 21  # characters
_LINE_FEED = re.compile(r"\r?\n")
_ANY_END = re.compile(r"\r?\n|\r(?!\Z)")  # a last CR may be half of a CRLF
_EXCERPT_CHARACTERS = 60


def open_file_or_pipe(path: Path | None) -> io.BufferedReader:
    """Open `path` for reading bytes, or standard input if it is None."""
    try:
        return path.open("rb") if path else open(sys.stdin.fileno(), "rb", closefd=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give the path of a text file") from error


def read_text(path: Path, encoding: str | None = None, unless_unicode: bool = False) -> Iterator[str]:
    """Yield a file's text in chunks."""
    with open_file_or_pipe(path) as stream:
        yield from decode_stream(stream, str(path), encoding, unless_unicode)


def iter_lines(path: Path, encoding: str | None = None, unless_unicode: bool = False) -> Iterator[str]:
    """Yield a file's lines without their ends."""
    return chain.from_iterable(split_lines(read_text(path, encoding, unless_unicode), str(path)))


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Read all of a file's lines, without their ends."""
    return list(iter_lines(path, encoding))


def read_waiting_lines(stream: io.BufferedReader, name: str, encoding: str | None = None) -> Iterator[list[str]]:
    """Yield the complete lines that have arrived, in batches, so that a pipe is answered without waiting for more."""
    return split_lines(decode_stream(stream, name, encoding), name)


def iter_aligned_lines(first: Path, second: Path, encoding: str | None = None) -> Iterator[tuple[str, str]]:
    """Yield line N of both files. At the end, raise if one is empty, or has text beyond the other's last line."""
    line_counts = [0, 0]
    last_text_lines = [0, 0]
    for number, lines in enumerate(zip_longest(iter_lines(first, encoding), iter_lines(second, encoding)), 1):
        for side, line in enumerate(lines):
            if line is not None:
                line_counts[side] = number
                if line and not line.isspace():
                    last_text_lines[side] = number
        if None not in lines:
            yield lines
    for path, last_text_line in zip((first, second), last_text_lines, strict=True):
        if not last_text_line:
            raise InputError(f"{path} is empty; give a text file with one sentence on each line")
    if max(last_text_lines) > min(line_counts):
        raise InputError(
            f"{first} has {line_counts[0]:,} lines but {second} has {line_counts[1]:,}; "
            "line N of one must translate line N of the other"
        )


def read_aligned_lines(first: Path, second: Path, encoding: str | None = None) -> tuple[list[str], list[str]]:
    """Read two files of which line N of one translates line N of the other."""
    pairs = list(iter_aligned_lines(first, second, encoding))
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def decode_stream(
    stream: io.BufferedReader, name: str, encoding: str | None = None, unless_unicode: bool = False
) -> Iterator[str]:
    """Yield a stream's text as its bytes arrive, decompressed and decoded."""
    return decode_chunks(read_chunks(stream, name), name, encoding, unless_unicode)


def decode_chunks(
    chunks: Iterator[bytes], name: str, encoding: str | None = None, unless_unicode: bool = False
) -> Iterator[str]:
    """Yield the text of chunks of bytes, and raise at the first byte that does not fit the encoding.

    Without `encoding`, chardet chooses one when the first line that is not plain ASCII has arrived. With
    `unless_unicode`, `encoding` replaces only chardet's guesses, and not its certainty that the text is Unicode. So
    does the character set in a PO file's header.
    """
    if given := encoding:
        require_encoding(given)
    encoding = None if unless_unicode else given
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    declaration = b""
    line = 1
    at_start = True
    for chunk in chain(chunks, [b""]):
        for magic, problem in _NOT_TEXT.items():
            if at_start and chunk.startswith(magic):
                raise InputError(f"{name} {problem}")
        if at_start and (match := _XML_DECLARATION.match(chunk)):
            declaration = match[0]
        if at_start and not given and (match := _PO_DECLARATION.search(chunk)):
            with suppress(InputError):  # a template says CHARSET
                require_encoding(charset := match[1].decode())
                given = charset
        is_guess = False
        if not encoding and (first := _NOT_ASCII.search(chunk)):
            while b"\n" not in chunk[first.start() :] and len(chunk) <= _CHUNK_BYTES and (more := next(chunks, b"")):
                chunk += more
            encoding = _detect_encoding(declaration + chunk)
            if encoding not in _CERTAIN_ENCODINGS:
                is_guess = not given
                encoding = given or encoding
            if not encoding:
                raise _not_text(name, line + chunk.count(b"\n", 0, first.start()))
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            encoding = encoding or "utf-8"
            text = getattr(error, "object", b"")[: getattr(error, "start", 0)].decode(encoding, "replace")
            line += text.count("\n")
            raise InputError(
                f"{name}, line {line:,}, is not valid {encoding.upper()}; give --encoding, or save it as UTF-8"
            ) from None
        if "\0" in text:
            raise _not_text(name, line + text.count("\n", 0, text.index("\0")))
        if encoding and is_guess:
            shown = encoding.upper() if encoding.islower() else encoding
            logger.warning(f"{name} is read as {shown}; if that is wrong, give --encoding or save it as UTF-8")
        line += text.count("\n")
        yield text.removeprefix("\ufeff") if at_start else text
        at_start = at_start and not text


def _not_text(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line:,}, has a NUL or other binary data, not plain text; save it as UTF-8 text")


def require_encoding(encoding: str) -> None:
    """Refuse a name that Python does not know, or a codec that is not for text files, such as base64 or idna."""
    try:
        b"\xff".decode(encoding, "replace")
    except (LookupError, ValueError):
        raise InputError(
            f"there is no encoding {encoding!r} for text files; give one such as utf-8, cp1252 or shift_jis"
        ) from None


def _detect_encoding(sample: bytes) -> str | None:
    """Ask chardet for the encoding of some bytes. It gives None for binary data, and obeys an XML declaration."""
    import chardet

    # Short Western texts are mistaken for DOS, Macintosh and mainframe code pages, so those must be declared.
    era = chardet.EncodingEra
    eras = era.ALL if _XML_DECLARATION.match(sample) else era.MODERN_WEB | era.LEGACY_ISO
    # A byte beyond `max_bytes` tells chardet that the sample may end in the middle of a character.
    guesses = chardet.detect_all(
        sample + b" ", max_bytes=len(sample), encoding_era=eras, prefer_superset=True, ignore_threshold=True
    )
    return max(guesses, key=lambda guess: guess["confidence"] + _PRIOR.get(guess["encoding"] or "", 0))["encoding"]


def read_chunks(stream: io.BufferedReader, name: str) -> Iterator[bytes]:
    """Yield a stream's bytes as they arrive, decompressed if they are gzip, xz or bzip2."""
    if not (match := _COMPRESSED.match(stream.peek())):
        yield from iter(lambda: stream.read1(_CHUNK_BYTES), b"")
        return
    module = import_module(str(match.lastgroup))  # only now, since Python may be built without lzma or bz2
    try:
        with module.open(stream) as unpacked:
            yield from iter(lambda: unpacked.read1(_CHUNK_BYTES), b"")
    except (EOFError, OSError, zlib.error, getattr(module, "LZMAError", OSError)) as error:
        raise InputError(f"{name} is damaged or cut short ({error}); copy it again") from error


def split_lines(chunks: Iterable[str], name: str) -> Iterator[list[str]]:
    """Yield the lines that each chunk of text completes, without their ends.

    Lines end at LF or CRLF. `str.splitlines` would also break at U+2028, form feeds and stray carriage returns,
    and shift every later line. CR ends lines only in a file that has no LF, or none for a long way from its start.
    """
    line_end = _LINE_FEED
    unfinished = ""
    done = 0
    for text in chunks:
        unfinished += text
        start = unfinished[:_LINE_FEED_WITHIN] if not done and len(unfinished) > _LINE_FEED_WITHIN else ""
        if "\n" not in start and "\r" in start[:-1]:
            line_end = _ANY_END
            text = unfinished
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


def inner_suffix(path: PurePath) -> str:
    """A file's suffix beneath that of its compression: `.es` for both `train.es` and `train.es.gz`."""
    return (PurePath(path.stem) if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix


def excerpt(*texts: str) -> str:
    """Quote the start of each text for a message, on one line and with control characters escaped."""
    return " / ".join(repr(text[:_EXCERPT_CHARACTERS] + "…" * (len(text) > _EXCERPT_CHARACTERS)) for text in texts)
