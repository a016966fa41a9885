"""The training and dev pairs of a run."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.io.columns import ReadOptions, language_from_suffix
from edgenmt.runtime.io.text_files import excerpt, open_file_or_pipe
from edgenmt.runtime.languages import UNDETERMINED_LANGUAGE
from edgenmt.toolkit.data.cleaning import Cleaner, CleaningRules
from edgenmt.toolkit.data.corpus import Corpus, RawPair, hold_out_dev
from edgenmt.toolkit.data.readers.formats import read_aligned_files, read_corpus_file
from edgenmt.toolkit.training.settings import TrainingSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    training: Corpus
    dev: Corpus
    source_language: str
    target_language: str

    def fingerprints(self) -> dict[str, str]:
        return {"training": self.training.fingerprint(), "dev": self.dev.fingerprint()}


def load_dataset(settings: TrainingSettings, earlier: ModelInfo | None = None) -> Dataset:
    """`earlier` is the model that the run goes on from, whose languages are the default."""
    reading = ReadOptions(
        settings.src_lang, settings.tgt_lang, settings.column_pair, settings.encoding, settings.quotes
    )
    if earlier:
        reading.default_languages(earlier.source_language, earlier.target_language)
    if settings.src and settings.tgt:
        reading.default_languages(language_from_suffix(settings.src), language_from_suffix(settings.tgt))
    files = open_files(settings.src, settings.tgt, settings.corpus, reading)
    dev_files = open_files(settings.dev_src, settings.dev_tgt, settings.dev_corpus, reading)
    pairs = Cleaner(CleaningRules(settings.max_characters, settings.max_length_ratio, settings.keep_duplicates)).clean(
        files
    )
    if dev_files:
        # The dev set is the user's measure, so it loses only what cannot be scored.
        dev = Cleaner(CleaningRules(settings.max_characters, 0, keep_duplicates=True)).clean(dev_files)
        _warn_of_overlap(pairs, dev)
    first = pairs[0]
    if not dev_files:
        pairs, dev = hold_out_dev(pairs, settings.seed)
    source, target = (tag or UNDETERMINED_LANGUAGE for tag in (reading.source_language, reading.target_language))
    logger.info(
        f"{source} to {target}: {len(pairs):,} training pairs, {len(dev):,} {'given' if dev_files else 'held out'} "
        f"for dev; the first pair is {excerpt(*first)}"
    )
    return Dataset(pairs, dev, source, target)


def open_files(
    source: Path | None, target: Path | None, paths: Sequence[Path], reading: ReadOptions
) -> list[tuple[str, Iterable[RawPair]]]:
    for path in (source, target, *paths):
        if path and not path.is_fifo():  # a mistyped name should not wait for millions of pairs to be read
            open_file_or_pipe(path).close()
    aligned = [(str(source), read_aligned_files(source, target, reading))] if source and target else []
    return [*aligned, *((str(path), read_corpus_file(path, reading)) for path in paths)]


def _warn_of_overlap(training: Corpus, dev: Corpus) -> None:
    sources = {pair.source for pair in dev}
    shared = {pair.source for pair in training if pair.source in sources}
    if leaked := [pair.source for pair in dev if pair.source in shared]:
        logger.warning(
            f"{len(leaked):,} of the {len(dev):,} dev sentences are in the training set too, such as "
            f"{excerpt(leaked[0])}; dev scores will look better than the model is, so take them out of one"
        )
