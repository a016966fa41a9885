"""The model that a run starts from: a new one, or a checkpoint made ready for a new corpus."""

from dataclasses import replace
from pathlib import Path

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import Model, load_checkpoint
from edgenmt.toolkit.data.dataset import Dataset
from edgenmt.toolkit.model.growth import grow_model
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.model.vocabulary import learn_tokenizer
from edgenmt.toolkit.training.presets import PRESETS
from edgenmt.toolkit.training.settings import TrainingSettings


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
