import bz2
import encodings
import gzip
import io
import lzma
import os
import pkgutil
import subprocess
import sys
from contextlib import suppress

import pytest

from edgenmt.runtime import InputError
from edgenmt.runtime.io import text_files
from edgenmt.runtime.io.text_files import read_aligned_lines, read_lines, read_waiting_lines

LINES = ["¿Qué tal?", "", " año\u2028nuevo\x0c\x85 ", "東京 📦"]


class Arrived(io.BytesIO):
    """A stand-in for a pipe whose bytes are all waiting."""

    def peek(self):
        return self.getvalue()


class TrickleStandIn(Arrived):
    """A stand-in for a slow pipe: one byte arrives at a time."""

    def read1(self, size=-1):
        return self.read(1)


@pytest.mark.parametrize("stream", [Arrived, TrickleStandIn])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("final_end", [0, 1])
def test_every_way_of_saving_gives_the_same_lines(stream, encoding, end, final_end):
    content = (end.join(LINES) + end * final_end).encode(encoding)
    assert [line for lines in read_waiting_lines(stream(content), "file") for line in lines] == LINES


@pytest.mark.parametrize(("content", "lines"), [(b"", []), (b"\n", [""]), (b"a\rb\nc\rd", ["a\rb", "c\rd"])])
def test_only_line_feeds_end_lines_in_a_file_that_has_them(tmp_path, content, lines):
    (tmp_path / "file").write_bytes(content)
    assert read_lines(tmp_path / "file") == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("año\n".encode() * 20_000 + b"a\xf1o\n", "line 20,001, is not valid UTF-8"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not plain text"),
        (gzip.compress(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", mtime=0), "not plain text"),
        (bytes([1, 0, 2, 0, 3, 0, 4, 0]), "not plain text"),
        (b"\n\nPK\0", "line 3, has a NUL"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_is_not_text_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_lines(tmp_path / "file")


@pytest.mark.parametrize(
    ("content", "line"), [("año\n".encode() + b"a\xf1o\n", 2), (b"a\xf1o\n" + "año\n".encode(), 1)]
)
def test_a_mix_of_encodings_gets_a_notice_and_as_utf8_is_refused_with_its_line(content, line, caplog):
    read(content)
    assert "if that is wrong, give --encoding" in caplog.text
    with pytest.raises(InputError, match=f"line {line}, is not valid UTF-8"):
        read(content, "utf-8")


def test_blank_lines_at_the_end_of_one_file_are_no_mismatch(tmp_path):
    (first := tmp_path / "first").write_text("a\n\nb\n\n \n")
    (second := tmp_path / "second").write_text("x\n\ny")
    assert read_aligned_lines(first, second) == (["a", "", "b"], ["x", "", "y"])


@pytest.mark.parametrize(
    ("encoding", "stream", "guess"),
    [
        ("cp1252", Arrived, "Windows-1252"),
        ("cp1252", TrickleStandIn, "Windows-1252"),
        ("utf-16-le", Arrived, "UTF-16-LE"),
        ("utf-16-be", Arrived, "UTF-16-BE"),
    ],
)
def test_a_guess_is_announced_once_unless_the_encoding_is_given(encoding, stream, guess, caplog):
    expected = ["hola", "“El niño” cuesta 9 €", "aquí está", "«SÍ» „Spaß“"]
    for given in (encoding, None):
        batches = read_waiting_lines(stream("\r\n".join(expected).encode(encoding)), "file", given)
        assert [line for lines in batches for line in lines] == expected
        assert caplog.text.count(f"read as {guess}") == (given is None)


@pytest.mark.parametrize("encoding", ["klingon", "base64", "idna", "undefined", "a\0"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(InputError, match="there is no encoding"):
        next(read_waiting_lines(Arrived(b"a"), "file", encoding))


@pytest.mark.parametrize("stream", [Arrived, TrickleStandIn])
def test_a_long_file_of_cr_alone_is_not_held_whole(stream, monkeypatch):
    monkeypatch.setattr(text_files, "_LINE_FEED_WITHIN", 10)
    monkeypatch.setattr(text_files, "MAX_TEXT_CHARACTERS", 20)
    batches = read_waiting_lines(stream(b"uno\r\r" * 50 + b"dos\r\ntres\r"), "file")
    assert [line for lines in batches for line in lines] == ["uno", ""] * 50 + ["dos", "tres"]


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(text_files, "MAX_TEXT_CHARACTERS", 100_000)
    stream = Arrived(b"a\n" + b"b" * 1_000_000)
    with pytest.raises(InputError, match="line 2, has over 100,000 characters"):
        list(read_waiting_lines(stream, "file"))
    assert stream.tell() < 200_000


def read(content, encoding=None):
    return [line for lines in read_waiting_lines(Arrived(content), "file", encoding) for line in lines]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Koń jest żółty", "iso8859-2"),
        ("Koń jest żółty", "cp1250"),
        ("Książka leży na stole, a świeca się pali.", "iso8859-2"),
        ("Książka leży na stole, a świeca się pali.", "cp1250"),
        ("Привет, мир", "cp1251"),
        ("猫が好きです。今日はいい天気ですね。", "shift_jis"),
        ("El niño pagó 9 € “mañana”", "cp1252"),
        ("Ya está", "cp1252"),
    ],
)
@pytest.mark.parametrize("end", ["", "\n"])
def test_an_older_encoding_is_detected_with_a_notice(text, encoding, end, caplog):
    assert read((text + end).encode(encoding)) == [text]
    assert "give --encoding" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [30_000, 65_533, 65_534, 65_535, 65_536, 1_000_000])
def test_the_first_accent_may_come_anywhere(encoding, offset):
    lines = [*["The end.."] * (offset // 10 - 1), "." * (9 + offset % 10), "mañana “sí” 9 €", "Fin"]
    assert read("\n".join(lines).encode(encoding)) == lines


@pytest.mark.parametrize("text", ["OTTO está aquí", "sí\x01\x02", '<meta charset="koi8-r">año', "\x1b[1maño", "+AOE-ñ"])
def test_utf8_that_resembles_something_else_is_read_without_a_notice(text, caplog):
    assert read(text.encode()) == [text]
    assert not caplog.text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("content", [b"hola\n", b"a\xf1o \\x \\u +-\n\xff"])
def test_every_codec_gives_lines_or_an_input_error(content):
    for codec in pkgutil.iter_modules(encodings.__path__):
        with suppress(InputError):
            assert read(content, codec.name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_line_of_a_pipe_is_yielded_before_the_next_is_written(encoding):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)  # a read that would wait then ends the lines, and fails the test
    with open(reader, "rb") as stream, open(writer, "w", encoding=encoding, buffering=1) as pipe:
        batches = read_waiting_lines(stream, "pipe")
        for line in ("Hola.", "¿Cómo está el niño?", "Adiós."):
            print(line, file=pipe)
            assert next(batches) == [line]


@pytest.mark.parametrize("compression", [gzip, bz2, lzma])
def test_aligned_files_may_be_compressed(tmp_path, compression):
    (first := tmp_path / "first").write_bytes(compression.compress("año\ndos\n".encode("utf-16")))
    (second := tmp_path / "second").write_bytes(compression.compress(b"year\ntwo\n"))
    assert read_aligned_lines(first, second) == (["año", "dos"], ["year", "two"])


def test_starting_the_command_line_does_not_load_chardet():
    program = "import sys, edgenmt.cli; print('chardet' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
