"""`edgenmt translate`: translates lines or a document into a file or standard output, as text or JSON Lines."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain
from operator import methodcaller
from pathlib import Path
from typing import Literal

from edgenmt.runtime.apps.attention_maps import MAX_MAPS, AttentionMaps
from edgenmt.runtime.assembly import warning_offset
from edgenmt.runtime.documents.formats import require_plain_text
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.output import open_output
from edgenmt.runtime.io.progress import FileProgress, Progress
from edgenmt.runtime.io.text_files import open_file_or_pipe, read_waiting_lines
from edgenmt.runtime.options import ON_PROGRESS, Options, TextFormat
from edgenmt.runtime.results import Translation
from edgenmt.runtime.translator import Translator

logger = logging.getLogger(__name__)

InputFormat = Literal["auto", TextFormat]
OutputFormat = Literal["text", "jsonl"]

# JSON allows these raw, but many readers of JSON Lines would end a line at them.
_LINE_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def from_argument(text: str) -> str:
    """Decode a command-line argument as UTF-8. Under an ASCII locale, as in many services, Python does not."""
    return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def translate_stream(
    translator: Translator,
    path: Path | None,
    encoding: str | None,
    options: Options,
    shows_output: bool,
    maps: AttentionMaps | None = None,
    is_surely_text: bool = True,
) -> Iterator[list[Translation]]:
    """Translate the lines of a file, or of standard input if `path` is None, and yield the results of each batch.

    `shows_output` says that the results go to the terminal, where a progress bar would be in their way. Unless
    `is_surely_text`, input that starts like a structured file is refused.
    """
    with open_file_or_pipe(path) as stream, FileProgress(stream, may_draw=not shows_output) as progress:
        name = str(path or "standard input")
        batches = read_waiting_lines(stream, name, encoding)
        if not is_surely_text and (first := next(batches, None)):
            require_plain_text(first, name)
            batches = chain([first], batches)
        for results in translate_lines(translator, batches, options, maps):
            progress.advance(len(results))
            yield results


def translate_lines(
    translator: Translator, batches: Iterable[list[str]], options: Options, maps: AttentionMaps | None = None
) -> Iterator[list[Translation]]:
    """Translate batches of lines, and log each warning with its line number."""
    done = 0
    for lines in batches:
        results = translator.translate_batch(lines, **options)
        if maps:
            _draw(translator, lines, results, options, maps)
        for number, result in enumerate(results, done + 1):
            for warning in result.warnings:
                logger.warning(f"line {number:,}: {warning.code}: {warning.message}")
        done += len(lines)
        yield results


def translate_document(
    translator: Translator,
    path: Path | None,
    encoding: str | None,
    options: Options,
    output: Path | None,
    output_format: OutputFormat,
    maps: AttentionMaps | None,
) -> None:
    """Translate a file, or standard input, as one document in `options["format"]`, and write it once it is whole."""
    from edgenmt.runtime.documents.excerpt import LineCounter
    from edgenmt.runtime.documents.files import read_document

    name = str(path or "standard input")
    with open_file_or_pipe(path) as stream:
        document = read_document(stream, name, options["format"], encoding)
    with open_output(output) as destination:
        with Progress() as progress:
            reporter = ON_PROGRESS.set(lambda share: progress.update(f"{share:.0%} of the document", share))
            try:
                [result] = translator.translate_batch([document.text], **options)
            except InputError as error:
                raise InputError(f"{name}, {error}") from None
            finally:
                ON_PROGRESS.reset(reporter)
        if maps:
            _draw(translator, [document.text], [result], options, maps)
        lines = LineCounter(document.text)
        for warning in result.warnings:
            logger.warning(
                f"line {lines.line_of(warning_offset(result, warning)):,}: {warning.code}: {warning.message}"
            )
        if not result.segments:
            is_bilingual = document.format in ("po", "xliff")
            logger.warning(f"{name} has no text to translate{'; only empty targets are filled' * is_bilingual}")
        destination.write(document.encode(result.text) if output_format == "text" else f"{_as_json(result)}\n".encode())
        destination.flush()


@contextmanager
def drawing_attention(path: Path | None) -> Iterator[AttentionMaps | None]:
    """Yield a collector of attention maps, and write them to `path` when the block ends; or yield None for no path.

    The file is opened first, so that a bad path shows before any work is done.
    """
    if path is None:
        yield None
        return
    with open_output(path) as stream:
        yield (maps := AttentionMaps())
        stream.write(maps.as_svg().encode())
    if maps.left_out:
        logger.warning(f"{path} shows the first {MAX_MAPS} sentences and leaves out {maps.left_out:,}")


def _draw(
    translator: Translator, lines: list[str], results: list[Translation], options: Options, maps: AttentionMaps
) -> None:
    """Add lines to the attention maps. The few that are drawn are translated again, so the rest carry no attention."""
    for line, result in zip(lines, results, strict=True):
        if result.segments and not maps.is_full:
            [result] = translator.translate_batch([line], **(options | Options(return_attention=True)))
        maps.add(line, result)


def write_results(batches: Iterable[list[Translation]], output: Path | None, output_format: OutputFormat) -> None:
    with open_output(output) as stream:
        for results in batches:
            lines = (result.text if output_format == "text" else _as_json(result) for result in results)
            stream.write("".join(f"{line}\n" for line in lines).encode())
            stream.flush()


def _as_json(result: Translation) -> str:
    return json.dumps(asdict(result), ensure_ascii=False, default=methodcaller("tolist")).translate(_LINE_SEPARATORS)
