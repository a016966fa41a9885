"""A real `edgenmt serve` on a free loopback port."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.tiny_models import ROOT

SERVE = [sys.executable, ROOT / "cli.py", "serve"]
PAIR = {"source": "es", "target": "en"}
# It has learnt PAIRS and NAMED_PAIRS, and records their words.
WARNING_BUNDLE = ROOT / "tests" / "fixtures" / "v4" / "subword" / "bundle"


class Reply(NamedTuple):
    status: int
    content: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.content)


class Server:
    """With `is_held`, it is the server of held_serve.py. `open_files` limits its files, as `ulimit -n` does."""

    def __init__(self, *arguments, folder, environment=None, port=0, open_files=None, is_held=False):
        self._log = folder / "server.log"
        self._calls = folder / "calls.jsonl"
        self._calls.touch()
        command = [sys.executable, Path(__file__).with_name("held_serve.py"), "serve"] if is_held else SERVE
        limit = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh"] if open_files else []
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*limit, *command, *arguments, "--port", str(port), "--backend", "cpu"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | {"EDGENMT_TEST_CALLS": str(self._calls)} | (environment or {}),
            )
        line = self.process.stdout.readline()
        assert line.startswith("serving on http://127.0.0.1:"), self.log
        self.url = line.split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.kill()

    @property
    def calls(self):
        """The first 40 characters of each text that a held server has begun to translate, call by call."""
        return [json.loads(line) for line in self._calls.read_text().split("\n")[:-1]]

    def wait_until_begun(self, text, times=1):
        wait_until(lambda: sum(call.count(text[:40]) for call in self.calls) >= times)

    def release(self):
        self.process.stdin.close()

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


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def finish(connection):
    try:
        response = connection.getresponse()
        return Reply(response.status, response.read(), response.headers)
    finally:
        connection.close()
