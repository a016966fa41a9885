"""Structural marks and positional placeholders, which must survive even an untrained model."""

import re

import pytest

from edgenmt.runtime import Translator
from tests.tiny_models import ARCHITECTURES, NAMING_BUNDLES

MARKS = re.compile(r'\[\d\]|\[[ x]\]|[()\[\]"«»|/…:—]|\.{3}')
TEXTS = [
    "El niño (un perro) ve pan.",
    "La mujer ve «una casa» y [el libro].",
    'Mi amigo quiere "agua" y sal.',
    "El niño ve pan[1] y agua[2].",
    "| pan | una casa roja | sal |",
    "El niño quiere pan/agua.",
    "El niño quiere... agua…",
    "- [x] El niño ve pan",
    "Agua: el niño ve pan.",
    "—El niño ve pan —y sal.",
]


@pytest.fixture(params=["untrained", "trained"])
def translator(request, random_model):
    bundle = random_model.fp32 if request.param == "untrained" else NAMING_BUNDLES[random_model.architecture]
    return Translator(bundle, backend="cpu")


@pytest.mark.parametrize("beam_size", [1, 3])
def test_marks_come_out_as_typed(translator, beam_size):
    results = translator.translate_batch(TEXTS, beam_size=beam_size, max_decoding_length=12)
    for text, result in zip(TEXTS, results, strict=True):
        for mark in MARKS.findall(text):
            assert result.text.count(mark) >= text.count(mark), result.text


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_cell_and_a_heading_keep_their_own_words(architecture):
    translator = Translator(NAMING_BUNDLES[architecture], backend="cpu")
    first, second = "El niño ve pan.", "La mujer tiene sal."
    assert translator.translate(f"| {first} | {second} |") == "| The boy sees bread. | The woman has salt. |"
    assert translator.translate(f"- [ ] ({first})") == "- [ ] (The boy sees bread.)"
    assert translator.translate(f"Agua: {second}") == f"{translator.translate('Agua')}: The woman has salt."


@pytest.mark.parametrize("beam_size", [1, 3])
@pytest.mark.parametrize("text", ["%s ve %d pan y %.1f sal.", "El niño %d quiere %s, y %.1f", "{} ve {:d} pan {:.1f}"])
def test_positional_placeholders_keep_their_order(translator, text, beam_size):
    positional = re.compile(r"%s|%d|%\.1f|\{\}|\{:d\}|\{:\.1f\}")
    translation = translator.translate(text, beam_size=beam_size, max_decoding_length=12)
    assert positional.findall(translation) == positional.findall(text)
