"""Replaces a corpus's translations with a teacher model's, resumably.

A teacher's translations vary less than people's, so a small model learns them better.
"""

import hashlib
import json
import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from sacrebleu.metrics.chrf import CHRF

from edgenmt.runtime.errors import InputError, naming_write_errors
from edgenmt.runtime.io.columns import language_from_suffix
from edgenmt.runtime.io.output import open_output
from edgenmt.runtime.io.progress import Progress
from edgenmt.runtime.io.text_files import excerpt, iter_lines
from edgenmt.runtime.languages import UNDETERMINED_LANGUAGE, primary_language
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.segment import find_sentences
from edgenmt.toolkit.data.corpus import Corpus, Pair
from edgenmt.toolkit.data.dataset import ModelReadOptions, read_training_pairs
from edgenmt.toolkit.distillation.teacher import Lesson, Teacher
from edgenmt.toolkit.errors import CorpusError
from edgenmt.toolkit.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

_CHUNK_PAIRS = 1024  # are sorted into batches together, and saved together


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
    for path in inputs:
        if not path.exists():
            raise InputError(f"cannot read {path}: there is no such file; give the path of a text file")


def wanted_languages(settings: TrainingSettings, monolingual: Sequence[Path]) -> tuple[str | None, str | None]:
    """Return the languages that the flags give, or else those of file names such as `train.en`."""
    source, target = (
        language_from_suffix(path) if path else None for path in (settings.src or [*monolingual, None][0], settings.tgt)
    )
    return settings.src_lang or source, settings.tgt_lang or target


def distill(teacher: Teacher, settings: TrainingSettings, monolingual: Sequence[Path]) -> int:
    """Translate the sources of the settings' text and of `monolingual` into `settings.out`, and count the pairs.

    Each source gets the teacher's hypothesis nearest its reference by chrF, or the best if it has no reference. Where
    the teacher fails, the reference stays, and a source without one is left out.
    """
    keys = teacher.languages
    if UNDETERMINED_LANGUAGE in keys or keys[0] == keys[1]:
        keys = "source", "target"
    pairs = Corpus.of(_read_pairs(teacher, settings, monolingual))
    journal = settings.out.with_name(f"{settings.out.name}.partial")
    faults: Counter[str] = Counter()
    written = kept = 0
    with open_output(settings.out) as stream:
        for (source, reference), (target, fault) in zip(pairs, _taught(teacher, pairs, journal), strict=True):
            if fault:
                faults[fault] += 1
                kept += bool(target := reference)
            if target:
                stream.write(
                    f"{json.dumps(dict(zip(keys, (source, target), strict=True)), ensure_ascii=False)}\n".encode()
                )
                if (written := written + 1) == 1:
                    logger.info(f"the first pair is {excerpt(source, target)}")
        reasons = ", ".join(f"{fault}: {count:,}" for fault, count in faults.most_common())
        if not written:
            journal.unlink(missing_ok=True)
            cause = f"the teacher failed on all of the text ({reasons})" if faults else "the text is empty"
            raise CorpusError(f"{cause}; give sentences in its source language")
    journal.unlink(missing_ok=True)
    if faults:
        logger.warning(
            f"where the teacher went wrong ({reasons}): "
            f"pairs kept as they were: {kept:,}; lines left out: {faults.total() - kept:,}"
        )
    return written


def _read_pairs(teacher: Teacher, settings: TrainingSettings, monolingual: Sequence[Path]) -> Iterator[Pair]:
    """Yield the cleaned parallel text, then each monolingual line or sentence as a pair with an empty target."""
    options = ModelReadOptions(settings, teacher.languages, "swap or rename them")
    options.note_file_names(settings.src, settings.tgt)
    for path in monolingual:
        options.note_file_names(path, None)
    if settings.src or settings.corpus:
        yield from read_training_pairs(settings, options)
    language = primary_language(teacher.languages[0])
    for path in monolingual:
        for line in filter(None, map(normalize, iter_lines(path, settings.encoding))):
            extents = [(0, len(line))] if teacher.takes_paragraphs else find_sentences(line, language, Deadline(None))
            yield from (Pair(source, "") for start, end in extents if (source := line[start:end].strip()))


def _taught(teacher: Teacher, pairs: Corpus, journal: Path) -> Iterator[tuple[str, str]]:
    """Yield each pair's new target and the teacher's fault, of which one is empty.

    Each chunk is added to the journal as a line. A line that an interrupted run wrote for the same work is used again.
    """
    started, resumed = time.monotonic(), 0
    with naming_write_errors(journal), journal.open("a+b") as saved, Progress() as progress:
        saved.seek(0)
        for start in range(0, len(pairs), _CHUNK_PAIRS):
            chunk = pairs[start : start + _CHUNK_PAIRS]
            done = start + len(chunk)
            digest = hashlib.sha256(f"{teacher.identity} {chunk.fingerprint()}".encode()).hexdigest().encode()
            position, line = saved.tell(), saved.readline()
            if line.startswith(digest) and line.endswith(b"\n"):
                resumed = done
            else:
                if start == resumed and (resumed or line):
                    logger.info(f"{journal} has the first {resumed:,} sources of this work, so it goes on from there")
                lessons = teacher.teach([pair.source for pair in chunk])
                results = [_choose(lesson, pair.target) for lesson, pair in zip(lessons, chunk, strict=True)]
                saved.truncate(position)
                saved.write(line := digest + f"{json.dumps(results)}\n".encode())
                saved.flush()
                speed = (done - resumed) / (time.monotonic() - started + 1e-9)
                left = timedelta(seconds=round((len(pairs) - done) / speed))
                progress.update(
                    f"{done:,} of {len(pairs):,} sources, {speed:,.1f} a second, {left} left", done / len(pairs)
                )
            yield from json.loads(line[len(digest) :])


def _choose(lesson: Lesson, reference: str) -> tuple[str, str]:
    if lesson.fault or not reference:
        return "".join(lesson.translations[:1]), lesson.fault
    chrf = CHRF()
    return max(lesson.translations, key=lambda text: chrf.sentence_score(text, [reference]).score), ""
