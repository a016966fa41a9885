"""Target text that the caller gives: prefixes to go on from, and translations to score."""

import math
import runpy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgenmt.runtime import InputError, Translator
from tests.tiny_models import NAMING_BUNDLES, PAIRS, ROOT

TEXTS = [
    "Mi hermana compró 47 libros en https://example.com/a?b=1 el lunes.",
    "Hola. ¿Dónde está la estación?\n\nTengo hambre, pero no tengo dinero.",
    "NO TOQUES LA PUERTA",
    "- Llama a Zoraida Quintanilla (mi jefa) a las 10:30 😀",
]
PAGE = "<p>Pulsa <b>el botón rojo</b> y espera 5 segundos.</p><p>Gracias &amp; adiós.</p>"


@pytest.mark.parametrize(("text", "kind"), [*((text, "text") for text in TEXTS), (PAGE, "html")])
def test_any_start_of_the_best_translation_gives_that_translation(starter, text, kind):
    best = starter.translate(text, format=kind)
    prefixes = [best[:end] for end in range(0, len(best) + 1, 2)]
    results = starter.translate_batch([text] * len(prefixes), target_prefix=prefixes, format=kind)
    assert [result.text for result in results] == [best] * len(prefixes)


@pytest.mark.parametrize("architecture", NAMING_BUNDLES)
@pytest.mark.parametrize("beam_size", [1, 4])
def test_the_model_goes_on_from_a_prefix_that_it_would_not_have_chosen(architecture, beam_size):
    with Translator(NAMING_BUNDLES[architecture], backend="cpu") as translator:
        assert translator.translate("Mi amigo ve pan.", beam_size=beam_size) == "My friend sees bread."
        for prefix in ("My friend wants", "My friend wants "):
            forced = translator.translate("Mi amigo ve pan.", target_prefix=prefix, beam_size=beam_size)
            assert forced.startswith("My friend wants bread.")


@pytest.mark.parametrize(
    "prefix",
    ["On Monday", "47 books", "Only 4", "See https://exa", "At https://example.com/a?b=1 my", "Ünïcode 東京 <b>"],
)
def test_protected_spans_come_out_once_whether_or_not_the_prefix_has_them(starter, prefix):
    [result] = starter.translate_batch(TEXTS[:1], target_prefix=[prefix], num_hypotheses=3)
    for hypothesis in result.segments[0].hypotheses:
        assert hypothesis.text.startswith(prefix)
        assert (hypothesis.text.count("47"), hypothesis.text.count("https://example.com/a?b=1")) == (1, 1)


@pytest.mark.parametrize(("prefix", "start"), [("Poor Xio", "Poor Xiomara "), ("Only I", "Only I ")])
def test_a_prefix_may_stop_inside_a_name(starter, prefix, start):
    forced = starter.translate("Xiomara y yo vimos a Itziar.", target_prefix=prefix)
    assert (forced[: len(start)], forced.count("Xio"), forced.count("Itziar")) == (start, 1, 1)


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_a_prefix_may_reach_into_a_later_sentence(starter, gap):
    forced = starter.translate(f"Gracias.{gap}Tengo hambre.", target_prefix="Many thanks. I am")
    assert forced.startswith(f"Many thanks.{gap}I am")
    assert forced.count("hungry") == 1


@settings(max_examples=60)
@given(st.sampled_from([*TEXTS, "", "42", "Hola"]), st.lists(st.sampled_from([*"a.,\n 3é😀", "I ", "The", "10:30"])))
def test_a_translation_starts_with_the_words_of_its_prefix(starter, text, parts):
    prefix = "".join(parts)
    remaining = iter("".join(starter.translate(text, target_prefix=prefix, beam_size=2).split()))
    assert all(character in remaining for character in "".join(prefix.split()))


def test_only_the_texts_with_a_prefix_are_forced(starter):
    results = starter.translate_batch(["Tengo hambre."] * 3, target_prefix=[None, "We", ""])
    assert [result.text.split()[0].startswith("We") for result in results] == [False, True, False]


@pytest.mark.parametrize(
    ("prefixes", "message"),
    [("ab", "is one string"), (["a"], "fewer items than the 2"), (["a", "c"] * 2, "more"), ([1, 2], "is int")],
)
def test_prefixes_that_do_not_fit_the_texts_are_refused(starter, prefixes, message):
    with pytest.raises(InputError, match=f"target_prefix.* {message}"):
        starter.translate_batch(["Hola", "Adiós"], target_prefix=prefixes)


@pytest.mark.parametrize("architecture", NAMING_BUNDLES)
def test_scores_tell_the_right_translation_from_the_others(architecture):
    sources, targets = zip(*PAIRS[:6], strict=True)
    with Translator(NAMING_BUNDLES[architecture], backend="cpu", shortlist=False) as translator:
        right = translator.score_batch(sources, targets)
        wrong = translator.score_batch(sources, targets[1:] + targets[:1])
        found = translator.translate_batch(sources)
    assert min(each.score for each in right) > max(each.score for each in wrong)
    for scored, result in zip(right, found, strict=True):
        assert scored.score == pytest.approx(result.segments[0].hypotheses[0].score, abs=1e-4)
        assert scored.log_probability == pytest.approx(scored.score * (len(scored.tokens) + 1))


def test_a_score_reads_spans_as_a_translation_does(starter):
    sources = ["Tengo 3 perros.", "Tengo 4711 perros.", "Tengo 3 perros.", ""]
    scores = starter.score_batch(sources, ["I have 3 dogs.", "I have 4711 dogs.", "I have 8 dogs.", "Hi"])
    same, other, changed, from_nothing = (each.score for each in scores)
    assert same == pytest.approx(other, abs=1e-4)
    assert same > changed + 0.5
    assert from_nothing == -math.inf


@pytest.mark.parametrize(
    ("targets", "message"), [([], "fewer items"), ([None], "target 1 is NoneType"), (["a " * 5000], "its sentences")]
)
def test_targets_that_cannot_be_scored_are_refused(starter, targets, message):
    with pytest.raises(InputError, match=message):
        starter.score_batch(["Hola"], targets)


def test_the_caption_example_shows_words_early_and_only_adds_to_them(starter):
    captioner = runpy.run_path(str(ROOT / "examples" / "live_captions.py"))["Captioner"](starter)
    words = ["mi", "padre", "no", "puede", "ir", "a", "la", "fiesta", "porque", "tiene", "que", "trabajar"]
    for _ in range(2):
        early = "".join(captioner.hear(" ".join(words[:count])) for count in range(1, len(words)))
        caption = early + captioner.finish(" ".join(words))
        assert early.lower().startswith("my father")
        assert caption == starter.translate(" ".join(words), target_prefix=f"{early} ")
        assert "work" in caption
