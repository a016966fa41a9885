"""A real `edgenmt serve` on a free loopback port."""

import http.client
import json
import os
import socket
import subprocess
import sys
from typing import NamedTuple

from tests.tiny_models import ROOT

SERVE = [sys.executable, ROOT / "cli.py", "serve"]
PAIR = {"source": "es", "target": "en"}


class Reply(NamedTuple):
    status: int
    content: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.content)


class Server:
    def __init__(self, *arguments, folder, environment=None):
        self._log = folder / "server.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*SERVE, *arguments, "--port", "0", "--backend", "cpu"],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | (environment or {}),
            )
        line = self.process.stdout.readline()
        assert line.startswith("serving on http://127.0.0.1:"), self.log
        self.url = line.split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def start(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, headers or {})
        return connection

    def request(self, *arguments, **keywords):
        return finish(self.start(*arguments, **keywords))

    def start_translating(self, q, headers=None, **fields):
        body = json.dumps({"q": q, **PAIR, **fields})
        return self.start("POST", "/translate", body, {"Content-Type": "application/json", **(headers or {})})

    def translate(self, *arguments, **keywords):
        return finish(self.start_translating(*arguments, **keywords))


def finish(connection):
    try:
        response = connection.getresponse()
        return Reply(response.status, response.read(), response.headers)
    finally:
        connection.close()
