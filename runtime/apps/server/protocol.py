"""The request and the reply of LibreTranslate's `/translate` route."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgenmt.runtime.assembly import alternatives
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import Options, TextFormat
from edgenmt.runtime.results import Translation

_MAX_ALTERNATIVES = 20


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
        if (q := fields.get("q")) is None:
            raise InputError("q is missing; give the text to translate")
        texts: list[Any] = q if isinstance(q, list) else [q]
        if not all(isinstance(text, str) for text in texts):
            raise InputError("q has the wrong type; give a string or a list of strings")
        if (kind := fields.get("format")) not in (None, "", "text", "html"):
            raise InputError("format is unknown; give text or html")
        source, target = _language(fields, "source"), _language(fields, "target")
        return cls(texts, texts is q, source, target, "html" if kind == "html" else "text", _alternatives(fields))

    def options(self, beam_size: int) -> Options:
        wanted = self.alternatives + 1
        return Options(format=self.format, beam_size=max(beam_size, wanted), num_hypotheses=wanted)

    def reply(self, results: Sequence[Translation], source_language: str) -> dict[str, object]:
        """Return the JSON fields of the reply. Each is a list if the request's `q` was one."""
        columns: dict[str, Sequence[object]] = {"translatedText": [result.text for result in results]}
        if self.source.lower() == "auto":
            columns["detectedLanguage"] = [
                {"confidence": round(100 * result.confidence, 1), "language": source_language} for result in results
            ]
        if self.alternatives:
            columns["alternatives"] = [
                alternatives(*pair, self.format) for pair in zip(self.texts, results, strict=True)
            ]
        columns["confidence"] = [round(result.confidence, 3) for result in results]
        columns["warnings"] = [
            [{"code": warning.code, "message": warning.message} for warning in result.warnings] for result in results
        ]
        return {name: column if self.is_list else column[0] for name, column in columns.items()}


def _language(fields: Mapping[str, object], name: str) -> str:
    if not (isinstance(code := fields.get(name), str) and code):
        raise InputError(
            f"{name} is {'missing' if code in (None, '') else 'not a string'}; give a code from /languages"
        )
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
