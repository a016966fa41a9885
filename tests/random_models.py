"""Makes the models that tests share. `python -m tests.random_models FOLDER` does it ahead, for use without torch."""

import sys
from pathlib import Path

import torch

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime.model_info import ModelInfo
from edgenmt.runtime.text.reserved import EOS, UNK
from edgenmt.toolkit.checkpoint import Model, save_checkpoint
from edgenmt.toolkit.corpus import Pair
from edgenmt.toolkit.network import Seq2Seq
from edgenmt.toolkit.vocabulary import learn_tokenizer
from tests.tiny_models import ARCHITECTURES, PAIRS, STARTER


def save_random_model(folder, architecture, pairs=PAIRS, seed=0):
    """Weights large enough that every term matters, and sizes that differ so that no mix-up can hide."""
    tokenizer = learn_tokenizer(architecture, pairs, 330, max_word_length=9)
    embedding_size, hidden_size = 12 if architecture == "subword" else 10, 12
    torch.manual_seed(seed)
    network = Seq2Seq(tokenizer, embedding_size, hidden_size)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.uniform_(-0.1, 0.1).mul_(2 if "convolution" in name else 7)
        # So that searches end, and meet unknown words, at varied steps.
        network.vocabulary.weight[[UNK, EOS]] *= 2.5
        if network.character_decoder:
            network.character_decoder.projection.weight[EOS] *= 3
    save_checkpoint(
        Model(ModelInfo(architecture, "es", "en", embedding_size, hidden_size), tokenizer, network), folder, {}
    )
    return folder


def export_test_models(folder):
    corpora = {name: (name, PAIRS) for name in ARCHITECTURES}
    corpora |= {f"{name}-of-two-words": (name, [Pair("sal pan", "x y")] * 2) for name in ("word", "char")}
    for name, (architecture, pairs) in corpora.items():
        checkpoint = save_random_model(folder / name / "checkpoint", architecture, pairs)
        for precision in ("fp32", "fp16"):
            export_bundle(checkpoint, folder / name / precision, precision)
    export_bundle(STARTER, folder / "starter", "fp32")
    return folder


if __name__ == "__main__":
    export_test_models(Path(sys.argv[1]))
