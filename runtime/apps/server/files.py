"""Files that are sent to `/translate_file`, and their translations, which wait in memory to be downloaded."""

import asyncio
import io
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

from starlette.exceptions import HTTPException

from edgenmt.runtime.apps.server.fields import Upload
from edgenmt.runtime.documents.files import DocumentFile, read_document
from edgenmt.runtime.documents.formats import FORMATS
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import TextFormat

SUFFIXES: dict[str, TextFormat] = {".txt": "text"}
SUFFIXES |= {suffix: name for name, known in FORMATS.items() for suffix in known.suffixes}

_KEPT_SECONDS = 30 * 60
_MAX_KEPT_BYTES = 64_000_000
_MAX_KEPT_FILES = 1000
_LONGEST_STEM = 100


class UploadedDocument(NamedTuple):
    """A request's file, decoded."""

    name: PureWindowsPath  # which reads both kinds of separator, since some clients send a whole path
    file: DocumentFile

    def translated_name(self, language: str) -> str:
        return f"{self.name.stem[:_LONGEST_STEM]}_{language}{self.name.suffix}"


def read_upload(fields: Mapping[str, object], max_characters: int) -> UploadedDocument:
    """Decode a request's `file`, in the format that its name's ending gives."""
    if not isinstance(upload := fields.get("file"), Upload):
        raise InputError("file is missing; send it, with its name, in a multipart form")
    name = PureWindowsPath(upload.name)
    if not (text_format := SUFFIXES.get(name.suffix.lower())):
        # Clients look for LibreTranslate's words.
        raise InputError(f"file format not supported; send a file that ends in one of {', '.join(SUFFIXES)}")
    if not isinstance(encoding := fields.get("encoding", ""), str):
        raise InputError("encoding is not a string; give a name such as utf-8 or cp1252")
    stream: io.BufferedReader = io.BufferedReader(io.BytesIO(upload.content))
    # The name is the user's text, and a guessed encoding is logged.
    return UploadedDocument(name, read_document(stream, "the file", text_format, encoding or None, max_characters))


@dataclass(slots=True)
class Download:
    """A translated file."""

    name: str
    content: bytes
    expiry: asyncio.TimerHandle
    was_fetched: bool = False


class Downloads:
    """Keeps translated files for a while, each under a token that cannot be guessed."""

    def __init__(self, seconds: float = _KEPT_SECONDS, max_bytes: int = _MAX_KEPT_BYTES) -> None:
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._files: dict[str, Download] = {}

    def add(self, name: str, content: bytes) -> str:
        """Keep a file, and return its token. Only files that have been fetched make way for it."""
        fetched = (token for token, file in list(self._files.items()) if file.was_fetched)
        size = len(content) + sum(len(file.content) for file in self._files.values())
        while self._files and (size > self._max_bytes or len(self._files) >= _MAX_KEPT_FILES):
            if not (oldest := next(fetched, None)):
                raise HTTPException(429, "too many translated files are waiting; download them, then try again")
            dropped = self._files.pop(oldest)
            dropped.expiry.cancel()
            size -= len(dropped.content)
        token = secrets.token_urlsafe()
        expiry = asyncio.get_running_loop().call_later(self._seconds, self._files.pop, token)
        self._files[token] = Download(name, content, expiry)
        return token

    def fetch(self, token: str) -> Download:
        if not (file := self._files.get(token)):
            raise HTTPException(404, "there is no such file, or it has expired; translate it again")
        file.was_fetched = True
        return file
