"""A folder of files that appear whole, and that are never trusted without their key and checksum."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from edgenmt.runtime.bundle.storage import temporary_sibling
from edgenmt.runtime.errors import BackendError

logger = logging.getLogger(__name__)

Key = Mapping[str, object]


def default_cache_dir() -> Path:
    if folder := os.environ.get("EDGENMT_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "edgenmt"


class Cache:
    """A file is one line of JSON, with its key and checksum, and then its content. Reading writes nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder or default_cache_dir()

    def path(self, kind: str, key: Key) -> Path:
        return self.folder / f"{hashlib.sha256(_header(key, b'')).hexdigest()[:20]}.{kind}"

    def read(self, kind: str, key: Key) -> bytes | None:
        try:
            header, _, content = self.path(kind, key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return content if header == _header(key, content) else None

    def write(self, kind: str, key: Key, content: bytes) -> None:
        """Call it inside `writing()`."""
        path = self.path(kind, key)
        staged = temporary_sibling(path)
        try:
            with staged.open("wb") as stream:
                stream.write(_header(key, content) + b"\n" + content)
                stream.flush()
                os.fsync(stream.fileno())
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One process at a time, since two builds may not fit in memory. The lock dies with its process."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / ".lock").open("ab") as lock:
                self._acquire(lock.fileno())
                yield
        except OSError as error:
            raise BackendError(
                f"cannot write engines to {self.folder} ({error.strerror}); "
                "give a writable folder as --cache-dir or EDGENMT_CACHE"
            ) from error

    def _acquire(self, descriptor: int) -> None:
        if sys.platform == "win32":
            return  # both processes build, and the last rename wins
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logger.info(f"waiting for another build in {self.folder}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        for left_by_a_kill in self.folder.glob(f".{'[0-9a-f]' * 20}.*.tmp"):
            with suppress(OSError):
                left_by_a_kill.unlink()


def _header(key: Key, content: bytes) -> bytes:
    return json.dumps({"key": key, "sha256": hashlib.sha256(content).hexdigest()}, sort_keys=True).encode()
