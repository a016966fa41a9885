"""Makes the models that tests share. `python -m tests.random_models FOLDER` does it ahead, for use without torch."""

import random
import sys
from pathlib import Path
from unittest import mock

import torch

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.text.reserved import EOS, RESERVED_TOKENS, UNK
from edgenmt.toolkit.checkpoint import Model, save_checkpoint
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.model.vocabulary import learn_tokenizer
from edgenmt.toolkit.training.settings import TrainingSettings
from tests.tiny_models import ARCHITECTURES, MEMORY, PAIRS, REVERSE_STARTER, SOURCES, STARTER, write_corpus

# Widths of the embeddings, encoder and decoder, on both sides of the native kernel's multiples of 64.
ODD_SIZES = [(65, 67, 65), (130, 1, 63), (129, 64, 70)]


def save_random_model(folder, architecture, pairs=PAIRS, seed=0, sizes=None):
    """Weights large enough that every term matters, and sizes that differ so that no mix-up can hide."""
    tokenizer = learn_tokenizer(architecture, pairs, 330, max_word_length=9)
    embedding_size, encoder_size, hidden_size = sizes or ((12, 7, 12) if architecture == "subword" else (10, 12, 12))
    torch.manual_seed(seed)
    network = Seq2Seq(tokenizer, embedding_size, encoder_size, hidden_size)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.uniform_(-0.1, 0.1).mul_(2 if "convolution" in name else 7 * (12 / hidden_size) ** 0.5)
        # So that searches end, and meet unknown words, at varied steps.
        network.vocabulary.weight[[UNK, EOS]] *= 2.5
        if network.character_decoder:
            network.character_decoder.projection.weight[EOS] *= 3
    info, shortlist = ModelInfo(architecture, "es", "en", embedding_size, hidden_size), random_shortlist(tokenizer)
    save_checkpoint(Model(info, tokenizer, network, shortlist), folder, {})
    return folder


def random_shortlist(tokenizer):
    rng, others = random.Random(0), range(len(RESERVED_TOKENS), len(tokenizer.target.tokens))
    common = sorted(rng.sample(others, len(others) // 8))
    rare = sorted(set(others) - set(common))
    read = sorted({token for text in SOURCES for token in tokenizer.source.encode(text).tokens})
    translations = {token: sorted(rng.sample(rare, min(len(rare), rng.randint(0, 2)))) for token in read}
    return Shortlist([*range(len(RESERVED_TOKENS)), *common], translations)


def export_test_models(folder):
    corpora = {name: (name, PAIRS) for name in ARCHITECTURES}
    corpora |= {f"{name}-of-two-words": (name, [Pair("sal pan", "x y")] * 2) for name in ("word", "char")}
    for name, (architecture, pairs) in corpora.items():
        checkpoint = save_random_model(folder / name / "checkpoint", architecture, pairs)
        for precision in ("fp32", "fp16", "int8"):
            for pays, suffix in ((False, ""), (True, "-shortlist")):
                with mock.patch("edgenmt.export.exporter.shortlist_pays", return_value=pays):
                    export_bundle(checkpoint, folder / name / f"{precision}{suffix}", precision)
    for name, sizes in zip(ARCHITECTURES, ODD_SIZES, strict=True):
        checkpoint = save_random_model(folder / f"{name}-of-odd-sizes" / "checkpoint", name, sizes=sizes)
        with mock.patch("edgenmt.export.exporter.shortlist_pays", return_value=True):
            export_bundle(checkpoint, checkpoint.with_name("int8-shortlist"), "int8")
    export_bundle(STARTER, folder / "starter", "fp32")
    export_bundle(STARTER, folder / "int8-starter", "int8")
    export_bundle(REVERSE_STARTER, folder / "int8-reverse-starter", "int8")
    source, target = write_corpus(folder, MEMORY)
    export_bundle(STARTER, folder / "memory", "int8", TrainingSettings(src=source, tgt=target))
    return folder


if __name__ == "__main__":
    export_test_models(Path(sys.argv[1]))
