"""Checkpoints and bundles on disk: folders with a JSON index, which appear whole or not at all."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from edgenmt.runtime.errors import InputError

_PLAIN_NAME = re.compile(r"\w[\w.-]*")
Parsed = TypeVar("Parsed")


def temporary_sibling(path: Path) -> Path:
    """A free name on the same file system, so that renaming it to `path` is atomic."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


@dataclass(frozen=True)
class FolderFormat:
    """One kind of folder. Its index names the kind, the format version and a checksum for each file."""

    kind: str
    index_file: str
    version: int
    made_by: str
    error: type[InputError]

    def read_index(self, folder: Path) -> dict[str, Any]:
        index = self._read_any_version(folder)
        if index["format_version"] > self.version:
            raise self.error(
                f"{folder / self.index_file} has format version {index['format_version']}, "
                f"and this release reads up to {self.version}; upgrade edgenmt"
            )
        for name in index["files"]:
            if not _PLAIN_NAME.fullmatch(name):
                raise self.damaged(folder / self.index_file, f"lists {name!r}, which is not a file of its own folder")
        return index

    def read_file(self, folder: Path, index: Mapping[str, Any], name: str) -> bytes:
        if not (folder / name).is_file():  # reading a pipe or a device might never end
            raise self.damaged(folder / name, "is missing")
        try:
            content = (folder / name).read_bytes()
        except OSError as error:
            raise self.damaged(folder / name, f"cannot be read ({error.strerror})") from error
        if hashlib.sha256(content).hexdigest() != index["files"].get(name):
            raise self.damaged(folder / name, f"does not match its checksum in {self.index_file}")
        return content

    def parse_file(self, folder: Path, index: Mapping[str, Any], name: str, parse: Callable[[bytes], Parsed]) -> Parsed:
        content = self.read_file(folder, index, name)
        try:
            return parse(content)
        except (ValueError, LookupError, TypeError, RuntimeError, OSError) as error:
            raise self.damaged(folder / name, "does not hold what its name says") from error

    def damaged(self, path: Path, fault: str) -> InputError:
        return self.error(f"{path} {fault}; copy the {self.kind} again, or make a new one with `{self.made_by}`")

    def check_destination(self, folder: Path) -> None:
        """Refuse, before any work, a place that cannot be written or that holds something else."""
        folder = folder.resolve()
        parent = next(parent for parent in (*folder.parents, folder) if parent.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"cannot write {folder}: {parent} is not a writable folder; choose another place")
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        try:
            index = self._read_any_version(folder)
        except InputError:
            raise InputError(f"{folder} exists and is not a {self.kind}; choose a new or empty folder") from None
        if others := sorted({path.name for path in folder.iterdir()} - {self.index_file, *index["files"]}):
            raise InputError(
                f"{folder} holds {others[0]}, which replacing the {self.kind} would delete; "
                "move it away or choose another folder"
            )

    @contextmanager
    def stage(self, folder: Path, fields: Mapping[str, Any], files: Mapping[str, bytes]) -> Iterator[Path]:
        """Write the folder under a temporary name, and move it into place if the block raises nothing."""
        self.check_destination(folder)
        folder = folder.resolve()
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        index = {"format": f"edgenmt-{self.kind}", "format_version": self.version, **fields, "files": checksums}
        staged = temporary_sibling(folder)
        staged.mkdir(parents=True)
        try:
            for name, content in {**files, self.index_file: f"{json.dumps(index, indent=2)}\n".encode()}.items():
                with (staged / name).open("wb") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
            yield staged
            _replace_folder(staged, folder)
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def _read_any_version(self, folder: Path) -> dict[str, Any]:
        path = folder / self.index_file
        if not path.is_file():
            fault = f"has no {self.index_file}" if folder.exists() else "does not exist"
            raise self.error(f"{folder} {fault}; give the folder of a {self.kind}, which `{self.made_by}` writes")
        try:
            index = json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise self.damaged(path, f"cannot be read ({error})") from error
        if not (
            isinstance(index, dict)
            and index.get("format") == f"edgenmt-{self.kind}"
            and isinstance(index.get("format_version"), int)
            and isinstance(index.get("files"), dict)
        ):
            raise self.damaged(path, f"does not describe an edgenmt {self.kind}")
        return index


def _replace_folder(new: Path, folder: Path) -> None:
    if not folder.exists():
        new.rename(folder)
        return
    # A folder cannot be renamed over a full one, so the old one steps aside until the new one is in place.
    old = temporary_sibling(folder)
    try:
        folder.rename(old)
        new.rename(folder)
    finally:
        if not folder.exists():
            old.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
