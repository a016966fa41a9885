"""Memory, work and timeouts for huge or repetitive texts. Work is counted, never timed."""

import itertools
import sys
import tracemalloc

import pytest

from edgenmt.runtime import TranslationTimeoutError, Translator
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.search.state import SearchState
from edgenmt.runtime.text.protect import patterns


@pytest.fixture(scope="module")
def translators(int8_starter_bundle):
    """By mode: a translator whose patterns are already compiled, and its options."""
    plain = Translator(int8_starter_bundle)
    plain.translate("Hola " + "/a" * 2000)
    with_glossary = Translator(int8_starter_bundle, glossary={"perro": "dog"})
    return {"text": (plain, {}), "html": (plain, {"format": "html"}), "glossary": (with_glossary, {})}


def peak_memory(function, *arguments, **options):
    tracemalloc.start()
    try:
        return function(*arguments, **options), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mode", ["text", "html", "glossary"])
@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        ("", "/a", ""),
        ("", "a.", "a"),
        ("", "1,", "1"),
        ("1", " 000", ""),
        ("a@a", ".a", ""),
        ("{a}", "_a", ""),
        ("", "a", ""),
        ("<!--", "a", "-->"),
        ("<script>", "<", "</script>"),
        ('<img alt="', "a", '">'),
    ],
)
def test_a_huge_span_is_kept_in_memory_of_the_order_of_its_size(translators, mode, start, unit, end):
    translator, options = translators[mode]
    span = start + unit * (100_000 // len(unit)) + end
    translation, peak = peak_memory(translator.translate, f"Tengo un perro. {span}", **options)
    assert translation == f"I have a dog. {span}"
    assert peak < 25 * len(span)


@pytest.mark.parametrize(
    ("mode", "start", "unit"),
    [("text", "", "("), ("text", "", "1\n"), ("text", "", "<b>"), ("glossary", "", "1 "), ("html", "<a ", "b=c ")],
)
def test_a_great_many_spans_take_memory_of_the_order_of_their_size(translators, mode, start, unit):
    translator, options = translators[mode]
    spans = start + unit * (50_000 // len(unit))
    translation, peak = peak_memory(translator.translate, f"Tengo un perro.\n{spans}", **options)
    assert translation == f"I have a dog.\n{spans}"
    assert peak < 25 * len(spans)


def test_terms_and_ambiguous_numbers_are_still_found_among_a_great_many_spans(translators):
    table = "7\n" * 3000
    [result] = translators["glossary"][0].translate_batch([f"{table}perro\n{table}1.500\n{table}Tengo hambre."])
    assert result.text == f"{table}dog\n{table}1.500\n{table}I'm hungry."
    assert [warning.code for warning in result.warnings] == ["ambiguous_number"]


@pytest.mark.parametrize("mode", ["text", "html"])
@pytest.mark.parametrize("item", ["{} y ", "{} libros, ", "<b>{}</b> o "])
def test_a_list_ten_times_as_long_needs_hardly_more_searching(translators, monkeypatch, mode, item):
    translator, options = translators[mode]
    backtrack = SearchState.backtrack

    def hypotheses_for(count):
        calls = itertools.count()
        monkeypatch.setattr(SearchState, "backtrack", lambda *arguments: (next(calls), backtrack(*arguments))[1])
        translation = translator.translate("Tengo " + "".join(map(item.format, range(count))), beam_size=2, **options)
        assert sum(map(str.isdigit, translation)) >= len("".join(map(str, range(count))))
        return next(calls)

    assert hypotheses_for(400) < 3 * hypotheses_for(40)


def most_calls_between_checks(monkeypatch, function, *arguments, **options):
    """Return the most function calls, of Python or C, that ran without a look at the deadline."""
    stretches = [0]

    def count(frame, event, argument):
        stretches[-1] += event in ("call", "c_call")

    monkeypatch.setattr(Deadline, "check", lambda deadline: stretches.append(0))
    monkeypatch.setattr("edgenmt.runtime.options._CHUNK_CHARACTERS", 100)
    sys.setprofile(count)
    try:
        function(*arguments, timeout=1000, **options)
    finally:
        sys.setprofile(None)
    return max(stretches)


@pytest.mark.parametrize("mode", ["text", "html"])
@pytest.mark.parametrize("unit", ["", " ", "7", "<"])
def test_the_deadline_is_checked_throughout_a_batch_with_nothing_to_translate(translators, monkeypatch, mode, unit):
    translator, options = translators[mode]
    assert most_calls_between_checks(monkeypatch, translator.translate_batch, [unit] * 2000, **options) < 500


@pytest.mark.parametrize("mode", ["text", "html", "glossary"])
@pytest.mark.parametrize("unit", ["(", "1 ", " \n", "<", "<b>", "&a;", "&iquest;", "\u00ad", "😀 "])
def test_the_deadline_is_checked_throughout_a_long_text(translators, monkeypatch, mode, unit):
    translator, options = translators[mode]
    assert most_calls_between_checks(monkeypatch, translator.translate, unit * 3000, **options) < 500


@pytest.mark.parametrize("unit", ["{", "[", "%", "<"])
def test_a_timeout_interrupts_a_pattern_search_that_never_matches(monkeypatch, unit):
    checks = itertools.count()

    def expire_at_the_third_check(deadline):
        if next(checks) == 2:
            raise TranslationTimeoutError

    monkeypatch.setattr(Deadline, "check", expire_at_the_third_check)
    with pytest.raises(TranslationTimeoutError):
        next(patterns.find_patterns(unit * 20_000 + " 7", None, Deadline(None)))


@pytest.mark.parametrize("texts", [["Hola " + "{" * 5_000_000], [""] * 1_000_000], ids=["braces", "empty texts"])
def test_a_timeout_is_raised_for_input_that_hardly_reaches_the_model(starter, texts):
    with pytest.raises(TranslationTimeoutError):
        starter.translate_batch(texts, timeout=0.01)


@pytest.mark.parametrize("mark", ["—", "— ", "…", "..."])
def test_a_long_row_of_marks_before_a_sentence_is_kept(starter, mark):
    row = mark * 2000
    assert starter.translate(f"{row}Tengo un perro.") == f"{row}I have a dog."
