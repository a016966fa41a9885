"""Learns the lexical shortlist: the target tokens worth scoring for each source token, by IBM Model 1."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.reserved import RESERVED_TOKENS
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.augmentation import add_typing_noise
from edgenmt.toolkit.data.corpus import Pair, shuffled_indexes

# Common tokens are on every sentence's list. One matmul scores them for a whole batch, so they are cheap.
_COMMON_TOKENS = 512
_TRANSLATIONS = 12  # the most for one source token
_LEAST_PROBABILITY = 0.005
_ITERATIONS = 4
_MAX_LINKS = 15_000_000  # between a source and a target token of one pair; bounds time and memory
_NOISY_SHARE = 0.3  # of sources, which are also counted with typing noise
_NULL_WORD = ""  # aligned with the target tokens that translate nothing


def learn_shortlist(tokenizer: Tokenizer, pairs: Sequence[Pair], earlier: Shortlist | None = None) -> Shortlist:
    """Learn a shortlist from the pairs. When fine-tuning, it also keeps every token of the `earlier` one."""
    rng = random.Random(0)
    size = len(tokenizer.target.tokens)
    source_ids = {_NULL_WORD: 0}
    sources, targets = [], []
    links = 0
    sightings: Counter[str] = Counter()
    for pair in map(pairs.__getitem__, shuffled_indexes(len(pairs), rng)):
        texts = [pair.source, add_typing_noise(pair.source, rng)] if rng.random() < _NOISY_SHARE else [pair.source]
        variants = [dict.fromkeys(tokenizer.source.encode(text).tokens) for text in texts]
        sightings.update({token for tokens in variants for token in tokens})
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
        if target_id in common or sightings[token := tokens_by_id[source]] < 2:
            continue
        if len(found := translations.setdefault(token, set())) < _TRANSLATIONS:
            found.add(target_id)
    for token, old in earlier.translations.items() if earlier else ():
        translations.setdefault(token, set()).update(old)
    if earlier:
        # A user's own terms often occur only once. As common tokens they stay reachable, and reveal no sentence.
        for source_row, target in zip(sources, targets, strict=True):
            read = [tokens_by_id[source] for source in source_row]
            unreached = set(target).difference(common, *(translations.get(token, ()) for token in read))
            common.update(token for token in unreached if tokenizer.target.tokens[token] not in read)
    return Shortlist(sorted(common), {token: sorted(found - common) for token, found in translations.items()})


def _likely_translations(sources: list[list[int]], targets: list[list[int]], size: int) -> list[list[int]]:
    """Fit IBM Model 1 by EM, and return the likely [source id, target id] pairs, the likeliest first."""
    fan_in = np.repeat([len(source) for source in sources], [len(target) for target in targets])
    sentences = zip(sources, targets, strict=True)
    keys = np.concatenate([np.add.outer(target, np.multiply(source, size)).ravel() for source, target in sentences])
    entries, entry_of_link = np.unique(keys, return_inverse=True)
    entry_source = entries // size
    starts = np.cumsum(fan_in) - fan_in
    probability: NDArray[np.floating] = np.ones(len(entries))
    for _ in range(_ITERATIONS):
        share = probability[entry_of_link]
        share /= np.repeat(np.add.reduceat(share, starts), fan_in)
        expected = np.bincount(entry_of_link, share)
        probability = expected / np.bincount(entry_source, expected)[entry_source]
    order = np.argsort(-probability, kind="stable")[: np.count_nonzero(probability >= _LEAST_PROBABILITY)]
    likely: list[list[int]] = np.stack(np.divmod(entries[order], size), axis=1).tolist()
    return likely
