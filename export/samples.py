"""Makes the samples that a bundle is verified with: random inputs and PyTorch's scores for them.

They are drawn from the vocabulary, never from the user's corpus.
"""

import json
import random

import torch
from torch import Tensor

from edgenmt.runtime.bundle.samples import CANDIDATES, Ranking, Sample, SampleStep, SpellingStep
from edgenmt.runtime.text.reserved import BOS, PAD, RESERVED_TOKENS, UNK
from edgenmt.runtime.text.tokenizer import WORD_MARKS, Alphabet, Sentence, Vocabulary
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.batching import make_batch
from edgenmt.toolkit.model.characters import CharacterDecoder

_SOURCE_LENGTHS = (1, 2, 3, 5, 8, 13, 21, 40, 120)
_BEAM = 3
_STEPS = 8
_SPELLING_STEPS = 8
_LISTED = 2 * CANDIDATES  # rounding can move a candidate from just outside the top-k into it


@torch.no_grad()
def make_samples(model: Model) -> bytes:
    rng = random.Random(0)
    return json.dumps([_sample(model, length, rng) for length in _SOURCE_LENGTHS], separators=(",", ":")).encode()


def _sample(model: Model, length: int, rng: random.Random) -> Sample:
    """Score random targets for a random source by teacher forcing, shuffling their beam slots at each step."""
    tokenizer = model.tokenizer
    speller = model.tokenizer.speller
    longest = speller.max_word_length - WORD_MARKS if speller else 0
    source = _sentence(tokenizer.source, speller.source if speller else None, longest, length, rng)
    targets = [
        _sentence(tokenizer.target, speller.target if speller else None, longest, _STEPS, rng) for _ in range(_BEAM)
    ]
    batch = make_batch(tokenizer, [(source, target) for target in targets], torch.device("cpu"))
    outputs = model.network(batch)  # (beam, steps + 1, hidden)
    steps: list[SampleStep] = []
    order: list[int] = []  # the target in each slot
    for step in range(_STEPS + 1):
        before, order = order, rng.sample(range(_BEAM), _BEAM)
        log_probabilities = model.network.log_probabilities(outputs[order, step])
        log_probabilities[:, PAD] = -torch.inf
        steps.append(
            SampleStep(
                tokens=[targets[target].ids[step - 1] if step else BOS for target in order],
                words=[targets[target].tokens[step - 1] if step else "" for target in order],
                parents=[before.index(target) if step else 0 for target in order],
                allowed=[round(score, 6) for score in log_probabilities.logsumexp(dim=1).tolist()],
                best=_ranking(log_probabilities.flatten()),
            )
        )
    decoder = model.network.character_decoder
    spelling = _spelling(decoder, outputs[order[-1], -1], rng) if decoder else []
    return Sample(source_ids=source.ids, source_tokens=source.tokens, steps=steps, spelling=spelling)


def _sentence(
    vocabulary: Vocabulary, alphabet: Alphabet | None, longest: int, length: int, rng: random.Random
) -> Sentence:
    """Make a sentence of random tokens. With an alphabet, half of them are made-up words outside the vocabulary."""
    ids, tokens = [], []
    known = range(len(RESERVED_TOKENS), len(vocabulary.tokens))
    for _ in range(length):
        if alphabet and (not known or rng.random() < 0.5):
            ids.append(UNK)
            tokens.append("".join(rng.choices(alphabet.characters, k=rng.randint(1, min(longest, 12)))))
        else:
            ids.append(rng.choice(known or [UNK]))
            tokens.append(vocabulary.tokens[ids[-1]])
    return Sentence(ids, tokens)


def _spelling(decoder: CharacterDecoder, output: Tensor, rng: random.Random) -> list[SpellingStep]:
    alphabet = range(len(RESERVED_TOKENS), decoder.characters.num_embeddings)
    characters = [BOS, *rng.choices(alphabet or [UNK], k=_SPELLING_STEPS - 1)]
    logits = decoder(torch.tensor([characters]), output.unsqueeze(0))[0] + decoder.unwritable_mask()
    return [SpellingStep(character=read, best=_ranking(row)) for read, row in zip(characters, logits, strict=True)]


def _ranking(scores: Tensor) -> Ranking:
    best = scores.topk(_LISTED)
    return Ranking(ids=best.indices.tolist(), scores=[round(score, 6) for score in best.values.tolist()])
