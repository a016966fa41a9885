"""Starts the HTTP server, and shuts it down once the requests in hand are answered."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn

from edgenmt.runtime.apps.server.connections import Acceptor, Connection, connection_limit
from edgenmt.runtime.apps.server.models import Models
from edgenmt.runtime.apps.server.routes import make_app
from edgenmt.runtime.apps.server.scheduler import Scheduler
from edgenmt.runtime.apps.server.service import TranslationService
from edgenmt.runtime.apps.server.settings import ServerSettings
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.translator import Translator

logger = logging.getLogger(__name__)

_HEADER_BYTES = 65_536
_BACKLOG = 2048
# A search gives up the GIL at every step. Beside a thread that is busy in Python, it waits this long to get it back.
_GIL_SWITCH_SECONDS = 0.0005
_STOP_SIGNALS = signal.SIGTERM, signal.SIGINT
_STOP_SECONDS = 80  # systemd kills at 90
_LAST_REPLY_SECONDS = 1  # a client that never finishes its request, or never reads the reply, must not prevent a stop


class _Server(uvicorn.Server):
    """A uvicorn server with its own acceptor, which answers 503 to the requests that a stop leaves no time for."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket, limit: int, scheduler: Scheduler) -> None:
        super().__init__(config)
        self._listener = listener
        self._limit = limit
        self._scheduler = scheduler
        self._loop = asyncio.SelectorEventLoop()  # the acceptor needs add_reader, which Windows' default loop lacks
        self._is_impatient = asyncio.Event()

    def run_until_stopped(self) -> None:
        with closing(self._loop):
            _handle_stop_signals(self.handle_exit)
            self._loop.run_until_complete(self.serve(sockets=[]))
            _handle_stop_signals(signal.SIG_IGN)  # only the clean-up is left

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit and sig == signal.SIGINT:
            self._loop.call_soon_threadsafe(self._is_impatient.set)
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._acceptor = Acceptor(self._listener, self._limit, partial(Connection, self.config, self.server_state, {}))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._acceptor.stop()
        if self._scheduler.is_busy:
            logger.info("stopping once the requests in hand are answered; press Ctrl-C to stop now")
        self._loop.call_later(_STOP_SECONDS, self._is_impatient.set)
        giving_up = asyncio.create_task(self._give_up_when_impatient())
        await super().shutdown(sockets)
        giving_up.cancel()
        await asyncio.wait([giving_up])

    async def _give_up_when_impatient(self) -> None:
        await self._is_impatient.wait()
        self._scheduler.give_up()
        await asyncio.sleep(_LAST_REPLY_SECONDS)
        self._acceptor.drop_all()


def run_server(bundles: Sequence[Path], settings: ServerSettings, arguments: Mapping[str, Any]) -> None:
    """Load the bundles and serve them until SIGTERM or Ctrl-C. `arguments` go to each `Translator`."""
    _handle_stop_signals(lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        translators = {
            folder: stack.enter_context(Translator(folder, **arguments)) for folder in dict.fromkeys(bundles)
        }
        models = Models(translators, arguments.get("glossary"))
        for folder, translator in translators.items():
            translator.warmup()
            logger.info(
                f"{folder}: {translator.source_language} to {translator.target_language} on {translator.backend}"
            )
        address, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(address).is_loopback
        if not (is_loopback or settings.api_key):
            logger.warning("anyone who can reach this machine can use the server; to limit that, give --api-key")
        scheduler = stack.enter_context(closing(Scheduler(settings.workers, settings.max_queue)))
        service = TranslationService(models, scheduler, _read_markers(bundles))
        logging.getLogger("python_multipart").disabled = True  # its messages quote bytes of a malformed body
        logging.getLogger("python_multipart.multipart").disabled = True
        config = uvicorn.Config(
            make_app(models, service, settings, is_loopback),
            http=Connection,  # on h11: httptools is faster, but leaves headers unbounded and refuses long queries
            h11_max_incomplete_event_size=settings.max_body_bytes + _HEADER_BYTES,
            ws="none",
            lifespan="off",
            access_log=False,  # a query string holds the text
            log_config=None,
            log_level="error",
            proxy_headers=False,
            server_header=False,
        )
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        print(f"serving on http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
        _Server(config, listener, connection_limit(settings.max_queue), scheduler).run_until_stopped()


def _handle_stop_signals(handler: Callable[[int, FrameType | None], object] | signal.Handlers) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _read_markers(folders: Sequence[Path]) -> dict[str, set[str]]:
    """Return, by language, the words that the bundles record as typical of it. Older bundles record none."""
    markers: dict[str, set[str]] = {}
    for bundle in map(Bundle, folders):
        if known := bundle.read_known_words():
            markers.setdefault(bundle.info.target_language, set()).update(known.target_markers)
    return markers


def _listen(host: str, port: int) -> socket.socket:
    """Open the listening socket. Doing so before the models load shows a taken port at once, and lets callers queue."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "no such address"
        raise InputError(f"cannot listen on {host} port {port}: {cause}; choose another --port or --host") from None
    # Connections inherit this. A reply is written in two parts, and the second would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
