"""`edgenmt translate` on documents, as a process."""

import subprocess
import sys

import pytest

from tests.tiny_models import ROOT, TINY_BUNDLE

CAPTIONS = "WEBVTT\r\n\r\n00:01.000 --> 00:02.000\r\n{}\r\n"


def translate(folder, name, content, *flags):
    (folder / name).write_bytes(content)
    command = [sys.executable, ROOT / "cli.py", "translate", TINY_BUNDLE, "--backend", "cpu", "--input", name]
    return subprocess.run([*command, "--output", "out", *flags], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(("name", "flags"), [("a.vtt", ()), ("a.txt", ("--input-format", "vtt"))])
def test_a_document_keeps_its_structure_and_line_ends(tmp_path, name, flags):
    assert translate(tmp_path, name, CAPTIONS.format("El niño ve\r\npan.").encode("utf-16"), *flags).returncode == 0
    assert (tmp_path / "out").read_bytes() == CAPTIONS.format("The boy sees bread.").encode("utf-8-sig")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tmx", "<tmx/>", "a.tmx, from line 1, is TMX"),
        ("a.po", 'msgid "sal"\nmsgstr ""\nsal\n', "a.po, line 3, is not PO"),
        ("a.txt", CAPTIONS.format("sal"), "a.txt, line 1, looks like WebVTT"),
    ],
)
def test_a_file_that_would_be_damaged_is_refused_and_nothing_is_written(tmp_path, name, content, cause):
    result = translate(tmp_path, name, content.encode())
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_text_reads_any_file_line_by_line(tmp_path):
    translate(tmp_path, "a.json", "El niño ve pan.\n".encode(), "--input-format", "text")
    assert (tmp_path / "out").read_text() == "The boy sees bread.\n"
