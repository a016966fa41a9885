"""Settings as plain values: read from a TOML file, and written out with a checkpoint."""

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
from edgenmt.toolkit.training.settings import TrainingSettings

_TYPES = get_type_hints(TrainingSettings)
_WANTED = {
    bool: "true or false",
    int: "a whole number with no quotes",
    float: "a number with no quotes",
    str: "text in quotes",
    Path: "a path in quotes",
}


def read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomlkit.parse("\n".join(read_lines(path)) + "\n").unwrap()
    except TOMLKitError as error:
        hint = "write each setting as key = value, with text in quotes and Windows paths in 'single' quotes"
        raise InputError(f"{path} is not valid TOML ({' '.join(str(error).split())}); {hint}") from None
    if not values:
        raise InputError(f"{path} has no settings; write some, such as max_minutes = 30, or leave out --config")
    return parse_values(values, path)


def parse_values(values: Mapping[str, Any], file: Path) -> dict[str, Any]:
    """Check the keys and types of what `file` holds. Paths start from its folder."""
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
    """What `parse_values` reads back from a file in `settings.out`."""

    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return _relative(value, settings.out) if isinstance(value, Path) else value

    values = {name: value for name, value in asdict(settings).items() if name not in ("out", "resume")}
    return {name: plain(value) for name, value in values.items() if value not in (None, ())}


def as_toml(values: Mapping[str, Any]) -> bytes:
    return tomlkit.dumps(values).encode(errors="backslashreplace")  # a file's name need not be valid text


def _convert(value: Any, kind: Any, key: str, file: Path) -> object:
    if get_origin(kind) in (Union, UnionType):
        [kind] = set(get_args(kind)) - {NoneType}
    if get_origin(kind) is tuple:
        return tuple(_convert(item, Path, key, file) for item in (value if isinstance(value, list) else [value]))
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
    """So that a project can move as a whole."""
    try:
        return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return path.resolve().as_posix()
