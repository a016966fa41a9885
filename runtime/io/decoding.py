"""Turns the bytes of a file or a pipe into text, as they arrive."""

import codecs
import io
import logging
import re
from collections.abc import Iterator

from edgenmt.runtime.errors import InputError

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 16
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
# Western words have few accents in a row. Other scripts, read as Windows-1252, are nothing else.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff][\x80-\xff]{4}")
# As in «SÍ» and „Spaß“: a capital or ß, and then a closing mark.
_VALID_BY_CHANCE = re.compile(rb"(?<=[A-Za-z])[\xc4-\xdf][\x85\x91-\x94\x96\x97\xa0\xab\xbb](?![a-z])")


def decode_stream(stream: io.BufferedIOBase, name: str, encoding: str | None = None) -> Iterator[str]:
    """With no `encoding`, a byte order mark decides; else it is UTF-8, or a guess that is logged."""
    if encoding:
        require_encoding(encoding)
    chunk = stream.read1(_CHUNK_BYTES)
    while any(mark.startswith(chunk) and mark != chunk for mark in _MARKS) and (more := stream.read1(_CHUNK_BYTES)):
        chunk += more
    encoding = encoding or next((_MARKS[mark] for mark in _MARKS if chunk.startswith(mark)), None)
    if not encoding and (encoding := _unmarked_utf16(chunk)):
        _log_guess(name, "has no byte order mark", encoding.upper())
    may_guess, decoder = not encoding, codecs.getincrementaldecoder(encoding := encoding or "utf-8")()
    line, at_start = 1, True
    while True:
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            content, start = getattr(error, "object", b""), getattr(error, "start", 0)
            if not (may_guess and _is_western(content)):
                before = content[:start].decode(encoding, "replace")
                raise _refusal(name, line + before.count("\n"), content, encoding) from None
            encoding, decoder = "Windows-1252", codecs.getincrementaldecoder("cp1252")()
            _log_guess(name, "is not UTF-8", encoding)
            text = decoder.decode(content)
        if "\0" in text:
            raise _binary(name, line + text[: text.index("\0")].count("\n"))
        may_guess = may_guess and text.isascii()  # what has gone out cannot be read again
        line += text.count("\n")
        yield text.removeprefix("\ufeff") if at_start else text
        if not chunk:
            return
        chunk, at_start = stream.read1(_CHUNK_BYTES), at_start and not text


def require_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"there is no encoding {encoding!r}; give one such as utf-8, cp1252 or shift_jis") from None


def _unmarked_utf16(chunk: bytes) -> str | None:
    """Spaces, line ends and Latin letters have a zero for their high byte."""
    for encoding, high, low in (("utf-16-le", chunk[1::2], chunk[::2]), ("utf-16-be", chunk[::2], chunk[1::2])):
        if high.count(0) > max(1, 10 * low.count(0)) and high.count(0) > len(high) // 2:
            return None if _CONTROL.search(chunk.decode(encoding, "ignore")) else encoding
    return None


def _is_western(content: bytes) -> bool:
    try:
        text = content.decode("cp1252")
    except UnicodeDecodeError:
        return False
    if _CONTROL.search(text) or _NOT_WESTERN.search(content):
        return False
    # Much valid UTF-8 beside the bad bytes means a damaged or mixed file, which a guess would garble.
    as_utf8 = _VALID_BY_CHANCE.sub(b"", content).decode("utf-8", "replace")
    bad = as_utf8.count("\ufffd")
    return len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - bad <= bad // 20


def _log_guess(name: str, reason: str, encoding: str) -> None:
    logger.warning(f"{name} {reason}, so it is read as {encoding}; if that is wrong, give --encoding or use UTF-8")


def _refusal(name: str, line: int, content: bytes, encoding: str) -> InputError:
    if b"\0" in content and not re.match("utf.?(16|32)", encoding, re.IGNORECASE):
        return _binary(name, line)
    return InputError(f"{name}, line {line:,}, is not valid {encoding.upper()}; give --encoding, or save it as UTF-8")


def _binary(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line:,}, has a NUL byte, so it is not plain text; save it as UTF-8 text")
