"""Gives a trained model the words and characters of a new corpus. Every old token keeps its id and its weights."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch
from sentencepiece import sentencepiece_model_pb2

from edgenmt.runtime.text.tokenizer import Tokenizer, parse_tokenizer
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.model.vocabulary import learn_tokenizer, sample_pairs

logger = logging.getLogger(__name__)


def grow_model(model: Model, pairs: Sequence[Pair]) -> Model:
    extend = _add_pieces if model.info.architecture == "subword" else _add_words
    content, added = extend(model.tokenizer, pairs)
    if not any(added.values()):
        return model
    logger.info("; ".join(f"new {kind}: {count:,}" for kind, count in added.items() if count))
    tokenizer = parse_tokenizer(model.info.architecture, content)
    network = Seq2Seq(tokenizer, model.info.embedding_size, model.network.encoder_size, model.info.hidden_size)
    weights = model.network.state_dict()
    for name, wanted in network.state_dict().items():
        if missing := len(wanted) - len(old := weights[name]):
            # Like the old rows in size, but near none of them, so that what the model knows still wins.
            weights[name] = torch.cat([old, old.mean(dim=0) + old.std(dim=0) * torch.randn(missing, *old.shape[1:])])
    network.load_state_dict(weights)
    return replace(model, tokenizer=tokenizer, network=network)


def _add_pieces(tokenizer: Tokenizer, pairs: Sequence[Pair]) -> tuple[bytes, dict[str, int]]:
    """New words are built from old pieces. A new character could be too, but from up to four bytes."""
    # An ASCII character is one token either way, and the model may have learnt its byte.
    known, counts = {*tokenizer.target.tokens, *map(chr, range(128))}, Counter[str]()
    for source, target in sample_pairs(pairs):
        if not known.issuperset(text := source + target):
            counts.update(character for character in text if character not in known)
    model = sentencepiece_model_pb2.ModelProto.FromString(tokenizer.content)  # type: ignore[attr-defined]
    lowest = min(piece.score for piece in model.pieces)
    added = sorted(character for character, count in counts.items() if count >= 2)
    for character in added:
        model.pieces.add(piece=character, score=lowest)
    return model.SerializeToString(), {"characters": len(added)}


def _add_words(tokenizer: Tokenizer, pairs: Sequence[Pair]) -> tuple[bytes, dict[str, int]]:
    fields, added = json.loads(tokenizer.content), {}
    learnt = learn_tokenizer(tokenizer.architecture, pairs, None, fields.get("max_word_length", 0))
    for key, tokens in json.loads(learnt.content).items():
        if isinstance(tokens, list):
            known = set(fields[key])
            fields[key] += [token for token in tokens if token not in known]
            added[key.replace("_", " ")] = len(fields[key]) - len(known)
    return json.dumps(fields, ensure_ascii=False).encode(), added
