"""Learns a shortlist with IBM Model 1, which gives each target token to the source token that best explains it."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.reserved import RESERVED_TOKENS
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.augmentation import type_carelessly
from edgenmt.toolkit.data.corpus import Pair, shuffled_indexes

# A common token is scored in one packed product for the whole batch, and costs a small part of what an own one does.
_COMMON_TOKENS = 512
_TRANSLATIONS = 12
_LEAST_PROBABILITY = 0.005
_ITERATIONS = 4
_MAX_LINKS = 15_000_000  # between a source and a target token of one pair; bounds time and memory
_CARELESS_SHARE = 0.3
_NO_WORD = ""  # takes the target tokens that translate nothing


def learn_shortlist(tokenizer: Tokenizer, pairs: Sequence[Pair], earlier: Shortlist | None = None) -> Shortlist:
    """`earlier` is the list of the model being fine-tuned. Nothing that it admits is lost."""
    rng, size = random.Random(0), len(tokenizer.target.tokens)
    source_ids, sources, targets, links = {_NO_WORD: 0}, [], [], 0
    sightings: dict[str, int] = {}
    for pair in map(pairs.__getitem__, shuffled_indexes(len(pairs), rng)):
        texts = [pair.source, type_carelessly(pair.source, rng)] if rng.random() < _CARELESS_SHARE else [pair.source]
        variants = [dict.fromkeys(tokenizer.source.encode(text).tokens) for text in texts]
        for token in {token for tokens in variants for token in tokens}:
            sightings[token] = sightings.get(token, 0) + 1
        target = tokenizer.target.encode(pair.target).ids
        for tokens in variants:
            sources.append([0, *(source_ids.setdefault(token, len(source_ids)) for token in tokens)])
            targets.append(target)
            links += len(sources[-1]) * len(target)
        if links > _MAX_LINKS:
            break

    counts = np.bincount(np.concatenate(targets), minlength=size)
    frequent = [token for token in np.argsort(-counts, kind="stable").tolist() if token >= len(RESERVED_TOKENS)]
    frequent = [token for token in frequent[: _COMMON_TOKENS - len(RESERVED_TOKENS)] if counts[token]]
    common = {*range(len(RESERVED_TOKENS)), *frequent, *(earlier.common if earlier else ())}

    translations: dict[str, set[int]] = {}
    tokens_by_id = list(source_ids)
    for source, target_id in _likely_translations(sources, targets, size):
        # The list of a token seen once would give away the words of its sentence.
        if target_id in common or sightings.get(token := tokens_by_id[source], 0) < 2:
            continue
        if len(found := translations.setdefault(token, set())) < _TRANSLATIONS:
            found.add(target_id)
    for token, old in earlier.translations.items() if earlier else ():
        translations.setdefault(token, set()).update(old)
    if earlier:
        # A user's own terms often stand only once. As common tokens they give no pairing away.
        for source_row, target in zip(sources, targets, strict=True):
            read = [tokens_by_id[source] for source in source_row]
            unreached = set(target).difference(common, *(translations.get(token, ()) for token in read))
            common.update(token for token in unreached if tokenizer.target.tokens[token] not in read)
    return Shortlist(sorted(common), {token: sorted(found - common) for token, found in translations.items()})


def _likely_translations(sources: list[list[int]], targets: list[list[int]], size: int) -> list[list[int]]:
    """(source, target) ids, the likeliest first."""
    fan_in = np.repeat([len(source) for source in sources], [len(target) for target in targets])
    keys = np.concatenate(
        [
            np.add.outer(target, np.multiply(source, size)).ravel()
            for source, target in zip(sources, targets, strict=True)
        ]
    )
    entries, entry_of_link = np.unique(keys, return_inverse=True)
    entry_source, starts = entries // size, np.cumsum(fan_in) - fan_in
    probability: NDArray[np.floating] = np.ones(len(entries))
    for _ in range(_ITERATIONS):
        share = probability[entry_of_link]
        share /= np.repeat(np.add.reduceat(share, starts), fan_in)
        expected = np.bincount(entry_of_link, share)
        probability = expected / np.bincount(entry_source, expected)[entry_source]
    order = np.argsort(-probability, kind="stable")[: np.count_nonzero(probability >= _LEAST_PROBABILITY)]
    likely: list[list[int]] = np.stack(np.divmod(entries[order], size), axis=1).tolist()
    return likely
