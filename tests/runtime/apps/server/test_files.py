"""POST /translate_file, and the downloads that it offers."""

import asyncio
import gzip

import pytest
from starlette.exceptions import HTTPException

from edgenmt.runtime.apps.server.files import Downloads
from tests.runtime.apps.server.process import PAIR

CUES = (
    "1\r\n00:00:01,000 --> 00:00:02,000\r\nEl niño ve\r\nel libro.\r\n\r\n2\r\n00:00:03,000 --> 00:00:04,000\r\n{}\r\n"
)
SUBTITLES = CUES.format("Un perro quiere agua.")
TRANSLATED = CUES.replace("El niño ve\r\nel libro.", "The boy sees the book.").format("A dog wants water.")


def upload(server, name, content, **fields):
    parts = [(f'name="{key}"', value) for key, value in (PAIR | fields).items()]
    parts += [(f'name="file"; filename="{name}"', content)] * (name is not None)
    body = b"".join(
        b"--cut\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
        % (head.encode(), value if isinstance(value, bytes) else value.encode())
        for head, value in parts
    )
    headers = {"Content-Type": "multipart/form-data; boundary=cut"}
    return server.request("POST", "/translate_file", body + b"--cut--\r\n", headers)


def download(server, reply):
    assert reply.status == 200, reply.content
    address = reply.json["translatedFileUrl"]
    assert address.startswith(f"{server.url.rstrip('/')}/download_file/")
    return server.request("GET", address[address.index("/download_file/") :])


@pytest.mark.parametrize(
    ("encoding", "fields", "written"),
    [("utf-8", {}, "utf-8"), ("utf-16", {}, "utf-8-sig"), ("cp1252", {"encoding": "cp1252"}, "utf-8")],
)
def test_a_file_comes_back_with_only_its_text_changed(two_way, encoding, fields, written):
    reply = upload(two_way, "film.SRT", SUBTITLES.encode(encoding), **fields)
    assert download(two_way, reply).content == TRANSLATED.encode(written)


def test_the_language_is_detected_from_the_text_and_not_from_the_keys(two_way):
    catalogue = '{"the message that is shown when the boy opens the window of the house": "El niño ve el libro."}'
    reply = upload(two_way, "a.json", catalogue, source="auto")
    assert reply.json["detectedLanguage"]["language"] == "es"
    assert download(two_way, reply).json == {catalogue.split('"')[1]: "The boy sees the book."}


def test_warnings_have_their_lines(two_way):
    reply = upload(two_way, "a.srt", CUES.format("Un perro quiere zanahorias."))
    assert ("unknown_word", 8) in [(each["code"], each["line"]) for each in reply.json["warnings"]]


def test_a_download_is_never_a_page_and_its_name_stays_text(two_way):
    reply = download(two_way, upload(two_way, "C:/x/año; <b>.html", "<script>x()</script><p>El niño ve pan.</p>"))
    assert reply.content == b"<script>x()</script><p>The boy sees bread.</p>"
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert reply.headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%C3%B1o%3B%20%3Cb%3E_en.html"
    assert two_way.request("GET", "/download_file/other").status == 404


@pytest.mark.parametrize(
    ("name", "content", "fields", "cause"),
    [
        (None, "", {}, "file is missing"),
        ("memory.tmx", "<tmx/>", {}, "file format not supported"),
        ("a.json", '{\n"a": "sal",\n}', {}, "line 3"),
        ("a.json", '{\n"a": "sal",\n}', {"source": "auto"}, "line 3"),
        ("a.txt", b"PK\3\4", {}, "zip archive"),
        ("a.txt", gzip.compress(b"sal\n" * 300_000), {}, "over 1,000,000 characters"),
        ("a.txt", "sal", {"target": "fr"}, "is not supported"),
        ("a.txt", "sal", {"encoding": "rot13"}, "no encoding"),
        ("a.txt", b"a\xf1o", {"api_key": b"\xf1"}, "not valid UTF-8"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_upload_is_refused_with_its_cause(two_way, name, content, fields, cause):
    reply = upload(two_way, name, content, **fields)
    assert (reply.status, cause in reply.json["error"]) == (400, True), reply.content


def test_the_settings_name_the_formats(two_way):
    settings = two_way.request("GET", "/frontend/settings").json
    assert settings["filesTranslation"]
    assert {".txt", ".srt", ".po"} <= set(settings["supportedFilesFormat"])


def test_only_fetched_or_expired_downloads_make_way():
    async def run():
        downloads = Downloads(seconds=0.01, max_bytes=10)
        first, second = (downloads.add(name, b"12345") for name in "ab")
        with pytest.raises(HTTPException, match="429"):
            downloads.add("c", b"1")
        downloads.fetch(second)
        downloads.add("c", b"1")
        assert downloads.fetch(first).name == "a"
        with pytest.raises(HTTPException, match="404"):
            downloads.fetch(second)
        await asyncio.sleep(0.02)
        with pytest.raises(HTTPException, match="404"):
            downloads.fetch(first)

    asyncio.run(run())
