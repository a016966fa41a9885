"""Small models for tests, and a made-up language pair for them to learn."""

import itertools
import random
from pathlib import Path

import torch

from edgenmt.runtime.model_info import ModelInfo
from edgenmt.runtime.text.reserved import EOS, UNK
from edgenmt.toolkit.checkpoint import Model, save_checkpoint
from edgenmt.toolkit.corpus import Pair
from edgenmt.toolkit.network import Seq2Seq
from edgenmt.toolkit.vocabulary import learn_tokenizer

ROOT = Path(__file__).parent.parent
STARTER = ROOT / "examples" / "starter-es-en"
ARCHITECTURES = ["subword", "word", "char"]

_SUBJECTS = {"El niño": "The boy", "La mujer": "The woman", "Un perro": "A dog", "Mi amigo": "My friend"}
_VERBS = {"ve": "sees", "quiere": "wants", "busca": "seeks", "tiene": "has"}
_OBJECTS = {"agua": "water", "pan": "bread", "una casa roja": "a red house", "el libro": "the book", "sal": "salt"}
PAIRS = [
    Pair(f"{subject} {verb} {thing}.", f"{_SUBJECTS[subject]} {_VERBS[verb]} {_OBJECTS[thing]}.")
    for subject, verb, thing in itertools.product(_SUBJECTS, _VERBS, _OBJECTS)
]
random.Random(0).shuffle(PAIRS)

# Mixed lengths, with words and letters that no vocabulary has.
SOURCES = [
    "Un perro quiere una casa roja, pan y agua",
    "sal",
    "El niño ve el libro.",
    "a ß extraordinariamente",
    "Mi amigo tiene \ufdd2",
    "pan pan",
]


def write_corpus(folder, pairs, name="train"):
    paths = folder / f"{name}.es", folder / f"{name}.en"
    for side, path in enumerate(paths):
        path.write_text("".join(f"{pair[side]}\n" for pair in pairs), encoding="utf-8")
    return paths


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


def as_read_by(reference, sentence):
    return sentence.tokens if reference.architecture == "char" else sentence.ids
