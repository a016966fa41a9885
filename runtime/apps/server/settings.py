"""The server's settings, which are the flags of `edgenmt serve`, and their validation."""

import os
import re
from dataclasses import dataclass

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import MAX_BEAM_SIZE, MAX_TEXT_CHARACTERS, require_whole

_ORIGIN = re.compile(r"\*|null|[a-z][a-z0-9+.-]*://[^\s/?#*A-Z]+")
_MOST_DEFAULT_THREADS = 4  # the Python part of the work holds the GIL, so more threads gain little


@dataclass(frozen=True)
class ServerSettings:
    host: str
    port: int
    api_key: str | None
    allowed_origins: tuple[str, ...]
    max_body_bytes: int
    max_queue: int
    beam_size: int
    threads: int | None

    def __post_init__(self) -> None:
        require_whole("--port", self.port, 0, 65535)
        require_whole("--max-body-bytes", self.max_body_bytes, 100, MAX_TEXT_CHARACTERS)
        require_whole("--max-queue", self.max_queue, 1)
        require_whole("--beam-size", self.beam_size, 1, MAX_BEAM_SIZE)
        if self.threads is not None:
            require_whole("--threads", self.threads, 1, 1024)
        # Typer reads an empty variable as none, and a server that was meant to be locked would be open.
        if self.api_key == "" or (self.api_key is None and os.environ.get("EDGENMT_API_KEY") == ""):
            raise InputError("the API key is empty; give one, or leave out --api-key and EDGENMT_API_KEY")
        if not self.host:
            raise InputError("--host is empty; give an address, such as 127.0.0.1, or 0.0.0.0 for all")
        for origin in self.allowed_origins:
            if not _ORIGIN.fullmatch(origin):
                raise InputError(
                    f"--allow-origin is {origin!r}; write it as browsers do, like https://app.example:8080"
                )

    @property
    def workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return self.threads or min(cores, _MOST_DEFAULT_THREADS)
