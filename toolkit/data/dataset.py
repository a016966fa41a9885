"""Loads a run's training and dev pairs: reads the files, cleans them, and settles the two languages."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.io.columns import ReadOptions, language_from_suffix
from edgenmt.runtime.io.text_files import excerpt, open_file_or_pipe
from edgenmt.runtime.languages import UNDETERMINED_LANGUAGE, known_language, primary_language
from edgenmt.toolkit.data.cleaning import Cleaner, CleaningRules
from edgenmt.toolkit.data.corpus import Corpus, RawPair, hold_out_dev
from edgenmt.toolkit.data.readers.formats import read_aligned_files, read_corpus_file
from edgenmt.toolkit.data.readers.table import is_reversed
from edgenmt.toolkit.data.replay import with_replay
from edgenmt.toolkit.data.word_counts import WordCounts, count_words
from edgenmt.toolkit.errors import CorpusError
from edgenmt.toolkit.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

_IDENTIFIED_PAIRS = 200  # the size of the sample whose languages are identified
_OLD_DEV_PAIRS = 400  # the most; fine-tuning validates often


@dataclass(frozen=True)
class Dataset:
    """The cleaned training and dev pairs of a run, with their language codes."""

    training: Corpus
    dev: Corpus
    source_language: str
    target_language: str
    replay: Corpus | None = None  # when fine-tuning, pairs of the old domain to train on
    old_dev: Corpus | None = None  # and others, to measure forgetting

    def mixed(self, retention: float) -> Corpus:
        """Return the training pairs, with this share of replayed text."""
        return with_replay(self.training, self.replay, retention) if self.replay and retention else self.training

    def has_languages_of(self, model: ModelInfo) -> bool:
        """Tell whether a model has these languages, or names none."""
        sides = (model.source_language, self.source_language), (model.target_language, self.target_language)
        return all(not known_language(old) or primary_language(old) == primary_language(new) for old, new in sides)

    @cached_property
    def word_counts(self) -> tuple[WordCounts, WordCounts]:
        """The counts of the training text's source words and target words."""
        return count_words(self.training)

    def fingerprints(self) -> dict[str, str]:
        """Return the SHA-256 of each set, by which a resumed run recognises its data."""
        sets = {"training": self.training, "dev": self.dev, "replay": self.replay}
        return {name: pairs.fingerprint() for name, pairs in sets.items() if pairs is not None}


