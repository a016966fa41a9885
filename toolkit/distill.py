"""Rewrites a corpus in a teacher's words. They vary less than people's, so a small model learns them better."""

import json
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path

from sacrebleu.metrics.chrf import CHRF

from edgenmt.runtime.assembly import alternatives
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.columns import ReadOptions, language_from_suffix
from edgenmt.runtime.io.output import open_output
from edgenmt.runtime.io.text_files import excerpt, iter_lines
from edgenmt.runtime.languages import UNDETERMINED_LANGUAGE, primary_language
from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.translator import Translator
from edgenmt.toolkit.data.cleaning import Cleaner, CleaningRules
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.data.dataset import open_files
from edgenmt.toolkit.errors import CorpusError
from edgenmt.toolkit.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

_LOG_SECONDS = 30
_HARMLESS_WARNING = "ambiguous_number"


def require_distillable(text: TrainingSettings | None, monolingual: Sequence[Path], out: Path) -> None:
    if not (text or monolingual):
        raise InputError("the teacher needs text to translate; give --corpus, --src and --tgt, or --monolingual")
    if out.suffix.lower() != ".jsonl":
        raise InputError(f"--out is {out}, but the pairs are written as JSON Lines; give a name that ends in .jsonl")
    inputs = [*monolingual, *((text.src, text.tgt, *text.corpus) if text else ())]
    if out.resolve() in [path.resolve() for path in inputs if path]:
        raise InputError(f"{out} is an input, whose own translations would be lost; choose another --out")


def distill(
    teacher: Translator,
    text: TrainingSettings | None,
    monolingual: Sequence[Path],
    encoding: str | None,
    beam_size: int,
    out: Path,
) -> int:
    """`text` names the parallel files, as for training. Returns the number of pairs written."""
    keys = teacher.source_language, teacher.target_language
    if UNDETERMINED_LANGUAGE in keys or keys[0] == keys[1]:
        keys = "source", "target"
    with open_output(out) as stream:
        written = 0
        for pair in _taught(teacher, _read(teacher, text, monolingual, encoding), beam_size):
            stream.write(f"{json.dumps(dict(zip(keys, pair, strict=True)), ensure_ascii=False)}\n".encode())
            written += 1
        if not written:
            raise CorpusError("the text is empty, or the teacher failed on all of it; give sentences in its language")
    return written


def _read(
    teacher: Translator, text: TrainingSettings | None, monolingual: Sequence[Path], encoding: str | None
) -> Iterator[Pair]:
    """A line with no translation has an empty target."""
    for path in monolingual:
        if not path.exists():  # before hours go into the files ahead of it
            raise InputError(f"cannot read {path}: there is no such file; give the path of a text file")
    sides = [(path, teacher.source_language) for path in monolingual]
    if text and text.src and text.tgt:
        sides += [(text.src, teacher.source_language), (text.tgt, teacher.target_language)]
    for path, wanted in sides:
        named = primary_language(language_from_suffix(path) or wanted)
        if wanted != UNDETERMINED_LANGUAGE and named != primary_language(wanted):
            pair = f"{teacher.source_language} to {teacher.target_language}"
            raise InputError(f"{path} is named as {named}, but the teacher translates {pair}; swap or rename the files")
    if text:
        reading = ReadOptions(columns=text.column_pair, encoding=encoding, quotes=text.quotes)
        reading.default_languages(teacher.source_language, teacher.target_language)
        rules = CleaningRules(text.max_characters, text.max_length_ratio, text.keep_duplicates)
        yield from Cleaner(rules).clean(open_files(text.src, text.tgt, text.corpus, reading))
    for path in monolingual:
        yield from (Pair(source, "") for source in map(normalize, iter_lines(path, encoding)) if source)


def _taught(teacher: Translator, pairs: Iterable[Pair], beam_size: int) -> Iterator[Pair]:
    """Of the teacher's beam, the translation nearest the reference; its best where there is none."""
    ahead, behind = tee(pairs)
    results = teacher.translate_iterable((pair.source for pair in ahead), beam_size=beam_size, num_hypotheses=beam_size)
    chrf, kept, left_out, due = CHRF(), 0, 0, time.monotonic() + _LOG_SECONDS
    for done, (result, (source, reference)) in enumerate(zip(results, behind, strict=True), 1):
        if any(warning.code != _HARMLESS_WARNING for warning in result.warnings):
            kept, left_out = kept + bool(reference), left_out + (not reference)
            target = reference
        elif reference:
            choices = [result.text, *alternatives(source, result)]
            target = max(choices, key=lambda choice: chrf.sentence_score(choice, [reference]).score)
        else:
            target = result.text
        if done == 1:
            logger.info(f"the first pair is {excerpt(source, target)}")
        if target:
            yield Pair(source, target)
        if time.monotonic() > due:
            logger.info(f"{done:,} sentences translated")
            due = time.monotonic() + _LOG_SECONDS
    if kept or left_out:
        logger.warning(f"where the teacher went wrong: pairs kept as they were: {kept:,}; lines left out: {left_out:,}")
