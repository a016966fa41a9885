"""Merges a run's settings from flags, a TOML file and a saved run, and converts them to and from plain values."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import tomlkit
from tomlkit.exceptions import TOMLKitError

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.text_files import read_lines
from edgenmt.toolkit.checkpoint import CHECKPOINT
from edgenmt.toolkit.training.run_store import read_record
from edgenmt.toolkit.training.settings import TrainingSettings

_TYPES = get_type_hints(TrainingSettings)
_WANTED = {
    bool: "true or false",
    int: "a whole number with no quotes",
    float: "a number with no quotes",
    str: "text in quotes",
    Path: "a path in quotes",
}
# Alternative settings. Giving either side, as a flag for example, also overrides the other from a lower priority.
_ALTERNATIVES = (
    ({"src", "tgt"}, {"corpus"}),
    ({"dev_src", "dev_tgt"}, {"dev_corpus"}),
    ({"batch_tokens"}, {"batch_sentences"}),
)


def gather_settings(
    flags: Mapping[str, Any], config: Path | None = None, *, needs_out: bool = True, needs_text: bool = True
) -> TrainingSettings:
    """Merge the settings: flags win over the config file, and that wins over the run being resumed.

    A flag that is None or an empty list was not given.
    """
    given = {name: tuple(value) if isinstance(value, list) else value for name, value in flags.items()}
    values: dict[str, Any] = {name: value for name, value in given.items() if value not in (None, ())}
    if config:
        values = _overlay(_read_config(config), values)
    if "out" not in values and (needs_out or values.get("resume")):
        raise InputError("training needs a folder for its checkpoint; give --out FOLDER")
    if values.get("resume") and (record := read_record(values["out"])):
        values = _overlay(parse_values(record.settings, values["out"] / CHECKPOINT.index_file), values)
    if needs_text and not any(values.get(name) for name in ("src", "tgt", "corpus")):
        if values.get("resume"):
            raise InputError(f"{values['out']} holds no run to resume; check --out, or give the text to start one")
        raise InputError("training needs text in both languages; give --corpus, or --src and --tgt")
    return TrainingSettings(**values)


def _overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    replaced: set[str] = set()
    for first, second in _ALTERNATIVES:
        replaced |= (second if first & set(above) else set()) | (first if second & set(above) else set())
    return {name: value for name, value in below.items() if name not in replaced} | dict(above)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomlkit.parse("\n".join(read_lines(path)) + "\n").unwrap()
    except TOMLKitError as error:
        hint = "write each setting as key = value, with text in quotes and Windows paths in 'single' quotes"
        raise InputError(f"{path} is not valid TOML ({' '.join(str(error).split())}); {hint}") from None
    if not values:
        raise InputError(f"{path} has no settings; write some, such as max_minutes = 30, or leave out --config")
    return parse_values(values, path)


def parse_values(values: Mapping[str, Any], file: Path) -> dict[str, Any]:
    """Check the keys and types of settings that were read from `file`, and resolve paths from its folder."""
    parsed: dict[str, Any] = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise InputError(f"{file} has a table [{key}]; delete that line, since settings stand at the top level")
        if name not in _TYPES:
            close = difflib.get_close_matches(name.lower(), _TYPES, 1)
            remedy = f"did you mean {close[0]}?" if close else "the keys are the flags of `edgenmt train --help`"
            raise InputError(f"{file} has the unknown key {key!r}; {remedy}")
        if name in parsed:
            raise InputError(f"{file} sets {name} twice; keep one")
        if name == "columns" and isinstance(value, list):
            value = ",".join(map(str, value))
        parsed[name] = _convert(value, _TYPES[name], key, file)
    return parsed


def plain_values(settings: TrainingSettings) -> dict[str, Any]:
    """Return the settings as values that JSON and TOML can hold, with paths relative to the checkpoint."""

    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return _relative(value, settings.out) if isinstance(value, Path) else value

    values = {name: value for name, value in asdict(settings).items() if name not in ("out", "resume")}
    return {name: plain(value) for name, value in values.items() if value not in (None, ())}


def _convert(value: Any, kind: Any, key: str, file: Path) -> object:
    """Convert a plain value to the type `kind` of its field, or refuse it by name."""
    if get_origin(kind) in (Union, UnionType):
        [kind] = set(get_args(kind)) - {NoneType}
    if get_origin(kind) is tuple:
        return tuple(
            _convert(item, get_args(kind)[0], key, file) for item in (value if isinstance(value, list) else [value])
        )
    if get_origin(kind) is Literal:
        if value in get_args(kind):
            return value
        raise InputError(f"{file} has {key} = {value!r}; give one of {', '.join(get_args(kind))}")
    if kind is Path and isinstance(value, str) and value and not re.search("[\0-\x1f]", value):
        return Path(os.path.normpath(file.parent.resolve() / os.path.expanduser(value)))
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise InputError(f"{file} has {key} = {value!r}; give {_WANTED[kind]}")


def _relative(path: Path, folder: Path) -> str:
    """Return `path` relative to `folder`, so that a project can move as a whole."""
    try:
        return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return path.resolve().as_posix()
