"""Opens a file for a command's results."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from edgenmt.runtime.bundle.storage import temporary_sibling
from edgenmt.runtime.errors import InputError, naming_write_errors


def _is_open_as(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open a command's output file, or standard output if `path` is None.

    A file is replaced atomically when the block ends, so it may be the input too. A device or pipe is written directly.
    """
    with naming_write_errors(path or "standard output"), _open_stream(path) as stream:
        yield stream


@contextmanager
def _open_stream(path: Path | None) -> Iterator[BinaryIO]:
    # /dev/stdout may lead to a file that the shell is appending to, which replacing would erase.
    if path is None or _is_open_as(path, 1):
        yield sys.stdout.buffer
        return
    if _is_open_as(path, 2):
        yield sys.stderr.buffer
        return
    is_special = path.exists() and not path.is_file()
    staged = path if is_special else temporary_sibling(path.resolve())
    try:
        stream = staged.open("wb")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; give a file in a writable folder") from error
    if is_special:
        with stream:
            yield stream
        return
    try:
        with stream:
            if path.exists():
                shutil.copymode(path, staged)
            yield stream
        staged.replace(path.resolve())
    finally:
        staged.unlink(missing_ok=True)
