"""Joins the sources of a run's settings: flags win over a config file, and that over the run being resumed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.training.config import read_config
from edgenmt.toolkit.training.run_store import read_record
from edgenmt.toolkit.training.settings import TrainingSettings

# Each group says one thing in several ways, so giving any of it replaces all of it.
_ALTERNATIVES = (
    ({"src", "tgt"}, {"corpus"}),
    ({"dev_src", "dev_tgt"}, {"dev_corpus"}),
    ({"batch_tokens"}, {"batch_sentences"}),
)


def gather_settings(
    flags: Mapping[str, Any], config: Path | None = None, *, needs_out: bool = True
) -> TrainingSettings:
    """A flag that is None or an empty list was not given."""
    given = {name: tuple(value) if isinstance(value, list) else value for name, value in flags.items()}
    values: dict[str, Any] = {name: value for name, value in given.items() if value not in (None, ())}
    if config:
        values = _overlay(read_config(config), values)
    if "out" not in values and (needs_out or values.get("resume")):
        raise InputError("the checkpoint needs a place; give --out FOLDER")
    values.setdefault("out", Path())
    if values.get("resume"):
        if record := read_record(values["out"]):
            values = _overlay(record.settings, values)
        elif not {"src", "tgt", "corpus"} & set(values):
            raise InputError(f"{values['out']} holds no run to resume; check --out, or give the text to start one")
    return TrainingSettings(**values)


def _overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    replaced: set[str] = set()
    for first, second in _ALTERNATIVES:
        replaced |= (second if first & set(above) else set()) | (first if second & set(above) else set())
    return {name: value for name, value in below.items() if name not in replaced} | dict(above)
