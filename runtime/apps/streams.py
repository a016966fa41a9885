"""Translates batches of lines into a file or standard output, as text or JSON Lines."""

import json
import logging
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from edgenmt.runtime.apps.progress import FileProgress
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import Options
from edgenmt.runtime.results import Translation
from edgenmt.runtime.storage import temporary_sibling
from edgenmt.runtime.text.lines import open_file_or_pipe, read_waiting_lines
from edgenmt.runtime.translator import Translator

logger = logging.getLogger(__name__)

OutputFormat = Literal["text", "jsonl"]

# JSON allows these raw, but many readers of JSON Lines would end a line at them.
_LINE_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def from_argument(text: str) -> str:
    """Under an ASCII locale, as in many services, Python leaves the bytes of UTF-8 undecoded."""
    return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def translate_stream(
    translator: Translator, path: Path | None, encoding: str | None, options: Options, shows_output: bool
) -> Iterator[list[Translation]]:
    """A file, or with None standard input. A bar would be in the way of results on the same terminal."""
    with open_file_or_pipe(path) as stream, FileProgress(stream, may_draw=not shows_output) as progress:
        batches = read_waiting_lines(stream, str(path or "standard input"), encoding)
        for results in translate_lines(translator, batches, options):
            progress.advance(len(results))
            yield results


def translate_lines(
    translator: Translator, batches: Iterable[list[str]], options: Options
) -> Iterator[list[Translation]]:
    """Translate batch by batch, and log each warning with its line number."""
    done = 0
    for lines in batches:
        results = translator.translate_batch(lines, **options)
        for number, result in enumerate(results, done + 1):
            for warning in result.warnings:
                logger.warning(f"line {number:,}: {warning.code}: {warning.message}")
        done += len(lines)
        yield results


def write_results(batches: Iterable[list[Translation]], output: Path | None, output_format: OutputFormat) -> None:
    with _open_output(output) as stream:
        for results in batches:
            lines = (result.text if output_format == "text" else _as_json(result) for result in results)
            stream.write("".join(f"{line}\n" for line in lines).encode())
            stream.flush()


def _as_json(result: Translation) -> str:
    return json.dumps(asdict(result), ensure_ascii=False, default=np.ndarray.tolist).translate(_LINE_SEPARATORS)


def _is_open_as(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


@contextmanager
def _open_output(path: Path | None) -> Iterator[BinaryIO]:
    """A file appears whole or not at all, so it may be the input too. A device or a pipe is written directly."""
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
