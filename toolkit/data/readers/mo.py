"""Reads pairs from MO, gettext's compiled catalogue.

`gettext` keeps no plural source, and neither it nor Babel reads the messages that have a macro such as `<PRIu64>`.
"""

import re
import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.runtime.io.text_files import require_encoding
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.po import GettextMessage, gettext_pairs
from edgenmt.toolkit.errors import CorpusError

MO_MAGIC = (b"\xde\x12\x04\x95", b"\x95\x04\x12\xde")  # little-endian and big-endian

_CHARSET = re.compile(rb"charset=(?!CHARSET)([\w-]+)")
_NO_MACRO = 0xFFFFFFFF


def read_mo(data: bytes, path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield the pairs of a compiled catalogue. A message's number takes the place of its line."""
    try:
        entries = list(_MoFile(data).entries())
    except (struct.error, ValueError):
        raise CorpusError(
            f"{path} is an MO file that is damaged or cut short; compile it again, or give its PO file"
        ) from None
    header = next((target for source, target in entries if not source), b"")
    declared = _CHARSET.search(header)
    encoding = options.encoding or (declared[1].decode() if declared else "utf-8")
    require_encoding(encoding)
    messages = []
    for number, entry in enumerate((entry for entry in entries if entry[0]), 1):
        try:
            source, target = (side.decode(encoding) for side in entry)
        except UnicodeError:
            raise CorpusError(f"{path}, message {number:,}, is not valid {encoding.upper()}; give --encoding") from None
        # EOT ends a message's context, and NUL divides its plural forms.
        messages.append(GettextMessage(number, source.rpartition("\4")[2].split("\0")[:2], target.split("\0")))
    return gettext_pairs(messages, header.decode(encoding, "replace"), path, options)


class _MoFile:
    """The tables of an MO file. An offset that does not fit the file raises `struct.error` or `ValueError`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._byte_order = "<" if data.startswith(MO_MAGIC[0]) else ">"
        self._budget = 2 * len(data)  # so that entries which overlap cannot fill the memory

    def entries(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield each source with its translation."""
        revision, size, sources, targets = self._words(4, 4)
        for index in range(size):
            yield self._string(sources + 8 * index), self._string(targets + 8 * index)
        if revision & 0xFFFF:
            _, macros, size, sources, targets = self._words(28, 5)
            for index in range(size):
                yield self._with_macros(sources + 4 * index, macros), self._with_macros(targets + 4 * index, macros)

    def _words(self, offset: int, size: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{self._byte_order}{size}I", self._data, offset)

    def _bytes(self, length: int, start: int) -> bytes:
        self._budget -= length + 1
        if start + length > len(self._data) or self._budget < 0:
            raise ValueError
        return self._data[start : start + length]

    def _string(self, descriptor: int) -> bytes:
        return self._bytes(*self._words(descriptor, 2))

    def _with_macros(self, pointer: int, macros: int) -> bytes:
        """Join a string that is stored as runs of text with a macro after each, and write the macros as in PO."""
        [descriptor] = self._words(pointer, 1)
        [start] = self._words(descriptor, 1)
        parts = []
        for offset in count(descriptor + 4, 8):
            length, macro = self._words(offset, 2)
            parts.append(self._bytes(length, start))
            start += length
            if macro == _NO_MACRO:
                break
            name = self._string(macros + 8 * macro).rstrip(b"\0")
            parts.append(name if name == b"I" else b"<%s>" % name)  # I is a flag of printf
        return b"".join(parts).removesuffix(b"\0")
