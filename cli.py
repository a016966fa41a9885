"""The command line. Heavy imports happen inside each command, so that `translate` starts quickly and needs no torch."""

import json
import logging
import shlex
import signal
import sys
from collections.abc import Callable, Collection
from dataclasses import asdict, fields
from inspect import Parameter, Signature, signature
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from edgenmt.runtime import EdgeNMTError, InputError, Translator
from edgenmt.runtime.apps.translate import (
    InputFormat,
    OutputFormat,
    drawing_attention,
    from_argument,
    translate_document,
    translate_lines,
    translate_stream,
    write_results,
)
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from edgenmt.runtime.documents.formats import format_of
from edgenmt.runtime.errors import optional_imports
from edgenmt.runtime.io.output import open_output
from edgenmt.runtime.io.text_files import read_aligned_lines
from edgenmt.runtime.options import DEFAULT_BEAM_SIZE, DecodingOptions, Options
from edgenmt.toolkit.training.settings import SPECS, TrainingSettings

app = typer.Typer(
    help="Train small translation models and run them on edge devices.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

BundlePath = Annotated[Path, Argument(help="The bundle folder that `edgenmt export` wrote.")]
BackendName = Annotated[
    str, Option(help="What runs the model: auto, tensorrt, cuda, webgpu or cpu; or cpu-native or cpu-onnxruntime.")
]
DeviceIndex = Annotated[int, Option(help="The index of the GPU to use.")]
CacheDir = Annotated[
    Path | None, Option(help="The folder of built TensorRT engines. Default: $EDGENMT_CACHE or the user's cache.")
]
UseShortlist = Annotated[bool, Option(help="On a CPU, score only each sentence's likely tokens, which is much faster.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
BeamSize = Annotated[int, Option(help="The width of beam search; 1 is greedy search, which is the fastest.")]
LengthPenalty = Annotated[float, Option(help="Rank hypotheses by log-probability / length to this power.")]
GlossaryFile = Annotated[Path | None, Option(help="A table of terms and the translations that they must get.")]
Encoding = Annotated[str | None, Option(help="The encoding of all text files, such as cp1252. Default: detected.")]
Threads = Annotated[int, Option(help="The number of CPU threads to translate on.")]
TimedLines = Annotated[Path | None, Option("--input", help="A file of lines to time. Default: made-up lines.")]
AllowBuild = Annotated[bool, Option(help="Build any TensorRT engines that are missing.")]


class _GroupedHelp(TyperCommand):
    """A command whose plain-text `--help` lists each flag under the heading that its `rich_help_panel` names."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str] | None]] = {}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
            groups.setdefault(heading, []).append(parameter.get_help_record(ctx))
        for heading, rows in groups.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def _setting_flags(names: Collection[str]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each named field of `TrainingSettings`, which it receives in its `**flags`.

    Each flag defaults to None, so that one which is left out overrides neither a config file nor a resumed run.
    """

    def decorate(command: Any) -> Any:
        *parameters, _ = signature(command).parameters.values()
        for field in fields(TrainingSettings):
            if field.name in names:
                spec = SPECS[field.name]
                default = spec.fallback or field.default
                shown = f" Default: {default}." if type(default) in (int, float, str) else ""
                kind: Any = field.type
                if get_origin(kind) is tuple:
                    kind = GenericAlias(list, get_args(kind)[:1])
                option = Annotated[kind | None, Option(help=spec.help + shown, rich_help_panel=spec.group)]
                parameters.append(Parameter(field.name, Parameter.KEYWORD_ONLY, default=None, annotation=option))
        command.__signature__ = Signature(parameters)
        return command

    return decorate


@app.command(cls=_GroupedHelp)
@_setting_flags(SPECS)
def train(
    more_files: Annotated[list[Path] | None, Argument(metavar="[FILE]...", help="Further files for --corpus.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file with these flags as keys. Flags override it.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Read and clean the text, report on it, and stop.")] = False,
    **flags: Any,
) -> None:
    """Train a model on parallel text, given as --corpus or as --src and --tgt."""
    if more_files and not flags["corpus"]:
        raise InputError(f"{more_files[0]} follows no flag; give it as --corpus {shlex.quote(str(more_files[0]))}")
    if more_files and flags["dev_corpus"]:
        raise InputError(f"{more_files[0]} could be training or dev text; put --corpus or --dev-corpus before it")
    flags["corpus"] = [*(flags["corpus"] or ()), *(more_files or ())]
    with optional_imports():
        from edgenmt.toolkit.errors import TrainingInterrupted
        from edgenmt.toolkit.training import train as training
        from edgenmt.toolkit.training.config import gather_settings
        from edgenmt.toolkit.training.distributed import is_rank_zero

    settings = gather_settings(flags, config, needs_out=not dry_run)
    if dry_run:
        print(training.dry_run(settings))
        return
    try:
        best = training.train(settings)
    except TrainingInterrupted as stop:
        if is_rank_zero():
            print(stop, file=sys.stderr)
        raise typer.Exit(stop.exit_status) from None
    if is_rank_zero():
        print(f"wrote {settings.out}: step {best.step:,}, dev perplexity {best.perplexity:.2f}")


@app.command(cls=_GroupedHelp)
@_setting_flags(("corpus", "src", "tgt", "columns", "encoding", "quotes", "src_lang", "tgt_lang"))
def distill(
    teacher: Annotated[str, Argument(help="A checkpoint, a bundle, or a Hugging Face model's name or folder.")],
    out: Annotated[Path, Option(metavar="FILE.jsonl", help="The corpus to write, for train --corpus.")],
    monolingual: Annotated[list[Path] | None, Option(help="Untranslated source text; repeatable.")] = None,
    prefix: Annotated[
        str | None, Option(help="The instruction that a Hugging Face model needs before each source. Default: its own.")
    ] = None,
    beam_size: Annotated[
        int | None, Option(help="The width of the teacher's beam search. Default: 8, or 4 for a Hugging Face model.")
    ] = None,
    backend: Annotated[
        str, Option(help="What runs the teacher: auto, cuda or cpu, or for a bundle also tensorrt or webgpu.")
    ] = "auto",
    threads: Annotated[
        int | None, Option(help="CPU threads. Default: 1, or all cores for a Hugging Face model.")
    ] = None,
    **flags: Any,
) -> None:
    """Replace a corpus's translations with a teacher model's, to train a smaller model on."""
    with optional_imports():
        from edgenmt.export.exporter import as_bundle
        from edgenmt.toolkit.distillation import distill as distillation
        from edgenmt.toolkit.distillation.teacher import open_teacher
        from edgenmt.toolkit.training.config import gather_settings

    if flags["src"] and not flags["tgt"]:
        raise InputError("--src needs --tgt; give text that has no translation as --monolingual")
    settings = gather_settings(flags | {"out": out}, needs_text=False)
    distillation.check_paths(settings, monolingual or ())
    _exit_cleanly_on_signals()
    languages = distillation.wanted_languages(settings, monolingual or ())
    with (
        as_bundle(Path(teacher)) as folder,
        open_teacher(folder, languages, prefix, beam_size, backend, threads) as model,
    ):
        pairs = distillation.distill(model, settings, monolingual or ())
    print(f"wrote {out}: {pairs:,} pairs")


@app.command()
def export(
    checkpoint: Annotated[Path, Argument(help="The checkpoint folder that `edgenmt train` wrote.")],
    out: Annotated[Path, Option(help="The bundle folder to write.")],
    fp16: Annotated[bool, Option("--fp16", help="Use half precision: half the size, for GPUs.")] = False,
    int8: Annotated[bool, Option("--int8", help="Quantise to int8: a quarter of the size, for CPUs only.")] = False,
    memory: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Approved translations to store in the bundle, in any corpus format; repeatable."),
    ] = None,
    memory_src: Annotated[Path | None, Option(help="The sources of a memory in two files: text or JSON.")] = None,
    memory_tgt: Annotated[Path | None, Option(help="The approved translations of --memory-src.")] = None,
    columns: Annotated[str | None, Option(help="The source and target columns of --memory, such as es,en.")] = None,
    encoding: Encoding = None,
) -> None:
    """Turn a checkpoint into a bundle of ONNX graphs, and check it against PyTorch."""
    if fp16 and int8:
        raise InputError("a bundle has one precision; give --fp16 for a GPU or --int8 for a CPU")
    if (memory_src is None) != (memory_tgt is None):
        raise InputError("a memory needs both sides; give --memory-src and --memory-tgt, or --memory")
    if columns and not memory:
        raise InputError("--columns names the columns of a memory; give --memory FILE, or leave it out")
    files = None
    if memory or memory_src:
        corpus = tuple(memory or ())
        files = TrainingSettings(corpus=corpus, src=memory_src, tgt=memory_tgt, columns=columns, encoding=encoding)
    with optional_imports():
        from edgenmt.export.exporter import export_bundle
        from edgenmt.runtime.apps.build import can_run_tensorrt

    _exit_cleanly_on_signals()
    agreement = export_bundle(checkpoint, out, "int8" if int8 else "fp16" if fp16 else "fp32", files)
    megabytes = sum(path.stat().st_size for path in out.iterdir()) / 1e6
    print(f"wrote {out} ({megabytes:.1f} MB); agreement with PyTorch: {agreement}", flush=True)
    if fp16 and can_run_tensorrt():
        build(out)
    elif fp16:
        command = f"edgenmt build {shlex.quote(str(out))}"
        print(f"no TensorRT with a GPU here, so no engines were built; on the device, run: {command}", file=sys.stderr)


@app.command()
def build(
    bundle: BundlePath,
    cache_dir: CacheDir = None,
    max_batch_size: Annotated[int, Option(help="The most sentences in a batch.")] = Limits.max_batch_size,
    max_beam_size: Annotated[int, Option(help="The widest beam of these engines.")] = Limits.max_beam_size,
    max_source_length: Annotated[int, Option(help="The most tokens in a sentence.")] = Limits.max_source_length,
    workspace_mb: Annotated[int, Option(help="The most scratch memory for an engine.")] = Limits.workspace_mb,
    device_index: DeviceIndex = 0,
) -> None:
    """Build a bundle's TensorRT engines for this device."""
    from edgenmt.runtime.apps.build import build_engines

    limits = Limits(max_batch_size, max_beam_size, max_source_length, workspace_mb)
    for engine in build_engines(bundle, limits, cache_dir, device_index):
        print(f"{engine} ({engine.stat().st_size / 1e6:.1f} MB) is ready")


@app.command()
def translate(
    context: typer.Context,
    bundle: BundlePath,
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help="What to translate. Default: standard input.")
    ] = None,
    input_file: Annotated[Path | None, Option("--input", help="A text file or a document to translate.")] = None,
    input_format: Annotated[
        InputFormat, Option(help="The input's format. auto goes by the file's ending; text translates line by line.")
    ] = "auto",
    output: Annotated[Path | None, Option(help="The file to write. Default: standard output.")] = None,
    output_format: Annotated[
        OutputFormat, Option("--format", help="Write plain text, or JSON Lines with confidence and warnings.")
    ] = "text",
    then: Annotated[
        Path | None, Option(metavar="BUNDLE", help="A second bundle, which translates the first one's translation.")
    ] = None,
    glossary: GlossaryFile = None,
    encoding: Encoding = None,
    beam_size: BeamSize = DEFAULT_BEAM_SIZE,
    num_hypotheses: Annotated[int, Option(help="Translations to give for each sentence; needs --format jsonl.")] = 1,
    length_penalty: LengthPenalty = 1.0,
    max_decoding_length: Annotated[
        int | None, Option(help="The most tokens in a translated sentence. Default: 3 times the source's, plus 10.")
    ] = None,
    no_repeat_ngram_size: Annotated[int, Option(help="Never repeat a sequence of this many tokens; 0 allows all.")] = 0,
    replace_unknowns: Annotated[bool, Option(help="Copy the most attended source word in place of <unk>.")] = True,
    return_attention: Annotated[
        bool, Option("--return-attention", help="Add attention weights to --format jsonl.")
    ] = False,
    attention: Annotated[Path | None, Option(metavar="FILE.svg", help="Also draw attention as heat maps.")] = None,
    backend: BackendName = "auto",
    threads: Threads = 1,
    shortlist: UseShortlist = True,
    device_index: DeviceIndex = 0,
    cache_dir: CacheDir = None,
    allow_build: AllowBuild = True,
) -> None:
    """Translate the arguments, a file or standard input, as lines of text or as a document."""
    if texts and input_file:
        raise InputError("both TEXT and --input were given; use one of them")
    if output_format == "text" and (num_hypotheses > 1 or return_attention):
        raise InputError("plain text has no room for alternatives or attention; add --format jsonl")
    options = Options(
        format=format_of(input_file or "") if input_format == "auto" else input_format,
        beam_size=beam_size,
        num_hypotheses=num_hypotheses,
        length_penalty=length_penalty,
        max_decoding_length=max_decoding_length,
        no_repeat_ngram_size=no_repeat_ngram_size,
        replace_unknowns=replace_unknowns,
        return_attention=return_attention,
    )
    DecodingOptions(**options)  # a wrong option is refused before a pipe is waited on
    if attention and attention.suffix.lower() != ".svg":
        raise InputError(f"--attention writes SVG, but was given {attention}; give a name that ends in .svg")
    if attention and attention.resolve() in [path.resolve() for path in (input_file, output) if path]:
        raise InputError(f"the maps would replace the text in {attention}; give --attention a name of its own")
    if then and (attention or return_attention):
        raise InputError("two chained models have no attention from the target to the source; leave out --then")
    _exit_cleanly_on_signals()
    chain = [bundle, then] if then else bundle
    with Translator(chain, **_translator_arguments(context)) as translator, drawing_attention(attention) as maps:
        if texts:
            results = translate_lines(translator, [list(map(from_argument, texts))], options, maps)
        elif options["format"] != "text":
            translate_document(translator, input_file, encoding, options, output, output_format, maps)
            return
        else:
            shows_output = not output and sys.stdout.isatty()
            results = translate_stream(
                translator, input_file, encoding, options, shows_output, maps, input_format == "text"
            )
        write_results(results, output, output_format)


