"""What distillation needs of a teacher, how one is chosen, and the teacher that is one of edgenmt's own models."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from edgenmt.runtime.assembly import alternatives
from edgenmt.runtime.bundle.bundle import BUNDLE, Bundle
from edgenmt.runtime.errors import InputError, optional_imports
from edgenmt.runtime.options import MAX_BEAM_SIZE, require_whole
from edgenmt.runtime.translator import Translator

_BUNDLE_BEAM_SIZE = 8
_HUGGING_FACE_BEAM_SIZE = 4
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
_HARMLESS_WARNINGS = ("ambiguous_number", "unknown_word")  # they describe the source, not a fault of the translation


class Lesson(NamedTuple):
    """A teacher's translations of one source, best first, or the reason why it has none to teach."""

    translations: Sequence[str] = ()
    fault: str = ""


class Teacher(Protocol):
    """A model that translates for a student."""

    languages: tuple[str, str]
    identity: str  # changes with anything that changes its translations
    takes_paragraphs: bool

    def teach(self, sources: Sequence[str]) -> list[Lesson]:
        """Translate the sources, in order."""


@contextmanager
def open_teacher(
    model: Path,
    languages: tuple[str | None, str | None],
    prefix: str | None,
    beam_size: int | None,
    backend: str,
    threads: int | None,
) -> Iterator[Teacher]:
    """Load a bundle, or a Hugging Face model by its folder or its name on the hub."""
    if beam_size is not None:
        require_whole("beam_size", beam_size, 1, MAX_BEAM_SIZE)
    if threads is not None:
        require_whole("threads", threads, 1, 1024)
    # A mistyped folder must not be sent to the hub, where it could be a stranger's model.
    is_on_hub = _HUB_NAME.fullmatch(model.as_posix()) and not Path(model.parts[0]).exists()
    if not (is_on_hub or (model / "config.json").exists()) or (model / BUNDLE.index_file).exists():
        if prefix is not None:
            raise InputError(f"{model} is no Hugging Face model, so it takes no instruction; leave out --prefix")
        with Translator(model, backend=backend, threads=threads or 1) as translator:
            yield BundleTeacher(translator, model, beam_size or _BUNDLE_BEAM_SIZE)
        return
    with optional_imports():
        from edgenmt.toolkit.distillation.hugging_face import HuggingFaceTeacher

    name = str(model) if model.exists() else model.as_posix()
    yield HuggingFaceTeacher(name, languages, prefix, beam_size or _HUGGING_FACE_BEAM_SIZE, backend, threads)


class BundleTeacher:
    """Teaches with a bundle, which fails wherever its translation has a warning."""

    takes_paragraphs = True

    def __init__(self, translator: Translator, bundle: Path, beam_size: int) -> None:
        self.languages = translator.source_language, translator.target_language
        self.identity = f"{Bundle(bundle).fingerprint} {beam_size}"
        self._translator = translator
        self._beam_size = beam_size

    def teach(self, sources: Sequence[str]) -> list[Lesson]:
        results = self._translator.translate_batch(sources, beam_size=self._beam_size, num_hypotheses=self._beam_size)
        lessons = []
        for source, result in zip(sources, results, strict=True):
            faults = [warning.code for warning in result.warnings if warning.code not in _HARMLESS_WARNINGS]
            lessons.append(Lesson(fault=faults[0]) if faults else Lesson([result.text, *alternatives(source, result)]))
        return lessons
