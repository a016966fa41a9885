"""The time limits on a connection of a server that has room, with a stand-in for the clock."""

import asyncio
import socket
from types import SimpleNamespace

import pytest
import uvicorn
from starlette.responses import Response
from uvicorn.server import ServerState

from edgenmt.runtime.apps.server import connections

REQUEST = b"GET /%s HTTP/1.1\r\nHost: x\r\n\r\n"


async def app(scope, receive, send):
    if scope["path"] == "/slow":
        await asyncio.Event().wait()
    await Response(b"x" * (5_000_000 if scope["path"] == "/large" else 1))(scope, receive, send)


@pytest.mark.parametrize(
    ("sent", "dropped_at"),
    [
        (b"", 11),
        (b"GET / HTTP/1.1\r\nHo", 11),
        (REQUEST % b"" + b"GET", 11),
        (b"POST /slow HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", 61),
        (REQUEST % b"large", 61),
        (REQUEST % b"large" * 2, 61),
        (REQUEST % b"slow", None),
    ],
    ids=["silent", "headers", "next request", "body", "unread reply", "unread pipeline", "being answered"],
)
def test_only_a_connection_that_waits_for_its_client_is_dropped(monkeypatch, sent, dropped_at):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(connections, "time", clock)

    async def find_when_dropped():
        own, client = socket.socketpair()
        client.sendall(sent)
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_keep_alive=3600)
        connection = connections.Connection(config, ServerState(), {})
        connection.on_close = client.close
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, own)
        for _ in range(10):
            await asyncio.sleep(0)
        try:
            for now in (0, 9, 11, 59, 61, 3600):
                clock.monotonic = lambda now=now: now
                connection.drop_if_overdue(is_crowded=False)
                if transport.is_closing():
                    return now
        finally:
            transport.abort()

    assert asyncio.run(find_when_dropped()) == dropped_at
