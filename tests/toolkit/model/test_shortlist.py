import random

from edgenmt.runtime.text.reserved import RESERVED_TOKENS
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.shortlist import learn_shortlist
from edgenmt.toolkit.model.vocabulary import learn_tokenizer


def corpus(words, count=600):
    rng = random.Random(0)
    sentences = [rng.sample(words, 4) for _ in range(count)]
    return [Pair(" ".join(f"s{w}" for w in s), "the " + " ".join(f"t{w}" for w in reversed(s))) for s in sentences]


def learn(monkeypatch, tokenizer, pairs, earlier=None):
    monkeypatch.setattr("edgenmt.toolkit.model.shortlist._COMMON_TOKENS", len(RESERVED_TOKENS) + 1)
    monkeypatch.setattr("edgenmt.toolkit.model.shortlist._TRANSLATIONS", 1)
    shortlist, names = learn_shortlist(tokenizer, pairs, earlier), tokenizer.target.tokens
    assert [names[token] for token in shortlist.common] == [*RESERVED_TOKENS, "the"]
    return shortlist, {word: [names[token] for token in ids] for word, ids in shortlist.translations.items()}


def test_each_word_finds_its_translation_and_a_word_seen_once_gives_nothing_away(monkeypatch):
    pairs = [*corpus(range(40)), Pair("secret", "t1 t2")]
    _, named = learn(monkeypatch, learn_tokenizer("word", pairs, None, 32), pairs)
    assert named == {f"s{word}": [f"t{word}"] for word in range(40)}


def test_fine_tuning_adds_and_never_takes_away(monkeypatch):
    first, second = corpus(range(20)), [*corpus(range(20, 40)), *[Pair("s0", "t39")] * 2]
    tokenizer = learn_tokenizer("word", first + second, None, 32)
    earlier, _ = learn(monkeypatch, tokenizer, first)
    _, named = learn(monkeypatch, tokenizer, second, earlier)
    assert sorted(named.pop("s0")) == ["t0", "t39"]
    assert named == {f"s{word}": [f"t{word}"] for word in range(1, 40)}


def test_fine_tuning_admits_every_term_of_a_glossary_though_each_occurs_once(monkeypatch):
    first, glossary = corpus(range(40)), [Pair(f"term{word}", f"t{word}") for word in range(40)]
    tokenizer = learn_tokenizer("word", first, None, 32)
    shortlist = learn_shortlist(tokenizer, glossary, learn(monkeypatch, tokenizer, first)[0])
    assert {tokenizer.target.encode(pair.target).ids[0] for pair in glossary} <= set(shortlist.common)
    assert not any(set(ids) & set(shortlist.common) for ids in shortlist.translations.values())


def test_fine_tuning_on_a_large_corpus_does_not_make_its_rare_words_common(monkeypatch):
    first, rare = corpus(range(40)), [Pair(f"term{word}", f"the t{word}") for word in range(40)]
    tokenizer = learn_tokenizer("word", first, None, 32)
    earlier, _ = learn(monkeypatch, tokenizer, first)
    monkeypatch.setattr("edgenmt.toolkit.model.shortlist.MAX_LINKS", 50)
    assert learn_shortlist(tokenizer, rare, earlier).common == earlier.common