@app.command()
def serve(
    context: typer.Context,
    bundles: Annotated[list[Path], Argument(metavar="BUNDLE...", help="One bundle for each language pair.")],
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port to listen on; 0 takes any free port.")] = 5000,
    api_key: Annotated[str | None, Option(envvar="EDGENMT_API_KEY", help="A key that callers must send.")] = None,
    allow_origin: Annotated[list[str] | None, Option(help="A CORS origin to allow, or *; repeatable.")] = None,
    max_body_bytes: Annotated[int, Option(help="The size of the largest request that is accepted.")] = 1_000_000,
    max_queue: Annotated[int, Option(help="The most requests that may wait; further ones get status 429.")] = 256,
    glossary: GlossaryFile = None,
    encoding: Encoding = None,
    beam_size: BeamSize = DEFAULT_BEAM_SIZE,
    backend: BackendName = "auto",
    threads: Annotated[int | None, Option(help="Batches to translate at once. Default: the cores, up to 4.")] = None,
    shortlist: UseShortlist = True,
    device_index: DeviceIndex = 0,
    cache_dir: CacheDir = None,
    allow_build: AllowBuild = True,
) -> None:
    """Serve translations over HTTP in LibreTranslate's API, with a page to try them."""
    with optional_imports(extra="serve"):
        from edgenmt.runtime.apps.server.lifecycle import run_server
        from edgenmt.runtime.apps.server.settings import ServerSettings

    origins = tuple(allow_origin or ())
    settings = ServerSettings(host, port, api_key, origins, max_body_bytes, max_queue, beam_size, threads)
    run_server(bundles, settings, _translator_arguments(context) | {"threads": 1})  # the server has its own threads


