"""The entry point of training: loads the data, builds or loads the model, and starts or resumes the loop."""

import json
import logging
import time
from dataclasses import asdict, replace
from pathlib import Path

import torch

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.bundle.storage import remove_leftovers
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.languages import known_language
from edgenmt.toolkit.checkpoint import Model, load_checkpoint, weights_checksum
from edgenmt.toolkit.data.batching import estimate_tokens
from edgenmt.toolkit.data.dataset import Dataset, load_dataset
from edgenmt.toolkit.data.word_counts import record_known_words
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.model.shortlist import learn_shortlist
from edgenmt.toolkit.model.vocabulary import grow_model, learn_tokenizer
from edgenmt.toolkit.training.config import plain_values
from edgenmt.toolkit.training.distributed import ProcessGroup, join_process_group
from edgenmt.toolkit.training.metrics import ValidationScore
from edgenmt.toolkit.training.resume import find_run_to_resume, require_same_data, resumed_settings
from edgenmt.toolkit.training.run_store import RunRecord, read_state
from edgenmt.toolkit.training.settings import TrainingSettings, fit_recipe
from edgenmt.toolkit.training.step import choose_precision
from edgenmt.toolkit.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(settings: TrainingSettings) -> ValidationScore:
    """Train a model into `settings.out`, and return the validation score of the weights kept there."""
    started = time.monotonic()
    # Denormal gradients slow a CPU several times over. Threads inherit the mode, so it is set before any starts.
    torch.set_flush_denormal(True)
    if settings.threads:
        torch.set_num_threads(settings.threads)
    with join_process_group(settings.device) as group:
        choose_precision(settings.precision, group)  # a refusal should not wait for the corpus
        record = find_run_to_resume(settings) if group.rank == 0 or settings.resume else None
        if group.rank == 0:
            remove_leftovers(settings.out)
        group.require_same("saved run", repr(record and (record.status, record.steps_done)).encode())
        try:
            return _resume(settings, record, group) if record else _start(settings, group, started)
        except RuntimeError as error:
            # Running out of CPU memory has no exception class of its own.
            if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
                raise
            raise TrainingError(f"{group.device} ran out of memory; lower --batch-tokens or --hidden-size") from error


def dry_run(settings: TrainingSettings) -> str:
    """Read and clean the text as `train` would, write nothing, and report the size and checksum of each set."""
    dataset = load_dataset(settings, _load_pretrained(settings, settings.init).info if settings.init else None)
    parts = {"training": dataset.training, "dev": dataset.dev}
    return "\n".join(f"{name}: {len(pairs):,} pairs, SHA-256 {pairs.fingerprint()}" for name, pairs in parts.items())


def _start(settings: TrainingSettings, group: ProcessGroup, started: float) -> ValidationScore:
    pretrained = _load_pretrained(settings, settings.init) if settings.init else None
    dataset = load_dataset(settings, pretrained.info, pretrained.replay) if pretrained else load_dataset(settings)
    if pretrained and settings.retention is None and not dataset.has_languages_of(pretrained.info):
        settings = replace(settings, retention=0.0)
    torch.manual_seed(settings.seed)
    model = _adapt_model(pretrained, settings, dataset) if pretrained else _new_model(settings, dataset)
    epoch = dataset.training.resampled()
    # A pretrained model without a shortlist or a record of words gets none: the new corpus lacks most of what it knows.
    if group.rank == 0 and (model.shortlist or not pretrained):
        model = replace(model, shortlist=learn_shortlist(model.tokenizer, epoch, model.shortlist))
    if model.known_words or not pretrained:
        vocabulary = set(model.tokenizer.source.tokens) if model.info.architecture == "word" else None
        model = replace(model, known_words=record_known_words(*dataset.word_counts, vocabulary, model.known_words))
    epoch = dataset.mixed(settings.retention_share).resampled()
    recipe = fit_recipe(settings, len(epoch), estimate_tokens(model.tokenizer, epoch), group.size)
    fingerprints = dataset.fingerprints() | ({"init": weights_checksum(settings.init)} if settings.init else {})
    record = RunRecord(recipe, plain_values(settings), fingerprints)
    _require_same_run(model, settings, record, group)
    if pretrained and not dataset.replay:
        logger.info(f"{settings.init} holds no sample of its text, so give --replay to measure and limit forgetting")
        model = replace(model, replay=None)
    return Trainer(model, dataset, settings, record, group, started).run()


