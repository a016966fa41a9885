"""A real server under a low limit of open files: idle connections, costly requests, callers who hang up, and stops."""

import select
import signal
from contextlib import ExitStack, closing

import pytest

from tests.runtime.apps.server.held_serve import ENDLESS, STUCK
from tests.runtime.apps.server.process import Server, finish, wait_until
from tests.tiny_models import PAIRS, TINY_BUNDLE

SENTENCE, TRANSLATION = PAIRS[0]
HEAD = b"POST /translate HTTP/1.1\r\nHost: x\r\n"


def start(folder, *flags, open_files=256):
    return Server(TINY_BUNDLE, "--threads", "1", *flags, folder=folder, open_files=open_files, is_held=True)


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    """A server that is never released, so an endless request ends only when its caller hangs up."""
    with start(tmp_path_factory.mktemp("held")) as running:
        yield running


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def is_readable(connection):
    """Tell whether the server has answered a socket or closed it."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def document(characters):
    return f"{SENTENCE} " * (characters // (len(SENTENCE) + 1))


def test_more_idle_connections_than_files_are_dropped_and_others_are_served(tmp_path, stack):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))  # for this end of the connections
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    server = stack.enter_context(start(tmp_path, open_files=1024))
    before = server.log
    in_hand = server.start_translating(SENTENCE + ENDLESS)
    server.wait_until_begun(SENTENCE + ENDLESS)
    idle = [stack.enter_context(server.connect()) for _ in range(1100)]
    assert server.translate(SENTENCE).json["translatedText"] == TRANSLATION
    assert sum(map(is_readable, idle)) >= 1100 - 1024
    server.release()
    assert finish(in_hand).status == 200
    [line] = server.log.removeprefix(before).splitlines()
    assert "idle ones are dropped" in line


@pytest.mark.parametrize("beginning", [HEAD, HEAD + b"Content-Length: 99\r\n\r\n{"], ids=["headers", "body"])
def test_requests_that_never_finish_arriving_make_room_too(held, stack, beginning):
    for _ in range(140):
        stack.enter_context(held.connect()).sendall(beginning)
    assert held.translate(SENTENCE).status == 200
    assert "Traceback" not in held.log


def test_clients_beyond_the_limit_of_files_wait_and_lose_nothing(tmp_path):
    with start(tmp_path, open_files=40) as server:
        first = server.start_translating(STUCK)
        server.wait_until_begun(STUCK)
        connections = [first, *(server.start_translating(SENTENCE) for _ in range(60))]
        wait_until(lambda: "no more fit" in server.log)
        server.release()
        assert [finish(connection).status for connection in connections] == [200] * 61


@pytest.mark.parametrize(
    ("costly", "alternatives"),
    [("Tengo " + "1 y " * 490, 20), ("Tengo " + "2 y " * 490, 0), ("Parece barato", 0)],
    ids=["wide beam", "many spans", "seems cheap"],
)
def test_costly_requests_do_not_hold_up_a_sentence(held, stack, costly, alternatives):
    for number in (1, 2, 3):
        connection = stack.enter_context(closing(held.start_translating(costly + ENDLESS, alternatives=alternatives)))
        held.wait_until_begun(costly + ENDLESS, number)
    assert held.translate("Hola.").status == 200
    assert not is_readable(connection.sock)


def test_a_page_of_text_takes_turns_with_a_large_document(held, stack):
    large = stack.enter_context(closing(held.start_translating("Grande. " + document(900_000) + ENDLESS)))
    held.wait_until_begun("Grande. " + document(100))
    page = document(2100)
    assert held.translate(page).json["translatedText"] == page.replace(SENTENCE, TRANSLATION)
    assert not is_readable(large.sock)


def test_requests_whose_callers_hung_up_are_dropped_and_the_rest_share_a_batch(tmp_path):
    with start(tmp_path, open_files=512) as server:
        first = server.start_translating(STUCK)
        server.wait_until_begun(STUCK)
        gone = [server.start_translating(f"Colgado {number}") for number in range(100)]
        staying = [server.start_translating(pair.source) for pair in PAIRS[:8]]
        server.request("GET", "/health")  # the server has now read what was sent before
        for connection in gone:
            connection.close()
        server.request("GET", "/health")
        server.release()
        assert finish(first).status == 200
        assert [finish(each).json["translatedText"] for each in staying] == [pair.target for pair in PAIRS[:8]]
        assert list(map(sorted, server.calls)) == [[STUCK], sorted(pair.source for pair in PAIRS[:8])]


def test_a_full_queue_gives_429_and_sigterm_finishes_the_work_in_hand(tmp_path):
    text = document(3000) + ENDLESS
    with start(tmp_path, "--max-queue", "1") as server:
        connections = [server.start_translating(text) for _ in range(2)]
        server.wait_until_begun(text, 2)
        refused = server.translate(text)
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        assert server.translate("Hola").status == 200
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in server.log)
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        server.release()
        assert [finish(each).json["translatedText"].startswith(TRANSLATION) for each in connections] == [True] * 2
        assert server.process.wait(60) == 0
        assert SENTENCE not in server.log


def test_a_second_ctrl_c_answers_503_and_stops_quietly(tmp_path, stack):
    server = stack.enter_context(start(tmp_path))
    before = server.log
    stack.enter_context(server.connect()).sendall(HEAD + b"Content-Length: 99\r\n\r\n{")
    texts = [SENTENCE + ENDLESS, document(1000) + ENDLESS, document(5000) + ENDLESS]
    connections = [server.start_translating(text) for text in texts]
    wait_until(lambda: len(server.calls) == 3)
    server.process.send_signal(signal.SIGINT)
    wait_until(lambda: "stopping" in server.log)
    server.process.send_signal(signal.SIGINT)
    replies = list(map(finish, connections))
    assert [(reply.status, "send the request again" in reply.json["error"]) for reply in replies] == [(503, True)] * 3
    wait_until(lambda: server.process.send_signal(signal.SIGINT) or server.process.poll() is not None)
    assert server.process.returncode == 0
    assert len(server.log.removeprefix(before).splitlines()) == 1
