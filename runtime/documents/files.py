"""Reads a whole document from bytes, and turns its translation back into bytes."""

import codecs
import io
import re
from typing import NamedTuple

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.text_files import decode_stream
from edgenmt.runtime.options import MAX_TEXT_CHARACTERS, TextFormat

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_FORBIDS_MARK = ("po", "json")
_XML_ENCODING = r"""\A\s*<\?xml[^>]{0,200}?encoding\s*=\s*["']([\w.:-]+)"""
_DECLARATIONS = {
    "html": (_XML_ENCODING, r"""(?i)<meta\s[^<>]{0,200}?charset\s*=\s*["']?([\w.:-]+)"""),
    "xliff": (_XML_ENCODING,),
    "po": (r'"Content-Type:[^"]{0,200}?charset=([\w.:-]+)',),
}


class DocumentFile(NamedTuple):
    """A document's text, and what is needed to write its translation."""

    text: str
    format: TextFormat
    has_byte_order_mark: bool

    def encode(self, translation: str) -> bytes:
        """Encode the translation as UTF-8, and correct a declaration of another encoding inside it."""
        for pattern in _DECLARATIONS.get(self.format, ()):
            if (declared := re.search(pattern, translation)) and not _fits(declared[1].lower(), translation):
                translation = f"{translation[: declared.start(1)]}UTF-8{translation[declared.end(1) :]}"
        # Subtitle players on Windows need the mark to recognise UTF-8.
        keeps_mark = self.has_byte_order_mark and self.format not in _FORBIDS_MARK
        return translation.encode("utf-8-sig" if keeps_mark else "utf-8")


def read_document(
    stream: io.BufferedReader,
    name: str,
    text_format: TextFormat,
    encoding: str | None,
    max_characters: int = MAX_TEXT_CHARACTERS,
) -> DocumentFile:
    """Read a document to its end, with its line ends as they are."""
    has_mark = stream.peek().startswith(_BYTE_ORDER_MARKS)
    text = io.StringIO(newline="")
    for chunk in decode_stream(stream, name, encoding):
        text.write(chunk)
        if text.tell() > max_characters:
            raise InputError(f"{name} has over {max_characters:,} characters; divide it into smaller documents")
    return DocumentFile(text.getvalue(), text_format, has_mark)


def _fits(encoding: str, text: str) -> bool:
    """Tell whether a reader that trusts a declared encoding reads the text's UTF-8 correctly."""
    return encoding in ("utf-8", "utf8") or (text.isascii() and not encoding.startswith(("utf", "ucs", "unicode")))
