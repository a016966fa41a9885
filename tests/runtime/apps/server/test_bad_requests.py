"""What goes wrong with clients, and with starting."""

import json
import random
import socket
import struct
import subprocess
from urllib.parse import urlencode

import pytest

from tests.runtime.apps.server.process import PAIR, SERVE
from tests.tiny_models import TINY_BUNDLE

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=b"
DOCUMENT = "El niño ve el libro. " * 250


def part(name, content):
    return b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n' % (name, content)


def with_fields(**fields):
    return json.dumps({"q": "secreto", **PAIR, **fields}).encode()


BAD_BODIES = {
    "empty": (JSON, b"", "q is missing"),
    "cut JSON": (JSON, b'{"q": "secreto', "not valid JSON"),
    "deep JSON": (JSON, b"[" * 100_000, "not valid JSON"),
    "long number": (JSON, b'{"q": %s}' % (b"9" * 9000), "JSON"),
    "JSON list": (JSON, b'["secreto"]', "not a JSON object"),
    "Latin-1 JSON": (JSON, b'{"q": "secreto a\xf1o"}', "not valid UTF-8"),
    "Latin-1 form": (FORM, b"q=secreto+a%F1o&source=es&target=en", "not valid UTF-8"),
    "Latin-1 part": (MULTIPART, part(b"q", b"secreto a\xf1o") + b"--b--", "not valid UTF-8"),
    "no boundary": ("multipart/form-data", b"secreto", "malformed"),
    "wrong boundary": (MULTIPART, b"--secreto\r\n", "malformed"),
    "cut part": (
        MULTIPART,
        part(b"source", b"es") + part(b"target", b"en") + part(b"q", b"a") + part(b"q", b"secreto"),
        "malformed",
    ),
    "many fields": (FORM, b"q=a&" * 20_000, "10,000 fields"),
    "half a character": (JSON, with_fields(q="secreto \ud83d"), "broken character"),
    "number": (JSON, with_fields(q=5), "wrong type"),
    "nested": (JSON, with_fields(q=["secreto", ["x"]]), "wrong type"),
    "no source": (JSON, with_fields(source=None), "source is missing"),
    "listed target": (JSON, with_fields(target=["en"]), "target is not a string"),
    "unknown language": (JSON, with_fields(target="\ud800"), "this server has es to en"),
    "long language": (JSON, with_fields(target="x" * 999), "language codes"),
    "format": (JSON, with_fields(format={"a": 1}), "text or html"),
    **{
        f"alternatives {value!r}": (JSON, with_fields(alternatives=value), "0 to 20")
        for value in (-1, 21, 1.5, True, "x", "²", [1], float("nan"))
    },
    "oversized": (JSON, with_fields(q="secreto " * 1_000_000), "--max-body-bytes"),
}


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_bad_body_gets_400_and_a_reason_and_is_not_logged(server, name):
    kind, body, reason = BAD_BODIES[name]
    before = server.log
    reply = server.request("POST", "/translate", body, {"Content-Type": kind})
    assert reply.status == 400
    assert reason in reply.json["error"]
    assert server.log == before


def test_damaged_bodies_never_give_500(server):
    rng, before = random.Random(0), server.log
    whole = {
        JSON: with_fields(q=["<b>Hola</b>", "sal"], format="html", alternatives=2),
        FORM: urlencode({"q": "¿Qué?", **PAIR}).encode(),
        MULTIPART: part(b"q", b"Hola") + part(b"source", b"es") + part(b"target", b"en") + b"--b--\r\n",
    }
    statuses = set()
    for _ in range(300):
        kind = rng.choice(list(whole))
        body = bytearray(whole[kind])
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(body))
            body[start : start + rng.randint(0, 3)] = rng.choices(b'"\\{}[]&=%;\r\n-\0\xffa1', k=rng.randint(0, 2))
        kind += rng.choice(["", "", "; charset=nonsense", "; charset=hex", '; boundary="'])
        statuses.add(server.request("POST", "/translate", bytes(body), {"Content-Type": kind}).status)
    assert statuses == {200, 400}
    assert server.log == before


def test_detect_refuses_bad_fields_alike(server):
    for name in ("empty", "number", "nested", "half a character", "oversized"):
        kind, body, reason = BAD_BODIES[name]
        reply = server.request("POST", "/detect", body, {"Content-Type": kind})
        assert (reply.status, reason in reply.json["error"]) == (400, True)


def test_a_multipart_body_of_many_chunks_is_read_whole(server):
    texts = [f"{number} ñ€" for number in range(1000)]
    parts = [part(b"q", text.encode()) for text in texts] + [part(b"source", b"en"), part(b"target", b"en"), b"--b--"]
    reply = server.request("POST", "/translate", b"".join(parts), {"Content-Type": MULTIPART})
    assert reply.json["translatedText"] == texts


def test_the_limit_holds_for_chunks_and_query_strings(server):
    chunks = server.request("POST", "/translate?source=es&target=en", (b"q=a+" * 1000 for _ in range(60)))
    query = server.request("POST", f"/translate?source=es&target=en&q={'a+' * 101_000}")
    assert [(reply.status, "200,000 bytes" in reply.json["error"]) for reply in (chunks, query)] == [(400, True)] * 2


def test_other_routes_answer_in_json(server):
    for method, path, status in (("GET", "/translate?q=secreto", 405), ("POST", "/suggest", 404)):
        reply = server.request(method, path)
        assert (reply.status, "POST /translate" in reply.json["error"]) == (status, True)


def test_stalled_and_dropped_connections_hold_up_nobody(server):
    before, head = server.log, b"POST /translate?q=secreto HTTP/1.1\r\nHost: x\r\n"
    beginnings = [b"", head, head + b"Content-Length: 99\r\n\r\n{", head + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"]
    stalled = [server.connect() for _ in range(40)]
    for number, connection in enumerate(stalled):
        connection.sendall([*beginnings, b"\x16\x03\x01secreto\r\n\r\n"][number % 5])
    stalled += [server.start_translating(text).sock for text in ["secreto"] * 10 + [DOCUMENT] * 10]
    assert server.translate("Hola").status == 200
    for connection in stalled:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # a reset
        connection.close()
    assert [server.translate(text).status for text in ("Hola", DOCUMENT)] == [200, 200]
    assert server.log == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--port", "TAKEN"], "address already in use"),
        ([TINY_BUNDLE.parent.parent / "word" / "bundle"], "both translate es to en"),
        (["--api-key", ""], "key is empty"),
        (["--allow-origin", "https://kiosk.example/"], "as browsers do"),
    ],
)
def test_a_server_that_cannot_start_says_why(server, arguments, message):
    arguments = [str(server.port) if argument == "TAKEN" else argument for argument in arguments]
    command = [*SERVE, "--port", "0", "--backend", "cpu", TINY_BUNDLE, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
