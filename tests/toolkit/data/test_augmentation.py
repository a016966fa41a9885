"""What is learnt from a corpus to vary it: phrases, names and usual cases."""

import random
import re

import pytest

from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.toolkit.data.alignment import extract_phrases
from edgenmt.toolkit.data.augmentation import Augmenter
from edgenmt.toolkit.data.corpus import Corpus, Pair
from edgenmt.toolkit.data.word_counts import count_words, record_known_words
from tests.tiny_models import NAMED_PAIRS, PAIRS

CORPUS = Corpus.of([*PAIRS, *NAMED_PAIRS, *[Pair("Sí, la mujer ve pan.", "Yes, the woman sees bread.")] * 3])


def variations(pair, corpus=CORPUS, times=6000):
    augmenter, rng = Augmenter(corpus, *count_words(corpus)), random.Random(0)
    return [varied for _ in range(times) for varied in augmenter.augment(pair, rng)]


@pytest.fixture(scope="module")
def varied():
    return variations(Pair("El niño quiere agua.", "The boy wants water."))


def test_alignment_finds_words_and_phrases_and_no_wrong_ones():
    phrases = dict(extract_phrases(Corpus.of(PAIRS)).keys())
    assert phrases.items() >= {"agua": "water", "pan": "bread", "el libro": "the book"}.items()
    for source, target in phrases.items():
        assert all(target in pair.target.lower() for pair in PAIRS if f" {source} " in f" {pair.source[:-1].lower()} ")


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Pan", "Bread"),
        ("pan", "bread"),
        ("El niño quiere agua", "The boy wants water"),
        ("el niño quiere agua", r"The boy wants water\."),
        (r"El nino quiere agua\.", r"The boy wants water\."),
        (r"El Niño Quiere Agua\.", r"The boy wants water\."),
        (r"El niño qu(ei|iie|ii+e)re agua\.", r"The boy wants water\."),
        (r"Sí, el niño quiere agua\.", r"Yes, the boy wants water\."),
        (r"[\w ]+: [Ee]l niño quiere agua\.", r"[\w ]+: [Tt]he boy wants water\."),
        (r"[\w ]+, [\w ]+, el niño quiere agua\.", r"[\w ]+, [\w ]+, the boy wants water\."),
        (r"[\w ]+ — el niño quiere agua\.", r"[\w ]+ — the boy wants water\."),
        (r'"El niño quiere agua\."', r'"The boy wants water\."'),
        (r"El niño quiere agua \([\w ]+\)\.", r"The boy wants water \([\w ]+\)\."),
        (r"El niño quiere [\w ]+, [\w, ]*agua\.", r"The boy wants [\w ]+, [\w, ]*water\."),
        (r"el niño quiere agua [a-zñ ]+", r"The boy wants water\. [A-Z][\w ]+\."),
    ],
)
def test_each_kind_of_text_is_made(varied, source, target):
    assert any(re.fullmatch(source, pair.source) and re.fullmatch(target, pair.target) for pair in varied)


def test_most_pairs_stay_as_they_are_and_a_label_gets_no_full_stop(varied):
    assert 0.6 < sum(pair.source == "El niño quiere agua." for pair in varied) / 6000 < 0.8
    assert not [pair for pair in varied if pair.source.count(" ") < 3 and pair.target.endswith(".")]


def test_names_and_numbers_are_swapped_alike_on_both_sides():
    pair = Pair("Marta Ruiz no pagó 9,45 a Luis y Luis", "Marta Ruiz paid no 9.45 a Luis")
    corpus = Corpus.of([*CORPUS, pair])
    pairs = [each for each in variations(pair, corpus, 1000) if " no pagó " in each.source and "(" not in each.source]
    for source, target in pairs:
        assert sorted(filter(PLACEHOLDERS.__contains__, source)) == sorted(filter(PLACEHOLDERS.__contains__, target))
        assert ("9,45" in source) == ("9.45" in target)
        assert target.count("Luis") >= 1
    assert {character for each in pairs for character in each.source} >= set(PLACEHOLDERS)
    swapped = {
        source.split(" no ")[0] for source, target in pairs if source.split(" no ")[0] == target.split(" paid")[0]
    }
    assert len(swapped - {"Marta Ruiz", *PLACEHOLDERS}) > 10


def test_a_script_without_spaces_is_joined_by_its_own_marks():
    pairs = [
        Pair(f"{zh}{end}。", f"{en} {word}.")
        for zh, en in [("我", "I"), ("你", "You")]
        for end, word in [("吃", "eat"), ("走", "go")]
    ]
    sources = {pair.source for pair in variations(pairs[0], Corpus.of(pairs * 5), 2000)}
    assert {"你走，我吃。", "我吃你走"} <= sources


def test_the_record_has_words_in_their_usual_case_and_no_name_seen_once():
    known = record_known_words(*count_words(CORPUS), None, None)
    assert known.copies_names
    assert known.words >= {"el", "niño", "Londres"}
    assert "Ana" in known.names
    assert not {"Zoraida", "zoraida"} & (known.words | known.names)
    assert {"the", "water"} <= known.target_markers
    assert "London" in known.target_capitals
    assert type(known).parse(known.serialize()) == known


def test_a_corpus_that_translates_its_capitalised_words_copies_no_names():
    nouns = [
        Pair(f"Ich sehe das {noun}.", f"I see the thing {number}.")
        for number, noun in enumerate(["Haus", "Buch", "Auto", "Kind", "Pferd", "Brot", "Boot"])
    ]
    known = record_known_words(*count_words([*nouns, Pair("Ich sehe Anna.", "I see Anna.")]), None, None)
    assert not known.copies_names
    assert "Haus" in known.words


def test_fine_tuning_adds_to_the_record():
    earlier = record_known_words(*count_words(CORPUS), None, None)
    known = record_known_words(*count_words([Pair("Abre la Válvula.", "Open the valve.")]), None, earlier)
    assert known.copies_names
    assert known.words == earlier.words | {"abre", "Válvula"}
    assert known.names == earlier.names
