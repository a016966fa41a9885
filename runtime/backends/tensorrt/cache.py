"""The cache of TensorRT engines on disk. Files are written atomically, and checked when they are read."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from edgenmt.runtime.bundle.storage import temporary_sibling, write_durably
from edgenmt.runtime.errors import BackendError

logger = logging.getLogger(__name__)

Key = Mapping[str, object]


def default_cache_dir() -> Path:
    if folder := os.environ.get("EDGENMT_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "edgenmt"


class Cache:
    """A folder of cached files, each of which starts with a line of JSON that has its key and checksum."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder or default_cache_dir()

    def path(self, kind: str, key: Key) -> Path:
        return self.folder / f"{hashlib.sha256(_header(key, b'')).hexdigest()[:20]}.{kind}"

    def read(self, kind: str, key: Key) -> bytes | None:
        """Return the cached content for a key, or None if it is missing or damaged. The folder may be read-only."""
        try:
            header, _, content = self.path(kind, key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return content if header == _header(key, content) else None

    def write(self, kind: str, key: Key, content: bytes) -> None:
        """Store content under a key, atomically. The caller must hold the lock of `writing()`."""
        path = self.path(kind, key)
        staged = temporary_sibling(path)
        try:
            write_durably(staged, _header(key, content) + b"\n" + content)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the cache against other processes, since two engine builds at once may not fit in memory."""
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
        for leftover in self.folder.glob(f".{'[0-9a-f]' * 20}.*.tmp"):  # of a build that was killed
            with suppress(OSError):
                leftover.unlink()


def _header(key: Key, content: bytes) -> bytes:
    return json.dumps({"key": key, "sha256": hashlib.sha256(content).hexdigest()}, sort_keys=True).encode()
