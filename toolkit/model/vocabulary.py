"""Learns a model's vocabularies from its training text, and extends them for fine-tuning."""

import io
import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import torch
from sentencepiece import SentencePieceTrainer, sentencepiece_model_pb2

from edgenmt.runtime.text.inline_case import CASE_TAGS, fold
from edgenmt.runtime.text.reserved import BOS, EOS, PAD, PLACEHOLDERS, RESERVED_TOKENS, UNK
from edgenmt.runtime.text.tokenizer import WORD_MARKS, Architecture, Tokenizer, parse_tokenizer
from edgenmt.runtime.text.words import JOINER, split_words
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.errors import CorpusError
from edgenmt.toolkit.model.seq2seq import Seq2Seq

logger = logging.getLogger(__name__)

_BYTE_PIECES = 256
# Past the first of these, the vocabulary grows with the square root of the text, up to the second.
_USUAL_PIECES = 8000
_MAX_PIECES = 16_000
_PIECES_PER_ROOT_BYTE = 2.3
_MAX_WORDS = 50_000
# A piece must be met often enough to be learnt, and in a tiny corpus it must not grow into a whole sentence.
_BYTES_PER_PIECE = 700
# SentencePiece needs several times its text in memory, and this much is ample for a few thousand pieces.
_MAX_SAMPLED_BYTES = 64_000_000
_MAX_UNKNOWN_SHARE = 0.1


def learn_tokenizer(
    architecture: Architecture, pairs: Sequence[Pair], size: int | None, max_word_length: int
) -> Tokenizer:
    """Learn an architecture's vocabularies, each of at most `size` tokens; None fits the size to the corpus."""
    if architecture == "subword":
        return parse_tokenizer(architecture, _learn_pieces(pairs, size))
    longest = max_word_length - WORD_MARKS if architecture == "char" else None
    source, target = (_count_words((pair[side] for pair in pairs), longest) for side in (0, 1))
    fields: dict[str, object] = {"target_words": _common_words(target, size or _MAX_WORDS)}
    if architecture == "word":
        fields["source_words"] = _common_words(source, size or _MAX_WORDS)
    else:
        fields["source_words"] = []  # every source word is embedded from its spelling
        fields["source_characters"] = _characters(source)
        fields["target_characters"] = _characters(target)
        fields["max_word_length"] = max_word_length
    return parse_tokenizer(architecture, json.dumps(fields, ensure_ascii=False).encode())


