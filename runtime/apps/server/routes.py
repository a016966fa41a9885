"""The server's HTTP routes, and the status codes that errors become."""

import asyncio
import json
import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.resources import files

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from edgenmt.runtime.apps.attention_maps import AttentionMaps
from edgenmt.runtime.apps.server.access import require_key, require_origin
from edgenmt.runtime.apps.server.fields import read_fields
from edgenmt.runtime.apps.server.models import Models
from edgenmt.runtime.apps.server.protocol import Query
from edgenmt.runtime.apps.server.scheduler import Job, Scheduler
from edgenmt.runtime.apps.server.settings import ServerSettings
from edgenmt.runtime.errors import BackendError, InputError, TranslationTimeoutError
from edgenmt.runtime.results import Translation

logger = logging.getLogger(__name__)

_PAGE = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def make_app(models: Models, scheduler: Scheduler, settings: ServerSettings, is_loopback: bool) -> Starlette:
    translation = _TranslationRoute(models, scheduler, settings, settings.host if is_loopback else None)
    routes = [
        Route("/translate", partial(translation.answer, with_attention=False), methods=["POST"]),
        # Served directly, since few clients follow the 307 redirect to /translate.
        Route("/translate/", partial(translation.answer, with_attention=False), methods=["POST"]),
        Route("/page/translate", partial(translation.answer, with_attention=True), methods=["POST"]),
        Route("/languages", _static(json.dumps(models.languages()).encode()), methods=["GET", "POST"]),
        Route("/health", _static(b'{"status":"ok"}')),
    ]
    for path, (name, media_type) in _PAGE.items():
        content = files("edgenmt.runtime.apps.server").joinpath(name).read_bytes()
        routes.append(Route(path, _static(content, media_type, _PAGE_HEADERS)))
    cors = Middleware(CORSMiddleware, settings.allowed_origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    return Starlette(
        routes=routes,
        middleware=[cors] if settings.allowed_origins else [],
        exception_handlers={HTTPException: _no_such_route},
    )


class _TranslationRoute:
    """Answers translation requests: checks access, picks the model, and waits for the scheduler."""

    def __init__(self, models: Models, scheduler: Scheduler, settings: ServerSettings, own_host: str | None) -> None:
        self._models = models
        self._scheduler = scheduler
        self._settings = settings
        self._own_host = own_host

    async def answer(self, request: Request, with_attention: bool) -> Response:
        try:
            return await self._translate(request, with_attention)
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

    async def _translate(self, request: Request, with_attention: bool) -> Response:
        settings = self._settings
        fields = await read_fields(request, settings.max_body_bytes)
        require_origin(settings.allowed_origins, request.headers, self._own_host)
        require_key(settings.api_key, fields)
        query = Query.parse(fields)
        translator = self._models.find(query.source, query.target)
        options = query.options(settings.beam_size)
        if with_attention:
            options["return_attention"] = True
        job = self._scheduler.submit(translator, query.texts, options)
        if not job.is_long:
            return _reply(query, await job.future, translator.source_language, with_attention)
        results = await self._unless_dropped(job, request)
        return await asyncio.to_thread(_reply, query, results, translator.source_language, with_attention)

    async def _unless_dropped(self, job: Job, request: Request) -> list[Translation]:
        """Wait for a job's results, and withdraw the job if its client disconnects first."""
        dropped = asyncio.ensure_future(request.receive())  # after the body, only a disconnection can come
        await asyncio.wait((job.future, dropped), return_when=asyncio.FIRST_COMPLETED)
        dropped.cancel()
        if not job.future.done():
            self._scheduler.withdraw(job)
            raise ClientDisconnect
        return job.future.result()


def _reply(query: Query, results: list[Translation], source_language: str, with_attention: bool) -> Response:
    reply = query.reply(results, source_language)
    if with_attention:
        maps = AttentionMaps()
        for text, result in zip(query.texts, results, strict=True):
            maps.add(text, result)
        reply["attention"] = maps.as_svg()
    return Response(json.dumps(reply, ensure_ascii=False), media_type="application/json")


def _static(
    content: bytes, media_type: str = "application/json", headers: Mapping[str, str] | None = None
) -> Callable[[Request], Awaitable[Response]]:
    """Make a route handler that always gives the same response."""

    async def answer(request: Request) -> Response:
        return Response(content, media_type=media_type, headers=headers)

    return answer


def _error(message: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"Retry-After": "1"} if status == 429 else headers
    return Response(json.dumps({"error": message}), status, headers, "application/json")


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = "there is no such route; use POST /translate, GET /languages or GET /health"
    return _error(message, error.status_code, error.headers)
