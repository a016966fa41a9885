"""Sets a training run up: checks the input, then starts a run or takes one up again."""

import json
import logging
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import torch

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.bundle.storage import remove_leftovers
from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import Model, load_checkpoint
from edgenmt.toolkit.data.dataset import Dataset, load_dataset
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.model.shortlist import learn_shortlist
from edgenmt.toolkit.model.vocabulary import grow_model, learn_tokenizer
from edgenmt.toolkit.training.distributed import Team, join_team
from edgenmt.toolkit.training.metrics import DevScore
from edgenmt.toolkit.training.presets import PRESETS
from edgenmt.toolkit.training.recipe import Recipe, fit_recipe
from edgenmt.toolkit.training.resume import find_earlier_run, init_fingerprint, require_same_data, resumed_settings
from edgenmt.toolkit.training.run_store import Record, RunWriter, Saver, read_progress
from edgenmt.toolkit.training.settings import TrainingSettings
from edgenmt.toolkit.training.step import require_precision
from edgenmt.toolkit.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(settings: TrainingSettings) -> DevScore:
    """Train a model into `settings.out`, and return the dev score of the weights kept there."""
    started = time.monotonic()
    # Denormal gradients slow a CPU several times over. Threads inherit the mode, so this comes before any start.
    torch.set_flush_denormal(True)
    if settings.threads:
        torch.set_num_threads(settings.threads)
    with join_team(settings.device) as team:
        require_precision(settings.precision, team.device)
        record = find_earlier_run(settings) if team.is_leader or settings.resume else None
        if team.is_leader:
            remove_leftovers(settings.out)
        team.require_same("saved run", repr(record and (record.status, record.steps_done)).encode())
        try:
            return _resume(settings, record, team) if record else _start(settings, team, started)
        except RuntimeError as error:
            # Only CUDA's has a class of its own.
            if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
                raise
            raise TrainingError(f"{team.device} ran out of memory; lower --batch-tokens or --hidden-size") from error


def rehearse(settings: TrainingSettings) -> str:
    """Read and clean the text as `train` would, and write nothing. Returns a line for each part."""
    dataset = load_dataset(settings, load_for_fine_tuning(settings, settings.init).info if settings.init else None)
    parts = {"training": dataset.training, "dev": dataset.dev}
    return "\n".join(f"{name}: {len(pairs):,} pairs, SHA-256 {pairs.fingerprint()}" for name, pairs in parts.items())


def _start(settings: TrainingSettings, team: Team, started: float) -> DevScore:
    earlier = load_for_fine_tuning(settings, settings.init) if settings.init else None
    dataset = load_dataset(settings, earlier.info if earlier else None)
    torch.manual_seed(settings.seed)
    model = adapt_model(earlier, settings, dataset) if earlier else new_model(settings, dataset)
    # A list from the fine-tuning corpus alone would ban most of what the model knows.
    if team.is_leader and (model.shortlist or not earlier):
        model = replace(model, shortlist=learn_shortlist(model.tokenizer, dataset.training, model.shortlist))
    recipe = fit_recipe(settings, model.tokenizer, dataset.training, team.size)
    fingerprints = dataset.fingerprints() | init_fingerprint(settings)
    _agree_on(model, settings, recipe, fingerprints, team)
    saver = Saver(RunWriter(settings, recipe, fingerprints), settings.out, saved_step=None)
    return Trainer(model, dataset, settings, recipe, team, saver, started).run()


def _resume(settings: TrainingSettings, record: Record, team: Team) -> DevScore:
    model = load_checkpoint(settings.out)
    settings = resumed_settings(settings, record, model.info)
    dataset = load_dataset(settings, model.info if settings.init else None)
    require_same_data(settings, record, dataset.fingerprints())
    if record.status == "finished" and record.best:
        logger.info(f"the run in {settings.out} has already finished")
        return record.best
    state, tensors = read_progress(settings.out)
    _agree_on(model, settings, record.recipe, record.fingerprints, team)
    saver = Saver(RunWriter(settings, record.recipe, record.fingerprints), settings.out, state.step)
    trainer = Trainer(model, dataset, settings, record.recipe, team, saver, time.monotonic())
    trainer.restore(state, tensors)
    del tensors
    return trainer.run()


def _agree_on(
    model: Model, settings: TrainingSettings, recipe: Recipe, fingerprints: Mapping[str, str], team: Team
) -> None:
    """Each process reads the text and learns the vocabulary for itself, so they must be seen to match."""
    shared = [asdict(model.info), asdict(recipe), settings.seed, settings.max_steps, settings.max_minutes]
    team.require_same("data", json.dumps(fingerprints).encode())
    team.require_same("settings", json.dumps([*shared, settings.precision, settings.save_minutes]).encode())
    team.require_same("vocabulary", model.tokenizer.content)
    parameters = sum(parameter.numel() for parameter in model.network.parameters())
    logger.info(
        f"{model.info.architecture} model, {parameters / 1e6:.1f}M parameters, "
        f"target vocabulary {len(model.tokenizer.target.tokens):,}; on {team.device.type} in {settings.precision}"
        + (f", in {team.size} processes" if team.size > 1 else "")
    )


def new_model(settings: TrainingSettings, dataset: Dataset) -> Model:
    preset = PRESETS[settings.preset]
    architecture, size = settings.arch or preset.architecture, settings.hidden_size or preset.hidden_size
    longest = settings.max_word_length or preset.max_word_length
    tokenizer = learn_tokenizer(architecture, dataset.training, settings.vocab_size, longest)
    # The course's models are fixed. For `subword`, two directions of half the width translate as well.
    encoder_size = (size + 1) // 2 if architecture == "subword" else size
    network = Seq2Seq(tokenizer, size, encoder_size, size, starts_plain=preset.method.is_course)
    return Model(
        ModelInfo(architecture, dataset.source_language, dataset.target_language, size, size), tokenizer, network
    )


def load_for_fine_tuning(settings: TrainingSettings, folder: Path) -> Model:
    model = load_checkpoint(folder)
    sized_by_preset = settings.preset not in (None, "course") and not settings.hidden_size
    width = PRESETS[settings.preset].hidden_size if sized_by_preset else settings.hidden_size
    for flag, asked, actual, culprit in (
        ("--arch", settings.arch, model.info.architecture, "--arch"),
        ("--hidden-size", width, model.info.hidden_size, "--preset" if sized_by_preset else "--hidden-size"),
    ):
        if asked not in (None, actual):
            raise InputError(f"{folder} has {flag} {actual}, which fine-tuning cannot change; leave out {culprit}")
    return model


def adapt_model(model: Model, settings: TrainingSettings, dataset: Dataset) -> Model:
    info = replace(model.info, source_language=dataset.source_language, target_language=dataset.target_language)
    return replace(model if settings.keep_vocabulary else grow_model(model, dataset.training), info=info)