def _sample_pairs(pairs: Sequence[Pair]) -> Sequence[Pair]:
    """Take evenly spaced pairs, up to about `_MAX_SAMPLED_BYTES` of text."""
    sizes = [len((source + target).encode()) for source, target in pairs[:: 1 + len(pairs) // 1000]]
    return pairs[:: 1 + sum(sizes) * len(pairs) // len(sizes) // _MAX_SAMPLED_BYTES]


def _count_words(texts: Iterable[str], longest: int | None) -> Counter[str]:
    """Count word tokens. Tokenising is slow, so it is done once for each distinct run of text between spaces."""
    counts: Counter[str] = Counter()
    for chunk, count in Counter(chain.from_iterable(map(str.split, texts))).items():
        for word in split_words(chunk, longest):
            counts[word] += count
    return counts


def _learn_pieces(pairs: Sequence[Pair], size: int | None) -> bytes:
    """Train a SentencePiece BPE model on both languages, and return its file's content."""
    sample = [fold(text) for pair in _sample_pairs(pairs) for text in pair]
    characters = {" ", JOINER}
    text_bytes = 0
    for text in sample:
        characters.update(text)
        text_bytes += len(text.encode())
    smallest = len(RESERVED_TOKENS) + len(CASE_TAGS) + _BYTE_PIECES + len(characters)
    if size is None:
        merges = text_bytes // _BYTES_PER_PIECE
        most = min(_MAX_PIECES, max(_USUAL_PIECES, int(_PIECES_PER_ROOT_BYTE * text_bytes**0.5)))
        # Scripts with thousands of characters still need room for pieces.
        size = min(smallest + merges, max(most, smallest + most // 2))
    elif size < smallest:
        raise CorpusError(f"the characters of this corpus alone need {smallest:,} pieces; raise --vocab-size to that")
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=chain(sample, [f" {JOINER}"]),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        byte_fallback=True,
        character_coverage=0.9999,
        split_digits=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,  # `fold` has put in every space
        remove_extra_whitespaces=False,
        required_chars=JOINER,
        max_sentence_length=1 << 18,  # in bytes; the default would skip long lines silently
        user_defined_symbols=[*PLACEHOLDERS, *CASE_TAGS],
        pad_id=PAD,
        unk_id=UNK,
        bos_id=BOS,
        eos_id=EOS,
        minloglevel=2,
    )
    return model.getvalue()


def _common_words(counts: Counter[str], size: int) -> list[str]:
    """Choose the words of a vocabulary, the most frequent first.

    Words seen once are left out to teach the model `<unk>`, unless they are over a tenth of the text.
    """
    singletons = sum(count == 1 for count in counts.values())
    least = 1 if singletons > _MAX_UNKNOWN_SHARE * counts.total() else 2
    words = [word for word, count in counts.items() if count >= least and word not in PLACEHOLDERS]
    # Ties are alphabetical: first-occurrence order would leak the corpus's sentences.
    return sorted(words, key=lambda word: (-counts[word], word))[: size - len(RESERVED_TOKENS)]


def _characters(words: Iterable[str]) -> list[str]:
    return sorted({character for word in words for character in word} - set(PLACEHOLDERS))


def grow_model(model: Model, pairs: Sequence[Pair]) -> Model:
    """Add the new tokens of a fine-tuning corpus to a model. Old tokens keep their ids and weights."""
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
            # New rows are random, with the old rows' mean and deviation, so that known tokens still outscore them.
            weights[name] = torch.cat([old, old.mean(dim=0) + old.std(dim=0) * torch.randn(missing, *old.shape[1:])])
    network.load_state_dict(weights)
    return replace(model, tokenizer=tokenizer, network=network)


def _add_pieces(tokenizer: Tokenizer, pairs: Sequence[Pair]) -> tuple[bytes, dict[str, int]]:
    """Add a piece for each new character seen twice, which would otherwise take up to four byte tokens.

    Return the new SentencePiece model and the number added. New words need nothing: old pieces can build them.
    """
    # An ASCII character is one token either way, and the model may have learnt its byte.
    known = {*tokenizer.target.tokens, *map(chr, range(128))}
    counts: Counter[str] = Counter()
    spell = fold if CASE_TAGS[0] in known else str
    for source, target in _sample_pairs(pairs):
        if not known.issuperset(text := f"{source} {target}"):
            counts.update(character for character in spell(text) if character not in known)
    model = sentencepiece_model_pb2.ModelProto.FromString(tokenizer.content)  # type: ignore[attr-defined]
    lowest = min(piece.score for piece in model.pieces)
    added = sorted(character for character, count in counts.items() if count >= 2)
    for character in added:
        model.pieces.add(piece=character, score=lowest)
    return model.SerializeToString(), {"characters": len(added)}


def _add_words(tokenizer: Tokenizer, pairs: Sequence[Pair]) -> tuple[bytes, dict[str, int]]:
    """Append new words and characters to a vocabulary file. Return it, and the number added to each list."""
    fields = json.loads(tokenizer.content)
    added = {}
    learnt = learn_tokenizer(tokenizer.architecture, pairs, None, fields.get("max_word_length", 0))
    for key, tokens in json.loads(learnt.content).items():
        if isinstance(tokens, list):
            known = set(fields[key])
            fields[key] += [token for token in tokens if token not in known]
            added[key.replace("_", " ")] = len(fields[key]) - len(known)
    return json.dumps(fields, ensure_ascii=False).encode(), added