@app.command()
def evaluate(
    context: typer.Context,
    bundle: BundlePath,
    src: Annotated[Path, Option(help="Source text, one sentence on each line.")],
    ref: Annotated[Path, Option(help="The reference translation of each source line.")],
    as_json: AsJson = False,
    glossary: GlossaryFile = None,
    encoding: Encoding = None,
    beam_size: BeamSize = DEFAULT_BEAM_SIZE,
    length_penalty: LengthPenalty = 1.0,
    backend: BackendName = "auto",
    threads: Threads = 1,
    shortlist: UseShortlist = True,
    device_index: DeviceIndex = 0,
    cache_dir: CacheDir = None,
) -> None:
    """Score a bundle with sacreBLEU's BLEU and chrF."""
    with optional_imports():
        from edgenmt.runtime.apps.evaluate import score_translations

    sources, references = read_aligned_lines(src, ref, encoding)
    with Translator(bundle, **_translator_arguments(context)) as translator:
        [results] = translate_lines(translator, [sources], Options(beam_size=beam_size, length_penalty=length_penalty))
    scores = score_translations([result.text for result in results], references, translator.target_language)
    if as_json:
        print(json.dumps(asdict(scores)))
    else:
        print(f"BLEU {scores.bleu:.2f}  {scores.signature}\nchrF {scores.chrf:.2f}  {scores.chrf_signature}")


