"""What distillation needs of a teacher, and the teacher that is one of edgenmt's own models."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from edgenmt.runtime.assembly import alternatives
from edgenmt.runtime.bundle.bundle import BUNDLE, Bundle
from edgenmt.runtime.translator import Translator
from edgenmt.toolkit.checkpoint import CHECKPOINT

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


def is_own_model(folder: Path) -> bool:
    return any((folder / kind.index_file).exists() for kind in (CHECKPOINT, BUNDLE))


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
