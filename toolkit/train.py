"""Sets a training run up: checks the input, then makes or loads the model."""

import logging
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.model_info import UNDETERMINED_LANGUAGE, ModelInfo
from edgenmt.toolkit.checkpoint import CHECKPOINT, Model, load_checkpoint
from edgenmt.toolkit.corpus import Pair, hold_out_dev, read_corpus
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.lexicon import learn_shortlist
from edgenmt.toolkit.network import Seq2Seq
from edgenmt.toolkit.recipe import HIDDEN_SIZE, MAX_WORD_LENGTH, fit_recipe
from edgenmt.toolkit.settings import Device, TrainingSettings
from edgenmt.toolkit.trainer import DevScore, Trainer
from edgenmt.toolkit.vocabulary import learn_tokenizer

logger = logging.getLogger(__name__)


def train(settings: TrainingSettings) -> DevScore:
    """Train a model into `settings.out`, and return the dev score of the weights kept there."""
    started = time.monotonic()
    # Denormal gradients slow a CPU several times over. Threads inherit the mode, so this comes before any start.
    torch.set_flush_denormal(True)
    if settings.threads:
        torch.set_num_threads(settings.threads)
    CHECKPOINT.check_destination(settings.out)
    device = _choose_device(settings.device)
    pairs = read_corpus(settings.src, settings.tgt)
    if settings.dev_src and settings.dev_tgt:
        dev_pairs = read_corpus(settings.dev_src, settings.dev_tgt)
    else:
        pairs, dev_pairs = hold_out_dev(pairs, settings.seed)

    torch.manual_seed(settings.seed)
    model = _load_model(settings, settings.init) if settings.init else _new_model(settings, pairs)
    # A list from the fine-tuning corpus alone would ban most of what the model knows.
    if model.shortlist or not settings.init:
        model = replace(model, shortlist=learn_shortlist(model.tokenizer, pairs, model.shortlist))
    recipe = fit_recipe(settings, model.tokenizer, pairs)
    parameters = sum(parameter.numel() for parameter in model.network.parameters())
    logger.info(
        f"{model.info.architecture} model, {model.info.source_language} to {model.info.target_language}, "
        f"{parameters / 1e6:.1f}M parameters, target vocabulary {len(model.tokenizer.target.tokens):,}; "
        f"{len(pairs):,} training pairs, {len(dev_pairs):,} {'given' if settings.dev_src else 'held out'} for dev; "
        f"on {device}"
    )
    try:
        return Trainer(model, settings, recipe, device, started).run(pairs, dev_pairs)
    except RuntimeError as error:
        # Only CUDA's has a class of its own.
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        raise TrainingError(f"{device} ran out of memory; lower --batch-tokens or --hidden-size") from error


def _choose_device(name: Device) -> torch.device:
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("PyTorch sees no CUDA device; install a CUDA build of torch and a driver, or use --device cpu")
    return torch.device("cpu")


def _new_model(settings: TrainingSettings, pairs: Sequence[Pair]) -> Model:
    architecture, size = settings.arch or "subword", settings.hidden_size or HIDDEN_SIZE
    languages = settings.src_lang or _language_of(settings.src), settings.tgt_lang or _language_of(settings.tgt)
    tokenizer = learn_tokenizer(architecture, pairs, settings.vocab_size, settings.max_word_length or MAX_WORD_LENGTH)
    return Model(ModelInfo(architecture, *languages, size, size), tokenizer, Seq2Seq(tokenizer, size, size))


def _load_model(settings: TrainingSettings, folder: Path) -> Model:
    model = load_checkpoint(folder)
    for flag, asked, actual in (
        ("--arch", settings.arch, model.info.architecture),
        ("--hidden-size", settings.hidden_size, model.info.hidden_size),
    ):
        if asked not in (None, actual):
            raise InputError(f"{folder} has {flag} {actual}, which fine-tuning cannot change; leave out {flag}")
    info = replace(
        model.info,
        source_language=settings.src_lang or model.info.source_language,
        target_language=settings.tgt_lang or model.info.target_language,
    )
    return replace(model, info=info)


def _language_of(path: Path) -> str:
    """Corpora are commonly named like train.es."""
    return path.suffix[1:] if re.fullmatch(r"\.[a-z]{2}", path.suffix) else UNDETERMINED_LANGUAGE