@app.command()
def bench(
    context: typer.Context,
    bundle: BundlePath,
    input_file: TimedLines = None,
    encoding: Encoding = None,
    backend: Annotated[str | None, Option(help="One backend to measure. Default: each that works.")] = None,
    beam_size: BeamSize = DEFAULT_BEAM_SIZE,
    seconds: Annotated[float, Option(help="How long to measure latency, and then throughput.")] = 3,
    as_json: AsJson = False,
    threads: Threads = 1,
    shortlist: UseShortlist = True,
    device_index: DeviceIndex = 0,
    cache_dir: CacheDir = None,
) -> None:
    """Measure speed, memory and, on a Jetson or an NVIDIA card, energy."""
    from edgenmt.runtime.apps.bench import run_bench

    report = run_bench(bundle, input_file, backend, beam_size, seconds, _translator_arguments(context))
    print(report.as_json() if as_json else report.as_text())


@app.command()
def doctor(
    bundle: Annotated[Path | None, Argument(help="A bundle to check, and to run on every backend.")] = None,
    as_json: AsJson = False,
    device_index: DeviceIndex = 0,
    cache_dir: CacheDir = None,
) -> None:
    """Show which backends work on this machine, and what the others need."""
    from edgenmt.runtime.apps.doctor import examine

    report = examine(bundle, BackendSettings(device_index=device_index, cache_dir=cache_dir))
    print(report.as_json() if as_json else report.as_text())
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def report(
    bundle: BundlePath,
    output: Annotated[Path, Option(help="The JSON file to write.")] = Path("edgenmt-report.json"),
    input_file: TimedLines = None,
    encoding: Encoding = None,
    seconds: Annotated[float, Option(help="How long to measure each latency and each throughput.")] = 5,
    device_index: DeviceIndex = 0,
    cache_dir: CacheDir = None,
) -> None:
    """Check this device against PyTorch, measure its speed and energy, and write a JSON report for an issue."""
    import faulthandler

    from edgenmt.runtime.apps.report import make_report

    if input_file and input_file.resolve() == output.resolve():
        raise InputError(f"the report would replace the text in {output}; give --output a name of its own")
    if output.resolve().parent == bundle.resolve():
        raise InputError(f"{output} is inside the bundle, which holds only its own files; give --output another folder")
    faulthandler.enable(sys.__stderr__ or 2)  # a crash inside a GPU library leaves no report, so it must show where
    _exit_cleanly_on_signals()
    with open_output(output) as stream:
        found = make_report(
            bundle, input_file, seconds, BackendSettings(device_index=device_index, cache_dir=cache_dir), encoding
        )
        stream.write(f"{found.as_json()}\n".encode())
    print(found.as_text(), file=sys.stderr if stream is sys.stdout.buffer else sys.stdout)
    print(f"wrote {output}", file=sys.stderr)
    raise typer.Exit(0 if found.ok else 1)


def _translator_arguments(context: typer.Context) -> dict[str, Any]:
    """Pick out the command's flags that are keyword arguments of `Translator`."""
    names = "backend", "threads", "shortlist", "device_index", "cache_dir", "allow_build", "glossary", "encoding"
    return {name: context.params[name] for name in names if name in context.params}


def _exit_cleanly_on_signals() -> None:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that temporary files are removed. `nohup` is respected."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgenmt").setLevel(logging.INFO)
    try:
        app()
    except (EdgeNMTError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


if __name__ == "__main__":
    main()