def _resume(settings: TrainingSettings, record: RunRecord, group: ProcessGroup) -> ValidationScore:
    model = load_checkpoint(settings.out)
    settings = resumed_settings(settings, record, model.info)
    # A fine-tuning run may have taken its languages from `--init`, which is not read again.
    source, target = known_language(model.info.source_language), known_language(model.info.target_language)
    if settings.init:
        dataset = load_dataset(replace(settings, src_lang=source, tgt_lang=target), sample=model.replay)
    else:
        dataset = load_dataset(settings)
    require_same_data(settings, record, dataset.fingerprints())
    if record.status == "finished" and record.best:
        logger.info(f"the run in {settings.out} has already finished")
        return record.best
    record = replace(record, settings=plain_values(settings), fingerprints=record.fingerprints | dataset.fingerprints())
    _require_same_run(model, settings, record, group)
    trainer = Trainer(model, dataset, settings, record, group, time.monotonic())
    trainer.restore(*read_state(settings.out))
    return trainer.run()


def _require_same_run(model: Model, settings: TrainingSettings, record: RunRecord, group: ProcessGroup) -> None:
    """Refuse processes whose data, settings or vocabulary differ, since each prepares these for itself."""
    shared = [asdict(model.info), record.recipe, settings.seed, settings.max_steps, settings.max_minutes]
    group.require_same("data", json.dumps(record.fingerprints).encode())
    group.require_same("settings", json.dumps([*shared, settings.precision, settings.save_minutes]).encode())
    group.require_same("vocabulary", model.tokenizer.content)


def _new_model(settings: TrainingSettings, dataset: Dataset) -> Model:
    """Learn a vocabulary from the training pairs, and build a network with random weights for it."""
    architecture = settings.resolve("arch")
    size = settings.resolve("hidden_size")
    info = ModelInfo(architecture, dataset.source_language, dataset.target_language, size, size)
    tokenizer = learn_tokenizer(
        architecture, dataset.training.resampled(), settings.vocab_size, settings.resolve("max_word_length")
    )
    # CS224n fixes the encoder of `word` and `char`. For `subword`, half the width translates as well, and is faster.
    encoder_size = (size + 1) // 2 if architecture == "subword" else size
    return Model(info, tokenizer, Seq2Seq(tokenizer, size, encoder_size, size, plain_init=settings.preset == "course"))


def _load_pretrained(settings: TrainingSettings, folder: Path) -> Model:
    """Load the checkpoint to fine-tune, refusing settings that ask for another architecture or width."""
    model = load_checkpoint(folder)
    sized_by_preset = settings.preset not in (None, "course") and not settings.hidden_size
    width = settings.resolve("hidden_size") if sized_by_preset else settings.hidden_size
    for flag, asked, actual, culprit in (
        ("--arch", settings.arch, model.info.architecture, "--arch"),
        ("--hidden-size", width, model.info.hidden_size, "--preset" if sized_by_preset else "--hidden-size"),
    ):
        if asked not in (None, actual):
            raise InputError(f"{folder} has {flag} {actual}, which fine-tuning cannot change; leave out {culprit}")
    return model


def _adapt_model(model: Model, settings: TrainingSettings, dataset: Dataset) -> Model:
    """Give a pretrained model the dataset's languages and, unless told not to, its new tokens."""
    info = replace(model.info, source_language=dataset.source_language, target_language=dataset.target_language)
    if info != model.info:
        before, after = (f"{each.source_language} to {each.target_language}" for each in (model.info, info))
        logger.warning(f"{settings.init} translates {before}, and this run retrains it for {after}")
    return replace(model if settings.keep_vocabulary else grow_model(model, dataset.training), info=info)
