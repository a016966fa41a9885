"""Builds a bundle's translation memory from corpus files."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from edgenmt.runtime.io.columns import language_from_suffix
from edgenmt.runtime.io.text_files import excerpt
from edgenmt.runtime.languages import primary_language
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.memory import LINE_BREAK, LONGEST_ENTRY, TranslationMemory, exact_key
from edgenmt.runtime.text.normalize import clean_text
from edgenmt.runtime.text.segment import Segmenter
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.cleaning import BROKEN
from edgenmt.toolkit.data.corpus import Corpus, Pair
from edgenmt.toolkit.data.dataset import ModelReadOptions, open_corpus_files
from edgenmt.toolkit.errors import CorpusError
from edgenmt.toolkit.training.settings import TrainingSettings

logger = logging.getLogger(__name__)


def build_memory(model: Model, files: TrainingSettings) -> TranslationMemory:
    """Index the pairs of the settings' files. A source with several translations gets its commonest, or the latest."""
    source_language = primary_language(model.info.source_language)
    named = [path for path in files.corpus if language_from_suffix(path)]
    if len(named) == 2 and not files.src and named[0].stem == named[1].stem:  # as train.es and train.en are
        source, target = sorted(named, key=lambda path: language_from_suffix(path) != source_language)
        files = replace(files, src=source, tgt=target, corpus=tuple(each for each in files.corpus if each not in named))
    languages = model.info.source_language, model.info.target_language
    options = ModelReadOptions(files, languages, "swap the source and the target, or name the columns with --columns")
    options.note_file_names(files.src, files.tgt)
    candidates = defaultdict[str, list[str]](list)
    for source_text, target_text in _entries(files, options):
        candidates[source_text].append(target_text)
    if not candidates:
        raise CorpusError("the memory has no usable pair; give a file with text on both sides")
    translations = {key: Counter(reversed(targets)).most_common(1)[0][0] for key, targets in candidates.items()}
    options.refuse_if_reversed(Corpus.of(map(Pair._make, translations.items())))
    logger.info(f"the memory has {len(translations):,} entries; anyone who has the bundle can read them")
    if disputed := [key for key, targets in candidates.items() if len(set(targets)) > 1]:
        logger.warning(
            f"sources with several translations, which get the commonest or else the last: {len(disputed):,}, "
            f"such as {excerpt(disputed[0], translations[disputed[0]])}"
        )
    detector = Segmenter(model.info, model.tokenizer, model.shortlist, model.known_words).detector
    return TranslationMemory.index(translations, detector.find)


def _entries(files: TrainingSettings, options: ModelReadOptions) -> Iterator[Pair]:
    """Yield each usable pair: its source as it is looked up, and its translation as typed."""
    for name, pairs in open_corpus_files(files.src, files.tgt, files.corpus, options):
        left_out = defaultdict[str, list[int]](list)
        for line, source, target, problem in pairs:
            if len(source) > LONGEST_ENTRY:
                problem = f"a source of over {LONGEST_ENTRY:,} characters"
            elif BROKEN.search(source + target):
                problem = "a NUL or half a character"
            elif not ((source := exact_key(clean_text(source, Deadline(None)).text)) and target.strip()):
                problem = problem or "a blank side"
            if problem:
                left_out[problem].append(line)
            else:  # a translation must not add lines to a text
                yield Pair(source, LINE_BREAK.sub("\n" if "\n" in source else " ", target.strip()))
        for problem, numbers in left_out.items():
            logger.warning(f"{name}: pairs left out for {problem}: {len(numbers):,}, the first at line {numbers[0]:,}")
