"""Accepts connections within the limit of open files, and drops those whose clients keep the server waiting.

uvicorn alone accepts until the process has no file left, and waits for a request's headers for ever.
"""

import asyncio
import errno
import logging
import math
import socket
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from uvicorn.protocols.http.h11_impl import H11Protocol

from edgenmt.runtime.apps.server.fields import BODY_SECONDS

logger = logging.getLogger(__name__)

_RESERVED_FILES = 128  # for models, drivers and imports
_SPARE_CONNECTIONS = 1000  # beyond those whose requests may wait
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_SWEEP_SECONDS = 1
_RETRY_SECONDS = 0.05
_LOG_SECONDS = 60


class _Patience(NamedTuple):
    """How many seconds a client may keep its connection waiting."""

    usual: float
    crowded: float  # while another client waits for a connection


_FOR_HEADERS = _Patience(10, 0.25)
_FOR_TRANSFER = _Patience(2 * BODY_SECONDS, 2)  # for a whole body, or for any progress in reading a reply


class Connection(H11Protocol):
    """uvicorn's HTTP/1.1 protocol, which also knows how long it has been waiting for its client."""

    on_close: Callable[[], None]
    _waiting_since = math.inf
    _unsent_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._waiting_since = time.monotonic()

    def connection_lost(self, exc: Exception | None) -> None:
        self.on_close()
        super().connection_lost(exc)

    def handle_events(self) -> None:
        request = self.cycle
        super().handle_events()
        if self.cycle is not request:
            self._waiting_since = time.monotonic()

    def on_response_complete(self) -> None:
        self._waiting_since = time.monotonic()
        super().on_response_complete()

    def drop_if_overdue(self, is_crowded: bool) -> None:
        """Close the connection if its client has been slow for too long. Time that the server takes never counts."""
        now = time.monotonic()
        if (unsent := self.transport.get_write_buffer_size()) != self._unsent_bytes:
            self._unsent_bytes = unsent
            self._waiting_since = now
        has_request = self.cycle is not None and not self.cycle.response_complete
        if has_request and not self.cycle.more_body and not self.flow.write_paused:
            return
        patience = _FOR_TRANSFER if has_request or unsent else _FOR_HEADERS
        if now - self._waiting_since > (patience.crowded if is_crowded else patience.usual):
            self.transport.abort()


class Acceptor:
    """Accepts up to `limit` connections. Further clients wait in the kernel's backlog until there is room."""

    def __init__(self, listener: socket.socket, limit: int, make_connection: Callable[[], Connection]) -> None:
        self._listener = listener
        self._limit = limit
        self._make_connection = make_connection
        self._loop = asyncio.get_running_loop()
        self._connections: set[Connection] = set()
        self._opening: dict[Connection, asyncio.Task[None]] = {}
        self._is_stopped = False
        self._next_log = -math.inf
        listener.setblocking(False)
        self._listen()
        self._sweep_regularly()

    async def stop(self) -> None:
        """Close the port. Open connections stay, and are still dropped when they are overdue."""
        self._is_stopped = True
        self._loop.remove_reader(self._listener)
        self._listener.close()
        await asyncio.gather(*self._opening.values())

    def drop_all(self) -> None:
        for connection in self._open_connections():
            connection.transport.abort()

    def _listen(self) -> None:
        if not self._is_stopped:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        if len(self._connections) >= self._limit:
            self._make_room()
        for _ in range(self._limit - len(self._connections)):
            try:
                client, _address = self._listener.accept()
            except OSError as error:  # most often, nobody else is waiting
                if error.errno in _OUT_OF_RESOURCES:
                    self._make_room()
                return
            self._add(client)

    def _add(self, client: socket.socket) -> None:
        connection = self._make_connection()
        connection.on_close = lambda: self._connections.discard(connection)
        self._connections.add(connection)
        self._opening[connection] = self._loop.create_task(self._open(connection, client))

    async def _open(self, connection: Connection, client: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(lambda: connection, client)
        except OSError:  # the client has gone already
            client.close()
            self._connections.discard(connection)
        finally:
            del self._opening[connection]

    def _make_room(self) -> None:
        """Drop the connections that are idle, and stop accepting for a moment."""
        if (now := time.monotonic()) >= self._next_log:
            self._next_log = now + _LOG_SECONDS
            logger.warning(
                f"{len(self._connections):,} connections are open and no more fit, so idle ones are dropped; "
                "to allow more, raise the limit of open files and --max-queue"
            )
        self._sweep(is_crowded=True)
        self._loop.remove_reader(self._listener)
        self._loop.call_later(_RETRY_SECONDS, self._listen)

    def _sweep_regularly(self) -> None:
        self._loop.call_later(_SWEEP_SECONDS, self._sweep_regularly)
        self._sweep(is_crowded=False)

    def _sweep(self, is_crowded: bool) -> None:
        for connection in self._open_connections():
            connection.drop_if_overdue(is_crowded)

    def _open_connections(self) -> set[Connection]:
        return self._connections.difference(self._opening)


def connection_limit(max_queue: int) -> int:
    """Return how many connections may be open at once. Each takes a file, and may hold a request in memory."""
    if sys.platform == "win32":
        files = 512  # what select() takes there
    else:
        import resource

        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    wanted = max_queue + _SPARE_CONNECTIONS
    return min(wanted, files - min(_RESERVED_FILES, files // 2)) if files > 0 else wanted
