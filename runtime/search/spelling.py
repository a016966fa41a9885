"""Spells unknown words with the character decoder."""

import numpy as np

from edgenmt.runtime.arrays import Ints
from edgenmt.runtime.backends.base import Feed
from edgenmt.runtime.text.reserved import BOS, EOS
from edgenmt.runtime.text.tokenizer import WORD_MARKS, Speller


def spell_words(feed: Feed, speller: Speller, parents: Ints) -> list[str]:
    """Spell greedily, all at once, from these hypotheses of the last step, counted across the batch."""
    words = [""] * len(parents)
    unfinished = np.arange(len(parents))
    characters = np.full(len(parents), BOS, np.int32)
    for position in range(speller.max_word_length - WORD_MARKS):
        characters = feed.spell_step({"characters": characters, "parents": parents}, position == 0)["next_characters"]
        parents = np.flatnonzero(characters != EOS).astype(np.int32)
        if not len(parents):
            break
        unfinished, characters = unfinished[parents], characters[parents]
        for word, character in zip(unfinished.tolist(), characters.tolist(), strict=True):
            words[word] += speller.target.tokens[character]
    return words
