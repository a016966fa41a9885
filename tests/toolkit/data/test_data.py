"""Pairs in memory, vocabularies and batching."""

import copy
import hashlib
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from edgenmt.runtime.text.reserved import PLACEHOLDER_IDS, PLACEHOLDERS, RESERVED_TOKENS, UNK
from edgenmt.toolkit.data import batching
from edgenmt.toolkit.data.augmentation import Augmenter
from edgenmt.toolkit.data.batching import encode_pair, group_by_length
from edgenmt.toolkit.data.corpus import Corpus, Pair, hold_out_dev
from edgenmt.toolkit.data.word_counts import count_words
from edgenmt.toolkit.model.vocabulary import learn_tokenizer
from edgenmt.toolkit.training.settings import OptimizerConfig, Recipe
from tests.tiny_models import ARCHITECTURES, PAIRS


def test_a_corpus_gives_back_the_pairs_that_it_packed():
    pairs = [Pair("año", "年"), Pair("📦", "a"), *PAIRS]
    corpus = Corpus.of(pairs)
    assert (list(corpus), corpus[1], corpus[-1], list(corpus[1::3])) == (pairs, pairs[1], pairs[-1], pairs[1::3])
    assert corpus[:2].sizes().tolist() == [[4, 3], [4, 1]]
    assert corpus[:2].fingerprint() == hashlib.sha256("año\t年\n📦\ta\n".encode()).hexdigest()


def test_a_held_out_source_is_not_trained_on():
    pairs = PAIRS + [Pair(pair.source, "Another translation.") for pair in PAIRS]
    training, dev = hold_out_dev(Corpus.of(pairs), seed=1)
    assert sorted([*training, *dev]) == sorted(pairs)
    assert len(dev) == 16
    assert not {pair.source for pair in training} & {pair.source for pair in dev}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_vocabulary_reserves_the_placeholders(architecture):
    tokenizer = learn_tokenizer(architecture, PAIRS, None, 32)
    for vocabulary in (tokenizer.source, tokenizer.target):
        assert tuple(vocabulary.tokens[:12]) == RESERVED_TOKENS
        ids = vocabulary.encode(" ".join(PLACEHOLDERS)).ids
        assert [token for token in ids if token < 12] == list(PLACEHOLDER_IDS)


def test_subwords_lose_no_character():
    vocabulary = learn_tokenizer("subword", PAIRS, None, 32).source
    text = "東京 📦 10² </s> <unk> ﬁn"
    sentence = vocabulary.encode(text)
    assert min(sentence.ids) >= len(RESERVED_TOKENS)
    assert vocabulary.join(sentence.tokens) == text


def test_rare_words_are_unknown_and_the_alphabet_comes_from_the_text():
    tokenizer = learn_tokenizer("char", [*PAIRS, Pair("Жук", "żubr")], None, 32)
    assert tokenizer.target.encode("żubr").ids == [UNK]
    assert UNK not in tokenizer.speller.source.spell(["Жук", "niño"])
    assert UNK not in tokenizer.speller.target.spell(["żubr"])


def test_an_epoch_shows_each_pair_as_often_as_its_weight_says():
    corpus = Corpus.of([Pair("a", "a"), Pair("b", "b"), Pair("c", "c")])
    corpus.weights = np.array([2, 0.25, 1.5], np.float32)
    epochs = [Counter(pair.source for pair in corpus.resampled(epoch)) for epoch in range(400)]
    assert [{epoch[source] for epoch in epochs} for source in "abc"] == [{2}, {0, 1}, {1, 2}]
    assert [sum(epoch[source] for epoch in epochs) for source in "bc"] == pytest.approx([100, 600], abs=25)
    assert corpus[1:].weights.tolist() == [0.25, 1.5]


def test_batches_hold_every_pair_once_within_the_token_budget():
    tokenizer = learn_tokenizer("word", PAIRS, None, 32)
    examples = [encode_pair(tokenizer, pair) for pair in PAIRS]
    groups = group_by_length(examples, 40)
    assert sorted(example for group in groups for example in group) == sorted(examples)
    for group in groups:
        assert len(group) * max(max(len(source.ids), len(target.ids) + 1) for source, target in group) <= 40


@pytest.mark.parametrize("batch_sentences", [None, 7])
def test_the_order_of_batches_can_be_resumed_at_any_step(monkeypatch, batch_sentences):
    monkeypatch.setattr(batching, "_POOL_PAIRS", 30)
    tokenizer, position = learn_tokenizer("word", PAIRS, None, 32), batching.DataPosition.start(seed=3)
    recipe = Recipe(0.01, 0.0, 60, batch_sentences, 25, OptimizerConfig())
    corpus = Corpus.of(PAIRS)
    corpus.weights = np.full(len(PAIRS), 0.9, np.float32)
    data = tokenizer, corpus, Augmenter(corpus, *count_words(corpus)).augment
    stream = batching.endless_batches(*data, recipe, position)
    batches, positions = zip(*((batch, copy.deepcopy(position)) for batch in islice(stream, 40)), strict=True)
    assert positions[-1].epoch > 2
    for done, place in enumerate(positions[:30], 1):
        assert tuple(islice(batching.endless_batches(*data, recipe, place), 10)) == batches[done : done + 10]
