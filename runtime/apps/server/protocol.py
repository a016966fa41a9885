"""The requests and replies of LibreTranslate's API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgenmt.runtime.apps.server.detection import Guess
from edgenmt.runtime.apps.server.files import SUFFIXES
from edgenmt.runtime.apps.server.models import Models
from edgenmt.runtime.apps.server.settings import ServerSettings
from edgenmt.runtime.assembly import alternatives, warning_offset
from edgenmt.runtime.documents.excerpt import LineCounter
from edgenmt.runtime.documents.files import DocumentFile
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.languages import language_name
from edgenmt.runtime.options import Options, TextFormat
from edgenmt.runtime.results import Translation, TranslationWarning

_MAX_ALTERNATIVES = 20
_LONGEST_CODE = 35
_MAX_GUESSES = 3
_LEAST_PROBABILITY = 0.1  # of a guess after the first
_BYTES_PER_CHARACTER = 13  # an escaped emoji takes 12, and the other fields need room
_TYPING_PAUSE_MILLISECONDS = 200


@dataclass(frozen=True, slots=True)
class Query:
    """The validated fields of a translation request."""

    texts: list[str]
    is_list: bool
    source: str
    target: str
    format: TextFormat
    alternatives: int

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> "Query":
        texts = parse_texts(fields)
        if (kind := fields.get("format")) not in (None, "", "text", "html"):
            raise InputError("format is unknown; give text or html")
        source, target = _language(fields, "source"), _language(fields, "target")
        is_list = isinstance(fields["q"], list)
        return cls(texts, is_list, source, target, "html" if kind == "html" else "text", _alternatives(fields))

    @classmethod
    def for_file(cls, fields: Mapping[str, object], file: DocumentFile) -> "Query":
        return cls([file.text], False, _language(fields, "source"), _language(fields, "target"), file.format, 0)

    def options(self, beam_size: int) -> Options:
        wanted = self.alternatives + 1
        return Options(format=self.format, beam_size=max(beam_size, wanted), num_hypotheses=wanted)

    def reply(self, results: Sequence[Translation], detected: Sequence[Guess] | None) -> dict[str, object]:
        """Return the JSON fields of the reply. Each is a list if the request's `q` was one."""
        columns: dict[str, Sequence[object]] = {"translatedText": [result.text for result in results]}
        if detected is not None:
            columns["detectedLanguage"] = list(map(_guess_fields, detected))
        if self.alternatives:
            columns["alternatives"] = [
                alternatives(*pair, self.format) for pair in zip(self.texts, results, strict=True)
            ]
        columns["confidence"] = [round(result.confidence, 3) for result in results]
        columns["warnings"] = [list(map(_warning_fields, result.warnings)) for result in results]
        return {name: column if self.is_list else column[0] for name, column in columns.items()}

    def file_reply(self, results: Sequence[Translation], detected: Sequence[Guess] | None) -> dict[str, object]:
        """Return the fields of the reply about a file, other than its address. Each warning has its line."""
        [result] = results
        lines = LineCounter(self.texts[0])
        fields = self.reply(results, detected)
        del fields["translatedText"]
        fields["warnings"] = [
            _warning_fields(each) | {"line": lines.line_of(warning_offset(result, each))} for each in result.warnings
        ]
        return fields


def parse_texts(fields: Mapping[str, object]) -> list[str]:
    """Return a request's `q` as a list of valid strings."""
    if (q := fields.get("q")) is None:
        raise InputError("q is missing; give the text")
    texts: list[Any] = q if isinstance(q, list) else [q]
    try:
        "".join(texts).encode()
    except TypeError:
        raise InputError("q has the wrong type; give a string or a list of strings") from None
    except UnicodeEncodeError:
        raise InputError("q has a broken character, half of a surrogate pair; cut text between characters") from None
    return texts


def detect_reply(ranking: Sequence[Guess]) -> list[dict[str, object]]:
    """Return the reply to `/detect`: the likeliest language, and any close ones."""
    close = [guess for guess in ranking[1:_MAX_GUESSES] if guess.probability >= _LEAST_PROBABILITY]
    return list(map(_guess_fields, [ranking[0], *close]))


def languages_reply(models: Models) -> list[dict[str, object]]:
    """Return the reply to `/languages`: each language's code, name and available targets."""
    return [
        _language_fields(code) | {"targets": sorted(target for source, target in models.pairs if source == code)}
        for code in models.languages
    ]


def settings_reply(models: Models, settings: ServerSettings) -> dict[str, object]:
    """Return the reply to `/frontend/settings`, from which a client learns what the server offers and requires."""
    source, target = models.pairs[0]
    return {
        "apiKeys": settings.api_key is not None,
        "keyRequired": settings.api_key is not None,
        "charLimit": settings.max_body_bytes // _BYTES_PER_CHARACTER,
        "frontendTimeout": _TYPING_PAUSE_MILLISECONDS,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": list(SUFFIXES),
        "language": {"source": _language_fields(source), "target": _language_fields(target)},
    }


def _language_fields(code: str) -> dict[str, object]:
    return {"code": code, "name": language_name(code)}


def _guess_fields(guess: Guess) -> dict[str, object]:
    return {"confidence": round(100 * guess.probability, 1), "language": guess.language}


def _warning_fields(warning: TranslationWarning) -> dict[str, object]:
    offsets = {} if warning.start is None else {"start": warning.start, "end": warning.end}
    return {"code": warning.code, "message": warning.message, **offsets}


def _language(fields: Mapping[str, object], name: str) -> str:
    if not (isinstance(code := fields.get(name), str) and code):
        raise InputError(
            f"{name} is {'missing' if code in (None, '') else 'not a string'}; give a code from /languages"
        )
    if len(code) > _LONGEST_CODE:
        raise InputError(f"{name} is too long; give one of the language codes from /languages")
    return code


def _alternatives(fields: Mapping[str, object]) -> int:
    value = fields.get("alternatives")
    if value in (None, ""):
        return 0
    if isinstance(value, int | float | str):
        for count in range(_MAX_ALTERNATIVES + 1):
            if value in (count, str(count)) and not isinstance(value, bool):
                return count
    raise InputError(f"alternatives is out of range; give a whole number from 0 to {_MAX_ALTERNATIVES}")
