"""Runs a bundle against PyTorch. The samples are drawn from the vocabulary, never from the user's corpus."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from edgenmt.runtime.backends.base import Backend, Decoding, Hypotheses
from edgenmt.runtime.search.spelling import spell_words
from edgenmt.runtime.text.reserved import BOS, PAD, RESERVED_TOKENS, UNK
from edgenmt.runtime.text.tokenizer import WORD_MARKS, Speller
from edgenmt.runtime.text.vocabularies import Alphabet, Sentence, Vocabulary
from edgenmt.toolkit.batches import make_batch
from edgenmt.toolkit.characters import CharacterDecoder
from edgenmt.toolkit.checkpoint import Model

_SOURCE_LENGTHS = (1, 2, 3, 5, 8, 13, 21)
_BEAM = 3
_STEPS = 8
_CANDIDATES = 5
_TIE = 1e-5  # at the first step, all hypotheses of a sentence are the same


@dataclass(frozen=True)
class Agreement:
    predictions: int
    same_best_token: int
    largest_gap: float  # in log-probability


@torch.no_grad()
def measure_agreement(model: Model, backend: Backend) -> Agreement:
    """Force made-up targets through both, shuffling the beam at each step, and compare what they predict."""
    rng, tokenizer = random.Random(0), model.tokenizer
    speller, size, batch = tokenizer.speller, len(tokenizer.target.tokens), len(_SOURCE_LENGTHS)
    source_alphabet, target_alphabet = (speller.source, speller.target) if speller else (None, None)
    sources = [_sample(tokenizer.source, source_alphabet, length, rng) for length in _SOURCE_LENGTHS]
    targets = [_sample(tokenizer.target, target_alphabet, _STEPS, rng) for _ in range(batch * _BEAM)]
    examples = [(sources[index // _BEAM], target) for index, target in enumerate(targets)]
    outputs = model.network(make_batch(tokenizer, examples, torch.device("cpu")))  # (batch * beam, steps + 1, hidden)

    decoding = backend.encode(tokenizer.pack_sources(sources))
    gaps, same_best = [], 0
    slots = np.zeros(_BEAM, np.int32)  # where each of a sentence's targets sat in the last step
    for step in range(_STEPS + 1):
        order = rng.sample(range(_BEAM), _BEAM)
        rows = [sentence * _BEAM + target for sentence in range(batch) for target in order]
        ids = [targets[row].ids[step - 1] if step else BOS for row in rows]
        words = [targets[row].tokens[step - 1] if step else "" for row in rows]
        if speller:
            ids = [size + index if token == UNK else token for index, token in enumerate(ids)]
        hypotheses = Hypotheses(
            tokens=np.array(ids, np.int32).reshape(batch, _BEAM),
            parents=np.tile(slots[order], (batch, 1)),
            scores=np.zeros((batch, _BEAM), np.float32),
            banned=np.full((batch, _BEAM, 1), PAD, np.int32),
            spellings=speller.target.spell(words) if speller else None,
        )
        found = decoding.step(hypotheses, _CANDIDATES, with_attention=False)
        slots[order] = range(_BEAM)

        expected = model.network.log_probabilities(outputs[rows, step])
        expected[:, PAD] = -torch.inf
        expected = expected.view(batch, -1)
        scores, of_found = torch.from_numpy(found.scores), expected.gather(1, torch.from_numpy(found.ids).long())
        best = expected.topk(_CANDIDATES).values
        gaps += [(scores - of_found).abs().max(), (scores - best).abs().max()]
        same_best += int((of_found[:, 0] >= best[:, 0] - _TIE).sum())
        if speller and model.network.character_decoder:
            gaps.append(_spelling_gap(decoding, speller, model.network.character_decoder, outputs[rows, step]))
    return Agreement(batch * (_STEPS + 1), same_best, float(torch.stack(gaps).max()))


def _sample(vocabulary: Vocabulary, alphabet: Alphabet | None, length: int, rng: random.Random) -> Sentence:
    """Random tokens. With an alphabet, half are made-up words outside the vocabulary."""
    ids, tokens = [], []
    known = range(len(RESERVED_TOKENS), len(vocabulary.tokens))
    for _ in range(length):
        if alphabet and (not known or rng.random() < 0.5):
            ids.append(UNK)
            tokens.append("".join(rng.choices(alphabet.characters, k=rng.randint(1, 12))))
        else:
            ids.append(rng.choice(known or [UNK]))
            tokens.append(vocabulary.tokens[ids[-1]])
    return Sentence(ids, tokens)


def _spelling_gap(decoding: Decoding, speller: Speller, decoder: CharacterDecoder, outputs: Tensor) -> Tensor:
    """How far PyTorch rates any character that the bundle spelled below its own choice."""
    words = spell_words(decoding, speller, np.arange(len(outputs), dtype=np.int32))
    spellings = torch.from_numpy(speller.target.spell(words)).long()
    logits = decoder(spellings[:, :-1], outputs) + decoder.unwritable_mask()
    shortfall: Tensor = logits.amax(dim=2) - logits.gather(2, spellings[:, 1:, None]).squeeze(2)
    # A word of the longest length stops without the graph choosing an end mark.
    return (shortfall * (spellings[:, 1:] != PAD))[:, : speller.max_word_length - WORD_MARKS].max()