class ModelReadOptions(ReadOptions):
    """Options for reading text in an existing model's languages, which refuse text that is in others.

    A language that `--src-lang` or `--tgt-lang` gives overrides the model's, and is not checked.
    """

    def __init__(self, settings: TrainingSettings, model: Sequence[str], remedy: str) -> None:
        """`model` is its source and target language, and `remedy` ends the error message."""
        super().__init__(settings.src_lang, settings.tgt_lang, settings.column_pair, settings.encoding, settings.quotes)
        self._required = [None if own else known_language(tag) for own, tag in zip(self.languages, model, strict=True)]
        self._model_languages = {primary_language(tag) for tag in model}
        self._complaint = f"but the model translates {' to '.join(model)}; {remedy}"
        super().default_languages(*model)

    def default_languages(self, source: str | None, target: str | None, evidence: str = "going by its header") -> None:
        """Take note of the languages that a file names, refusing them if they are not the model's."""
        for named, required in zip((source, target), self._required, strict=True):
            if named and required and primary_language(named) != primary_language(required):
                direction = f"{source or self.source_language} to {target or self.target_language}"
                raise CorpusError(f"{evidence}, the text is {direction}, {self._complaint}")
        super().default_languages(source, target)

    def note_file_names(self, source: Path | None, target: Path | None) -> None:
        """Take note of the languages in names such as `train.es` and `train.en`, and refuse the model's reversed."""
        tags = [language_from_suffix(path) if path else None for path in (source, target)]
        for side, (path, tag, own) in enumerate(zip((source, target), tags, self._required, strict=True)):
            if tag and own and primary_language(tag) not in self._model_languages:  # `.in` may mean no language
                logger.warning(f"{path} is named as {tag}, but is read as {own}, which the model has on that side")
                tags[side] = None
        names = [f"{path} is named as {tag}" for path, tag in zip((source, target), tags, strict=True) if tag]
        self.default_languages(tags[0], tags[1], f"since {' and '.join(names)}")

    def refuse_if_reversed(self, pairs: Corpus) -> None:
        """Refuse pairs whose sources read as the model's target language, and whose targets as its source language."""
        sample = pairs[:: 1 + len(pairs) // _IDENTIFIED_PAIRS]
        if all(self._required) and is_reversed(list(zip(*sample, strict=True)), self):
            self.default_languages(self.target_language, self.source_language, "going by a language identifier")


def load_dataset(
    settings: TrainingSettings, pretrained: ModelInfo | None = None, sample: Corpus | None = None
) -> Dataset:
    """Read and clean the text that the settings name.

    When fine-tuning, the languages default to `pretrained`'s, and the text to replay defaults to its `sample`.
    """
    model = (pretrained.source_language, pretrained.target_language) if pretrained else (UNDETERMINED_LANGUAGE,) * 2
    remedy = "swap the source and the target, or give --src-lang and --tgt-lang to retrain it for other languages"
    options = ModelReadOptions(settings, model, remedy)
    options.note_file_names(settings.src, settings.tgt)
    if pretrained:
        options.note_file_names(settings.dev_src, settings.dev_tgt)
    dev_files = open_corpus_files(settings.dev_src, settings.dev_tgt, settings.dev_corpus, options)
    pairs = read_training_pairs(settings, options)
    if dev_files:
        # The user chose this dev set, so it loses only the pairs that cannot be scored.
        dev = Cleaner(CleaningRules(settings.max_characters, 0, keep_duplicates=True)).clean(dev_files)
        _warn_of_overlap(pairs, dev)
    first = pairs[0]
    if not dev_files:
        pairs, dev = hold_out_dev(pairs, settings.seed)
    source, target = (tag or UNDETERMINED_LANGUAGE for tag in options.languages)
    logger.info(
        f"{source} to {target}: {len(pairs):,} training pairs, {len(dev):,} {'given' if dev_files else 'held out'} "
        f"for dev; the first pair is {excerpt(*first)}"
    )
    if settings.replay:
        rules = CleaningRules(settings.max_characters, settings.max_length_ratio, keep_duplicates=False)
        sample = Cleaner(rules).clean(open_corpus_files(None, None, settings.replay, options))
        options.refuse_if_reversed(sample)
    elif pretrained and list(map(primary_language, model)) != [primary_language(source), primary_language(target)]:
        sample = None  # the model is being retrained for other languages
    replay, old_dev = hold_out_dev(sample, 0) if sample else (None, None)
    return Dataset(pairs, dev, source, target, replay, old_dev and old_dev[:: 1 + len(old_dev) // _OLD_DEV_PAIRS])


def read_training_pairs(settings: TrainingSettings, options: ModelReadOptions) -> Corpus:
    """Read and clean the pairs of `--src`, `--tgt` and `--corpus`."""
    rules = CleaningRules(settings.max_characters, settings.max_length_ratio, settings.keep_duplicates)
    pairs = Cleaner(rules).clean(
        open_corpus_files(settings.src, settings.tgt, settings.corpus, options), settings.file_weights
    )
    options.refuse_if_reversed(pairs)
    return pairs


def open_corpus_files(
    source: Path | None, target: Path | None, paths: Sequence[Path], options: ReadOptions
) -> list[tuple[str, Iterable[RawPair]]]:
    """Check that each file opens, and return its name with a lazy reader of its pairs."""
    for path in (source, target, *paths):
        if path and not path.is_fifo():  # a mistyped name should not wait for millions of pairs to be read
            open_file_or_pipe(path).close()
    aligned = [(str(source), read_aligned_files(source, target, options))] if source and target else []
    return [*aligned, *((str(path), read_corpus_file(path, options)) for path in paths)]


def _warn_of_overlap(training: Corpus, dev: Corpus) -> None:
    sources = {pair.source for pair in dev}
    shared = {pair.source for pair in training if pair.source in sources}
    if leaked := [pair.source for pair in dev if pair.source in shared]:
        logger.warning(
            f"{len(leaked):,} of the {len(dev):,} dev sentences are in the training set too, such as "
            f"{excerpt(leaked[0])}; dev scores will look better than the model is, so take them out of one"
        )
