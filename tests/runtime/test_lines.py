import io

import pytest

from edgenmt.runtime import InputError
from edgenmt.runtime.text.lines import read_aligned_lines, read_lines, read_waiting_lines

LINES = ["¿Qué tal?", "", " año\u2028nuevo\x0c\x85 ", "東京 📦"]


class TrickleStandIn(io.BytesIO):
    """A stand-in for a slow pipe: one byte arrives at a time."""

    def read1(self, size=-1):
        return self.read(1)


@pytest.mark.parametrize("stream", [io.BytesIO, TrickleStandIn])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("final_end", [0, 1])
def test_every_way_of_saving_gives_the_same_lines(stream, encoding, end, final_end):
    content = (end.join(LINES) + end * final_end).encode(encoding)
    assert [line for lines in read_waiting_lines(stream(content), "file") for line in lines] == LINES


@pytest.mark.parametrize(("content", "lines"), [(b"", []), (b"\n", [""]), (b"a\rb\nc\rd", ["a\rb", "c\rd"])])
def test_line_count(tmp_path, content, lines):
    (tmp_path / "file").write_bytes(content)
    assert read_lines(tmp_path / "file") == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"uno\na\xf1o\n", "line 2, is not valid UTF-8"),
        (b"a\xc3", "line 1, is not"),
        (b"\n\nPK\0", "line 3, has a NUL"),
    ],
)
def test_what_is_not_text_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_lines(tmp_path / "file")


def test_blank_lines_at_the_end_of_one_file_are_no_mismatch(tmp_path):
    (first := tmp_path / "first").write_text("a\n\nb\n\n \n")
    (second := tmp_path / "second").write_text("x\n\ny")
    assert read_aligned_lines(first, second) == (["a", "", "b"], ["x", "", "y"])
