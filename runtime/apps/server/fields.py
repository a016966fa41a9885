"""Reads a request's fields from its query string and its body, which is JSON or a form."""

import asyncio
import json
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import parse_qsl

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import Request
from starlette.types import Message

from edgenmt.runtime.errors import InputError

BODY_SECONDS = 30
_MAX_FIELDS = 10_000
_MULTIPART_CHUNK_BYTES = 4096
# An oversized body is drained up to this size. Otherwise the client would get a connection reset, not the reply.
_MAX_DISCARDED_BYTES = 64_000_000
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")
_LIST_NAME = re.compile(r"q\[\d*\]")


class Upload(NamedTuple):
    """The `file` of a multipart form."""

    name: str
    content: bytes


async def read_fields(request: Request, max_bytes: int) -> dict[str, object]:
    """Return a request's fields by name. A field in the body overrides the same one in the query string."""
    try:
        body = await asyncio.wait_for(_read_body(request, max_bytes), BODY_SECONDS)
    except asyncio.TimeoutError:
        raise InputError(f"the body did not arrive within {BODY_SECONDS} seconds; send all of its length") from None
    query = request.scope["query_string"]
    if len(query) > max_bytes:
        raise _too_large(max_bytes)
    fields = _urlencoded(query) if query else {}
    kind = request.headers.get("content-type", "").lower()
    if not body:
        return fields
    if kind.startswith("multipart/form-data"):
        return fields | await _multipart(request, body)
    # Content-Type is unreliable: curl defaults to a form, and fetch() to plain text.
    return fields | (_json(body) if "json" in kind or _JSON_START.match(body) else _urlencoded(body))


async def _read_body(request: Request, max_bytes: int) -> bytes:
    chunks = []
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) <= max_bytes:
            chunks.append(chunk)
        elif size > _MAX_DISCARDED_BYTES:
            break
    if size > max_bytes:
        raise _too_large(max_bytes)
    return b"".join(chunks)


def _too_large(max_bytes: int) -> InputError:
    # Clients look for LibreTranslate's words, "exceeds text limit".
    return InputError(f"request exceeds text limit ({max_bytes:,} bytes); send it in parts, or raise --max-body-bytes")


def _not_utf8() -> InputError:
    return InputError("the request is not valid UTF-8; send its text in that encoding")


def _json(body: bytes) -> dict[str, object]:
    try:
        fields = json.loads(body)
    except UnicodeDecodeError:
        raise _not_utf8() from None
    except (ValueError, RecursionError) as error:
        place = f" at character {error.pos:,}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"the body is not valid JSON{place}; write it with a JSON library") from None
    if not isinstance(fields, dict):
        raise InputError('the body is not a JSON object; send {"q": ..., "source": ..., "target": ...}')
    return fields


def _urlencoded(content: bytes) -> dict[str, object]:
    try:
        pairs = parse_qsl(content.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS)
    except UnicodeDecodeError:
        raise _not_utf8() from None
    except ValueError:
        raise InputError(f"the form has over {_MAX_FIELDS:,} fields; send a list as JSON") from None
    return _gather(pairs)


async def _multipart(request: Request, body: bytes) -> dict[str, object]:
    starts = iter(range(0, len(body), _MULTIPART_CHUNK_BYTES))

    async def replay() -> Message:
        await asyncio.sleep(0)  # thousands of parts take the parser a second, and other requests must go on
        start = next(starts)
        end = start + _MULTIPART_CHUNK_BYTES
        return {"type": "http.request", "body": body[start:end], "more_body": end < len(body)}

    malformed = InputError("the multipart body is malformed; check its boundary, or send JSON")
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary", b"")
    if b"--%s--" % boundary not in body:  # the parser would drop an unfinished part
        raise malformed
    try:
        async with Request(request.scope, replay).form(max_fields=_MAX_FIELDS, max_part_size=len(body)) as form:
            pairs = [(name, await _form_value(name, item)) for name, item in form.multi_items()]
    except UnicodeError:
        raise _not_utf8() from None
    except (HTTPException, MultiPartException, FormParserError):
        raise malformed from None
    uploads = [value for _, value in pairs if isinstance(value, Upload)]
    if len(uploads) > 1:
        raise InputError("the form has several files; send each in a request of its own")
    # Outside the file, the parser falls back on Latin-1 without a word.
    if _invalid_bytes(body) > sum(_invalid_bytes(upload.content) for upload in uploads):
        raise _not_utf8()
    return _gather(pairs)


async def _form_value(name: str, item: str | UploadFile) -> str | Upload:
    if isinstance(item, str):
        return item
    content = await item.read()
    return Upload(item.filename or "", content) if name == "file" else content.decode()


def _invalid_bytes(content: bytes) -> int:
    """Count the bytes that are not UTF-8."""
    return len(content) - len(content.decode(errors="ignore").encode())


def _gather(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Turn a form's name-value pairs into fields. `q` becomes a list if it is repeated or written `q[]`."""
    fields: dict[str, object] = {}
    texts = []
    is_list = False
    for name, value in pairs:
        if name == "q" or _LIST_NAME.fullmatch(name):
            texts.append(value)
            is_list |= name != "q"
        else:
            fields[name] = value
    return fields | ({"q": texts if is_list or len(texts) > 1 else texts[0]} if texts else {})
