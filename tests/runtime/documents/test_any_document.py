"""Properties of translating a generated document of each format."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runtime.documents import generated, readers
from tests.runtime.documents.generated import KEPT, saved

FORMATS = {
    "html": (generated.HTML, readers.read_html),
    "markdown": (generated.MARKDOWN, readers.read_markdown),
    "srt": (generated.SRT, readers.read_srt),
    "vtt": (generated.VTT, readers.read_vtt),
    "ass": (generated.ASS, readers.read_ass),
    "po": (saved(generated.po_files(is_complete=False)), readers.read_po),
    "xliff": (saved(generated.xliff_files(is_complete=False)), readers.read_xliff),
    "json": (generated.JSON, readers.read_json),
}
COMPLETE = {"po": saved(generated.po_files(is_complete=True)), "xliff": saved(generated.xliff_files(is_complete=True))}
SYNTAX = [
    *"<>&\"'\\{}[]()*_`#|%!~-=: \t\n\r\x01\u2028é日😀",
    "-->",
    "\n\n",
    "</b>",
    "<b>",
    "&amp;",
    "\\N",
    "]]>",
    "1. ",
    "%s",
]
NOISE = st.lists(st.sampled_from([*SYNTAX, "cat", " cat "]), min_size=1, max_size=6).map("".join).filter(str.strip)

few = settings(max_examples=30)
each_format = pytest.mark.parametrize("text_format", FORMATS)


def words(texts):
    return [text.split() for text in texts]


@each_format
@few
@given(data=st.data())
def test_a_translator_that_returns_its_input_gives_the_file_back(stand_in, text_format, data):
    document = data.draw(COMPLETE.get(text_format, FORMATS[text_format][0]))
    assert stand_in.translate(document, text_format).text == document


@each_format
@few
@given(data=st.data())
def test_a_translator_that_changes_one_word_changes_it_in_all_the_text_and_nowhere_else(stand_in, text_format, data):
    documents, read = FORMATS[text_format]
    document = data.draw(documents)
    translation = stand_in.translate(document, text_format, {"l gato": "l puma", "Un gato": "Un puma"}).text
    structure, texts = read(document)
    expected = structure, words(text.replace("l gato", "l puma") for text in texts)
    structure, texts = read(translation)
    assert (structure, words(texts)) == expected
    assert translation.count(KEPT) >= document.count(KEPT)
    assert "Un puma" not in translation
    assert "\n" not in translation.replace("\r\n", "") or "\r" not in document


@each_format
@few
@given(data=st.data(), noise=NOISE, seed=st.none() | st.integers(0, 99))
def test_whatever_is_written_the_structure_stays(stand_in, text_format, data, noise, seed):
    def shuffle(sentence):
        parts = sentence.replace("span ", "span\0").split(" ")
        if seed is not None:
            random.Random(seed).shuffle(parts)
        return " ".join(parts).replace("\0", " ")

    documents, read = FORMATS[text_format]
    document = data.draw(documents)
    translation = stand_in.translate(document, text_format, {"El gato": noise, "el gato": noise}, shuffle).text
    assert read(translation)[0] == read(document)[0]


@each_format
@settings(few, max_examples=few.max_examples // 3)
@given(data=st.data())
def test_a_real_model_keeps_the_structure(starter, text_format, data):
    documents, read = FORMATS[text_format]
    document = data.draw(documents)
    [result] = starter.translate_batch([document], format=text_format, beam_size=1)
    assert read(result.text)[0] == read(document)[0]
