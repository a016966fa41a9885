"""Sequence-level distillation: replaces a corpus's translations with a teacher model's.

A teacher's translations vary less than people's, so a small model learns them better.
"""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path

from sacrebleu.metrics.chrf import CHRF

from edgenmt.runtime.assembly import alternatives
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.output import open_output
from edgenmt.runtime.io.progress import Progress
from edgenmt.runtime.io.text_files import excerpt, iter_lines
from edgenmt.runtime.languages import UNDETERMINED_LANGUAGE
from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.translator import Translator
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.data.dataset import ModelReadOptions, read_training_pairs
from edgenmt.toolkit.errors import CorpusError
from edgenmt.toolkit.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

_HARMLESS_WARNINGS = ("ambiguous_number", "unknown_word")  # they describe the source, not a fault of the translation


def check_paths(settings: TrainingSettings, monolingual: Sequence[Path]) -> None:
    """Refuse unusable inputs or an unusable `--out`, before the teacher is loaded."""
    out = settings.out
    inputs = [path for path in (settings.src, settings.tgt, *settings.corpus, *monolingual) if path]
    if not inputs:
        raise InputError("the teacher needs text to translate; give --corpus, --src and --tgt, or --monolingual")
    if out.suffix.lower() != ".jsonl":
        raise InputError(f"--out is {out}, but the pairs are written as JSON Lines; give a name that ends in .jsonl")
    if out.resolve() in [path.resolve() for path in inputs]:
        raise InputError(f"{out} is an input, whose own translations would be lost; choose another --out")
    for path in monolingual:
        if not path.exists():  # it would be read last, perhaps hours from now
            raise InputError(f"cannot read {path}: there is no such file; give the path of a text file")


def distill(teacher: Translator, settings: TrainingSettings, monolingual: Sequence[Path], beam_size: int) -> int:
    """Translate the sources of the settings' text and of `monolingual` into `settings.out`, and count the pairs."""
    keys = teacher.source_language, teacher.target_language
    if UNDETERMINED_LANGUAGE in keys or keys[0] == keys[1]:
        keys = "source", "target"
    with open_output(settings.out) as stream, Progress() as progress:
        written = 0
        for pair in _translate_pairs(teacher, _read_pairs(teacher, settings, monolingual), beam_size):
            stream.write(f"{json.dumps(dict(zip(keys, pair, strict=True)), ensure_ascii=False)}\n".encode())
            written += 1
            progress.update(f"{written:,} pairs written")
        if not written:
            raise CorpusError("the text is empty, or the teacher failed on all of it; give sentences in its language")
    return written


def _read_pairs(teacher: Translator, settings: TrainingSettings, monolingual: Sequence[Path]) -> Iterator[Pair]:
    """Yield the cleaned parallel text, then each monolingual line as a pair with an empty target."""
    options = ModelReadOptions(settings, (teacher.source_language, teacher.target_language), "swap or rename them")
    options.note_file_names(settings.src, settings.tgt)
    for path in monolingual:
        options.note_file_names(path, None)
    if settings.src or settings.corpus:
        yield from read_training_pairs(settings, options)
    for path in monolingual:
        yield from (Pair(source, "") for source in map(normalize, iter_lines(path, settings.encoding)) if source)


def _translate_pairs(teacher: Translator, pairs: Iterable[Pair], beam_size: int) -> Iterator[Pair]:
    """Give each source the teacher's hypothesis nearest its reference by chrF, or the best if it has no reference.

    Where the teacher's result has a warning, the reference stays, and a source without one is left out.
    """
    ahead, behind = tee(pairs)
    results = teacher.translate_iterable((pair.source for pair in ahead), beam_size=beam_size, num_hypotheses=beam_size)
    chrf = CHRF()
    kept = left_out = 0
    for index, (result, (source, reference)) in enumerate(zip(results, behind, strict=True)):
        if any(warning.code not in _HARMLESS_WARNINGS for warning in result.warnings):
            kept += bool(reference)
            left_out += not reference
            target = reference
        elif reference:
            choices = [result.text, *alternatives(source, result)]
            target = max(choices, key=lambda choice: chrf.sentence_score(choice, [reference]).score)
        else:
            target = result.text
        if index == 0:
            logger.info(f"the first pair is {excerpt(source, target)}")
        if target:
            yield Pair(source, target)
    if kept or left_out:
        logger.warning(f"where the teacher went wrong: pairs kept as they were: {kept:,}; lines left out: {left_out:,}")
