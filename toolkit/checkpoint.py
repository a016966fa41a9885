"""Saves and loads checkpoints: a trained model as JSON, safetensors and its tokeniser. Nothing is pickled."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from edgenmt.runtime.bundle.known_words import KNOWN_WORDS_FILE, KnownWords
from edgenmt.runtime.bundle.model_info import ModelInfo, read_model
from edgenmt.runtime.bundle.shortlist import SHORTLIST_FILE, Shortlist
from edgenmt.runtime.bundle.storage import FolderFormat
from edgenmt.runtime.text.tokenizer import Tokenizer, tokenizer_file
from edgenmt.toolkit.data.corpus import Corpus
from edgenmt.toolkit.data.replay import REPLAY_FILE, parse_replay, serialize_replay
from edgenmt.toolkit.errors import CheckpointError
from edgenmt.toolkit.model.seq2seq import Seq2Seq

CHECKPOINT = FolderFormat("checkpoint", "checkpoint.json", 3, "edgenmt train", CheckpointError)
_WEIGHTS_FILE = "weights.safetensors"


@dataclass(frozen=True)
class Model:
    """A PyTorch model with all that goes with it: its description, tokeniser, shortlist, words and replay sample."""

    info: ModelInfo
    tokenizer: Tokenizer
    network: Seq2Seq
    shortlist: Shortlist | None = None
    known_words: KnownWords | None = None
    replay: Corpus | None = None


def save_checkpoint(
    model: Model,
    folder: Path,
    training: Mapping[str, object],
    *,
    fp16: bool = False,
    more_files: Mapping[str, bytes] | None = None,
    keep_others: bool = False,
) -> None:
    """Write a checkpoint folder atomically.

    `training` and `more_files` record the run, and loading the model does not use them. With `keep_others`, files that
    the user put into the folder stay.
    """
    dtype = torch.float16 if fp16 else torch.float32
    weights = {name: tensor.to("cpu", dtype, copy=True) for name, tensor in model.network.state_dict().items()}
    files = {
        _WEIGHTS_FILE: safetensors.torch.save(weights),
        tokenizer_file(model.info.architecture): model.tokenizer.content,
        **(more_files or {}),
    }
    if model.shortlist:
        files[SHORTLIST_FILE] = model.shortlist.serialize()
    if model.known_words:
        files[KNOWN_WORDS_FILE] = model.known_words.serialize()
    if model.replay:
        files[REPLAY_FILE] = serialize_replay(model.replay)
    fields = {**asdict(model.info), "encoder_size": model.network.encoder_size, "training": training}
    with CHECKPOINT.stage(folder, fields, files, keep_others=keep_others):
        pass


def load_checkpoint(folder: Path) -> Model:
    """Load a checkpoint, with its network in fp32 on the CPU and in evaluation mode."""
    while True:
        index = CHECKPOINT.read_index(folder)
        try:
            return _load(folder, index)
        except CheckpointError:
            if CHECKPOINT.read_index(folder)["files"] == index["files"]:  # else a run has just saved over it
                raise


def weights_checksum(folder: Path) -> str:
    """Return the SHA-256 that a checkpoint records for its weights."""
    return str(CHECKPOINT.read_index(folder)["files"][_WEIGHTS_FILE])


def _load(folder: Path, index: Mapping[str, Any]) -> Model:
    info, tokenizer = read_model(CHECKPOINT, folder, index)
    weights = safetensors.torch.load(CHECKPOINT.read_file(folder, index, _WEIGHTS_FILE))
    try:
        encoder_size = index.get("encoder_size", info.hidden_size)  # version 1 has none
        network = Seq2Seq(tokenizer, info.embedding_size, encoder_size, info.hidden_size)
        network.load_state_dict(weights)
    except (RuntimeError, TypeError, ValueError) as error:
        raise CHECKPOINT.damaged(folder / _WEIGHTS_FILE, f"does not fit {CHECKPOINT.index_file}") from error
    listed = SHORTLIST_FILE in index["files"]
    shortlist = Shortlist.parse(CHECKPOINT.read_file(folder, index, SHORTLIST_FILE)) if listed else None
    listed = KNOWN_WORDS_FILE in index["files"]
    known_words = CHECKPOINT.parse_file(folder, index, KNOWN_WORDS_FILE, KnownWords.parse) if listed else None
    listed = REPLAY_FILE in index["files"]
    replay = CHECKPOINT.parse_file(folder, index, REPLAY_FILE, parse_replay) if listed else None
    return Model(info, tokenizer, network.eval(), shortlist, known_words, replay)
