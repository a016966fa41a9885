"""The server's HTTP routes, and the status codes that errors become."""

import asyncio
import json
import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from edgenmt.runtime.apps.server.access import require_key, require_origin
from edgenmt.runtime.apps.server.fields import read_fields
from edgenmt.runtime.apps.server.files import Downloads, read_upload
from edgenmt.runtime.apps.server.models import Models
from edgenmt.runtime.apps.server.page import PAGE_HEADERS, page_fields, page_files
from edgenmt.runtime.apps.server.protocol import Query, detect_reply, languages_reply, parse_texts, settings_reply
from edgenmt.runtime.apps.server.service import TranslationService
from edgenmt.runtime.apps.server.settings import ServerSettings
from edgenmt.runtime.errors import BackendError, InputError, TranslationTimeoutError

logger = logging.getLogger(__name__)

# A reply to more characters than this is written on a thread, so that the event loop goes on.
_QUICK_REPLY_CHARACTERS = 2000
_DOWNLOAD_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}

_Endpoint = Callable[[Request], Awaitable[Response]]
_Handler = Callable[[Mapping[str, object]], Awaitable[Response]]


def make_app(models: Models, service: TranslationService, settings: ServerSettings, is_loopback: bool) -> Starlette:
    api = _Api(service, settings, settings.host if is_loopback else None)
    endpoints: list[tuple[str, _Endpoint, list[str]]] = [
        ("/translate", partial(api.answer, api.translate), ["POST"]),
        ("/translate_file", api.answer_file, ["POST"]),
        ("/detect", partial(api.answer, api.detect), ["POST"]),
        ("/languages", _static(_encode(languages_reply(models))), ["GET", "POST"]),
        ("/frontend/settings", _static(_encode(settings_reply(models, settings))), ["GET"]),
        ("/health", _static(b'{"status":"ok"}'), ["GET"]),
    ]
    # A trailing slash is served directly, since few clients follow a 307 redirect.
    routes = [Route(path + end, answer, methods=methods) for end in ("", "/") for path, answer, methods in endpoints]
    routes.append(Route("/download_file/{token}", api.download))
    routes.append(Route("/page/translate", partial(api.answer, api.translate_for_page), methods=["POST"]))
    routes += [Route(file.path, _static(file.content, file.media_type, PAGE_HEADERS)) for file in page_files()]
    cors = Middleware(CORSMiddleware, settings.allowed_origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    return Starlette(
        routes=routes,
        middleware=[cors] if settings.allowed_origins else [],
        exception_handlers={HTTPException: _no_such_route},
    )


class _Api:
    """The routes that take a text. `answer` does what they share: it reads the fields, checks access, maps errors."""

    def __init__(self, service: TranslationService, settings: ServerSettings, own_host: str | None) -> None:
        self._service = service
        self._settings = settings
        self._own_host = own_host
        self._downloads = Downloads()

    async def answer(self, handler: _Handler, request: Request) -> Response:
        try:
            fields = await read_fields(request, self._settings.max_body_bytes)
            require_origin(self._settings.allowed_origins, request.headers, self._own_host)
            require_key(self._settings.api_key, fields)
            return await _unless_dropped(handler(fields), request)
        except HTTPException as error:
            return _error(error.detail, error.status_code)
        except InputError as error:
            return _error(str(error), 400)
        except TranslationTimeoutError:
            return _error("the server stopped before it could finish; send the request again", 503)
        except ClientDisconnect:
            return _error("the connection was dropped", 400)
        except Exception as error:
            # Only a backend's message is known to quote no text.
            cause = str(error) if isinstance(error, BackendError) else type(error).__name__
            logger.error(f"a request failed: {cause}\n{''.join(traceback.format_tb(error.__traceback__))}")
            return _error(f"translation failed ({cause}); see the server's log", 500)

    async def detect(self, fields: Mapping[str, object]) -> Response:
        return _json(detect_reply(await self._service.detect(parse_texts(fields))))

    async def translate(self, fields: Mapping[str, object]) -> Response:
        query = Query.parse(fields)
        answer = await self._service.translate(query, query.options(self._settings.beam_size))
        if len(query.texts) + sum(map(len, query.texts)) <= _QUICK_REPLY_CHARACTERS:
            return _json(query.reply(*answer))
        return await asyncio.to_thread(lambda: _json(query.reply(*answer)))

    async def answer_file(self, request: Request) -> Response:
        return await self.answer(partial(self._translate_file, f"{request.base_url}download_file/"), request)

    async def _translate_file(self, address: str, fields: Mapping[str, object]) -> Response:
        upload = await asyncio.to_thread(read_upload, fields, self._settings.max_body_bytes)
        query = Query.for_file(fields, upload.file)
        answer = await self._service.translate(query, query.options(self._settings.beam_size))
        reply = await asyncio.to_thread(query.file_reply, *answer)
        token = self._downloads.add(upload.translated_name(query.target), upload.file.encode(answer.results[0].text))
        return _json({"translatedFileUrl": address + token} | reply)

    async def download(self, request: Request) -> Response:
        """Send a translated file as an attachment, so that a browser never runs it as a page of this server."""
        try:
            file = self._downloads.fetch(request.path_params["token"])
        except HTTPException as error:
            return _error(error.detail, error.status_code)
        disposition = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"}
        return Response(file.content, media_type="application/octet-stream", headers=disposition | _DOWNLOAD_HEADERS)

    async def translate_for_page(self, fields: Mapping[str, object]) -> Response:
        query = Query.parse(fields)
        if query.is_list:
            raise InputError("the page translates one text; send a list to /translate")
        options = query.options(self._settings.beam_size)
        options["return_attention"] = True
        answer = await self._service.translate(query, options)
        [text], [result] = query.texts, answer.results
        return await asyncio.to_thread(lambda: _json(query.reply(*answer) | page_fields(text, result)))


async def _unless_dropped(answering: Awaitable[Response], request: Request) -> Response:
    """Wait for a response, but cancel the work behind it if the client disconnects first."""
    task = asyncio.current_task()

    async def watch() -> None:
        await request.receive()  # after the body, only a disconnection can come
        assert task
        task.cancel()

    watcher = asyncio.create_task(watch())
    try:
        return await answering
    except asyncio.CancelledError:
        if watcher.done():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


def _encode(reply: object) -> bytes:
    return json.dumps(reply, ensure_ascii=False).encode()


def _json(reply: object) -> Response:
    return Response(_encode(reply), media_type="application/json")


def _static(
    content: bytes, media_type: str = "application/json", headers: Mapping[str, str] | None = None
) -> _Endpoint:
    """Make a route handler that always gives the same response."""

    async def answer(request: Request) -> Response:
        return Response(content, media_type=media_type, headers=headers)

    return answer


def _error(message: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"Retry-After": "1"} if status == 429 else headers
    return Response(json.dumps({"error": message}), status, headers, "application/json")


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = "there is no such route; use POST /translate, POST /detect or GET /languages"
    return _error(message, error.status_code, error.headers)
