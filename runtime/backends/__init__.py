"""Chooses what runs a bundle's graphs."""

from edgenmt.runtime.backends.base import Backend
from edgenmt.runtime.bundle import Bundle
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.extras import optional_imports


def open_backend(name: str, bundle: Bundle, threads: int) -> Backend:
    if name not in ("auto", "cpu"):
        raise InputError(f"this release has no backend {name!r}; use 'auto' or 'cpu'")
    with optional_imports():
        from edgenmt.runtime.backends.cpu import CpuBackend
    return CpuBackend(bundle, threads)
