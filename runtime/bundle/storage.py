"""Stores checkpoints and bundles: folders with a JSON index of checksums, which are replaced atomically."""

import ctypes
import glob
import hashlib
import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from edgenmt.runtime.errors import InputError, naming_write_errors

_PLAIN_NAME = re.compile(r"\w[\w.-]*")
# File managers leave these in a folder that was only looked at.
_FILE_MANAGER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
_CURRENT_FOLDER = -100  # AT_FDCWD
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS
Parsed = TypeVar("Parsed")


def temporary_sibling(path: Path) -> Path:
    """Return an unused temporary name beside `path`, so that renaming it to `path` is atomic."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


def write_durably(path: Path, content: bytes) -> None:
    """Write a file, and wait until it is on the disk."""
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary folders that a killed process left beside `folder` while it was writing it."""
    folder = folder.resolve()
    _recover_folder(folder)
    for path in (_backup_path(folder), *folder.parent.glob(f".{glob.escape(folder.name)}.{'[0-9a-f]' * 8}.tmp")):
        with suppress(OSError):
            # Renamed first, so that a writer which is still alive fails, and never publishes half a folder.
            shutil.rmtree(path.rename(temporary_sibling(folder)))


def is_vacant(folder: Path) -> bool:
    """Tell whether a folder is missing or empty."""
    _recover_folder(folder)
    return not folder.exists() or (folder.is_dir() and not _names_in(folder))


@dataclass(frozen=True)
class FolderFormat:
    """Reads and writes one kind of model folder, whose JSON index has its format version and checksums."""

    kind: str
    index_file: str
    version: int
    made_by: str
    error: type[InputError]

    def read_index(self, folder: Path) -> dict[str, Any]:
        """Read a folder's index, and refuse a format version that is newer than this release."""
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
        """Read one file of a folder, and check it against its checksum in the index."""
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

    def check_destination(self, folder: Path, *, keep_others: bool = False) -> list[str]:
        """Raise `InputError` if `folder` cannot be written, or if replacing it would delete something else.

        With `keep_others`, files that the user has put into a folder of this kind are allowed, and their names
        returned.
        """
        folder = folder.resolve()
        parent = next(parent for parent in (*folder.parents, folder) if parent.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"cannot write {folder}: {parent} is not a writable folder; choose another place")
        if os.path.ismount(folder):
            raise InputError(f"{folder} is a mount point, which cannot be replaced; choose a folder inside it")
        if is_vacant(folder):
            return []
        try:
            index = self._read_any_version(folder)
        except InputError:
            raise InputError(f"{folder} exists and is not a {self.kind}; choose a new or empty folder") from None
        others = sorted(_names_in(folder) - {self.index_file, *index["files"]})
        if others and not keep_others:
            raise InputError(
                f"{folder} holds {others[0]}, which replacing the {self.kind} would delete; "
                "move it away or choose another folder"
            )
        return others

    @contextmanager
    def stage(
        self, folder: Path, fields: Mapping[str, Any], files: Mapping[str, bytes], *, keep_others: bool = False
    ) -> Iterator[Path]:
        """Write a folder under a temporary name, yield that, and move it into place if the block raises nothing."""
        others = self.check_destination(folder, keep_others=keep_others)
        folder = folder.resolve()
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        index = {"format": f"edgenmt-{self.kind}", "format_version": self.version, **fields, "files": checksums}
        staged = temporary_sibling(folder)
        try:
            with naming_write_errors(folder):
                staged.mkdir(parents=True)
                for name, content in {**files, self.index_file: f"{json.dumps(index, indent=2)}\n".encode()}.items():
                    write_durably(staged / name, content)
                for name in set(others) - set(files):
                    _carry_over(folder / name, staged / name)
                yield staged
                _replace_folder(staged, folder)
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def _read_any_version(self, folder: Path) -> dict[str, Any]:
        _recover_folder(folder)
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


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} - _FILE_MANAGER_FILES


def _carry_over(old: Path, new: Path) -> None:
    """Hard-link or copy a user's file or folder into the folder that replaces its parent."""
    if old.is_symlink():
        new.symlink_to(old.readlink())
    elif old.is_dir():
        new.mkdir()
        for path in old.iterdir():
            _carry_over(path, new / path.name)
    else:
        try:
            os.link(old, new)  # a log that is still being written stays the same file
        except OSError:
            shutil.copy2(old, new)


def _replace_folder(new: Path, folder: Path) -> None:
    """Move `new` to `folder`, so that a kill at any moment leaves one of them whole. The caller then deletes `new`."""
    _sync(new)
    if not folder.exists():
        new.rename(folder)
    elif not _exchange(new, folder):
        # A folder cannot be renamed over a full one, so the old one steps aside, to where a reader looks for it.
        shutil.rmtree(_backup_path(folder), ignore_errors=True)
        try:
            folder.rename(_backup_path(folder))
            new.rename(folder)
        finally:
            _recover_folder(folder)
    _sync(folder.parent)
    with suppress(OSError):
        _backup_path(folder).rename(new)  # atomic, so that a half-deleted backup is never recovered


def _recover_folder(folder: Path) -> None:
    """Restore a folder from its backup name, if a process died in the middle of replacing it."""
    if not folder.exists():
        with suppress(OSError, ValueError):
            _backup_path(folder.resolve()).rename(folder.resolve())


def _backup_path(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.previous")


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths atomically. Returns False where that is not possible, as on Windows and network file systems."""
    if sys.platform == "win32":
        return False
    library = ctypes.CDLL(None)
    paths = (os.fsencode(first), os.fsencode(second))
    if hasattr(library, "renameat2"):
        return not library.renameat2(_CURRENT_FOLDER, paths[0], _CURRENT_FOLDER, paths[1], _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(*paths, _EXCHANGE)


def _sync(folder: Path) -> None:
    with suppress(OSError):  # not every system can open or sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
