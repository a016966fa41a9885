"""The heat maps."""

from xml.etree import ElementTree

import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.apps.attention_maps import MAX_MAPS, AttentionMaps
from tests.tiny_models import SOURCES


def draw(translator, texts):
    maps, results = AttentionMaps(), translator.translate_batch(texts, return_attention=True)
    for text, result in zip(texts, results, strict=True):
        maps.add(text, result)
    return ElementTree.fromstring(maps.as_svg()), results


def texts_of(svg):
    return [element.text for element in svg.findall("{*}text")]


def test_each_cell_shows_its_weight_in_its_place(starter):
    svg, [result] = draw(starter, ["Mi amigo tiene 25 perros."])
    weights = result.segments[0].hypotheses[0].attention
    _, grid, *cells = svg.findall("{*}rect")
    size = int(grid.get("width")) // weights.shape[1]
    drawn = 0 * weights
    for cell in cells:
        row, column = ((int(cell.get(axis)) - int(grid.get(axis))) // size for axis in "yx")
        drawn[row, column] = float(cell.get("fill-opacity"))
    assert drawn == pytest.approx(weights, abs=0.01)
    assert texts_of(svg).count("25") == 2, "a placeholder is labelled with what it stands for"


def test_typed_markup_and_control_characters_stay_text(starter):
    svg, _ = draw(starter, ["Tengo </text><a href='x'>un</a> `<svg/>` & \0\x1b\uffff perro ]]>."])
    assert {element.tag.partition("}")[2] for element in svg.iter()} == {"svg", "title", "rect", "text"}
    assert "</text><a href='x'>un</a>" in " ".join(texts_of(svg))
    assert "`<svg/>`" in texts_of(svg)


def test_spelled_words_are_marked(models):
    with Translator(models / "char" / "fp32", backend="cpu") as translator:
        svg, results = draw(translator, SOURCES)
    best = [segment.hypotheses[0] for result in results for segment in result.segments]
    spelled = sum(len(hypothesis.spelled) for hypothesis in best)
    assert 0 < spelled < sum(len(hypothesis.tokens) for hypothesis in best)
    assert sum(text.endswith("*") for text in texts_of(svg)) == spelled


def test_it_says_what_it_does_not_draw(starter):
    assert texts_of(draw(starter, ["Hola. " * (MAX_MAPS + 3)])[0])[-1] == "Sentences not drawn: 3."
    assert texts_of(draw(starter, ["42"])[0]) == ["No word went to the model."]
