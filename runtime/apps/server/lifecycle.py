"""Starts the HTTP server, and shuts it down once the requests in hand are answered."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import uvicorn

from edgenmt.runtime.apps.server.models import Models
from edgenmt.runtime.apps.server.routes import make_app
from edgenmt.runtime.apps.server.scheduler import Scheduler
from edgenmt.runtime.apps.server.settings import ServerSettings
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.translator import Translator

logger = logging.getLogger(__name__)

_HEADER_BYTES = 65_536
_STOP_SECONDS = 80  # systemd kills at 90
_LAST_REPLY_SECONDS = 5  # a client that never reads its reply must not prevent a stop


class _Server(uvicorn.Server):
    """A uvicorn server that cancels translations which are still running at the end of its shutdown period."""

    def __init__(self, config: uvicorn.Config, scheduler: Scheduler) -> None:
        super().__init__(config)
        self._scheduler = scheduler

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_STOP_SECONDS, self._scheduler.give_up)
        await super().shutdown(sockets)


def run_server(bundles: Sequence[Path], settings: ServerSettings, arguments: Mapping[str, Any]) -> None:
    """Load the bundles and serve them until SIGTERM or Ctrl-C. `arguments` go to each `Translator`."""
    # uvicorn handles these while it runs, and raises them again when it has finished.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        translators = {
            folder: stack.enter_context(Translator(folder, **arguments)) for folder in dict.fromkeys(bundles)
        }
        models = Models(translators)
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
        logging.getLogger("python_multipart").disabled = True  # its messages quote bytes of a malformed body
        logging.getLogger("python_multipart.multipart").disabled = True
        config = uvicorn.Config(
            make_app(models, scheduler, settings, is_loopback),
            http="h11",  # httptools is faster, but leaves headers unbounded and refuses a query string over 64 kB
            h11_max_incomplete_event_size=settings.max_body_bytes + _HEADER_BYTES,
            ws="none",
            lifespan="off",
            access_log=False,  # a query string holds the text
            log_config=None,
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_STOP_SECONDS + _LAST_REPLY_SECONDS,
        )
        print(f"serving on http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
        _Server(config, scheduler).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Open the listening socket. Doing so before the models load shows a taken port at once, and lets callers queue."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "no such address"
        raise InputError(f"cannot listen on {host} port {port}: {cause}; choose another --port or --host") from None
    # Connections inherit this. A reply is written in two parts, and the second would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
