"""Times a bundle against a CTranslate2 model at its best setting: the same lines, text in to text out, equal threads.

python benchmarks/versus_ctranslate2.py BUNDLE SOURCE REFERENCE [--peer FOLDER]
"""

import argparse
import json
import statistics
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import ctranslate2
import onnxruntime
import sacrebleu
from sentencepiece import SentencePieceProcessor
from turns import Translate, take_turns, translate_lines

from edgenmt.runtime import Translator
from edgenmt.runtime.io.text_files import read_aligned_lines
from edgenmt.runtime.options import DecodingOptions

PEER_BATCH_SIZES = (4, 8, 16, 32, 64, 128, 256)
MATMULS = ("MatMul", "Gemm", "LSTM", "Conv")


class Peer:
    """A converted model with its `sentencepiece.model`, and a `vmap.txt` if it has a shortlist."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._pieces = SentencePieceProcessor(model_file=str(folder / "sentencepiece.model"))
        self._model = ctranslate2.Translator(str(folder), compute_type="int8", inter_threads=threads, intra_threads=1)
        self._shortlists = [False, True] if (folder / "vmap.txt").exists() else [False]

    def settings(self, beam: int, whole_file: bool) -> dict[str, Translate]:
        return {
            f"batch {batch}, shortlist {'on' if vmap else 'off'}": partial(self._translate, beam, batch, vmap)
            for batch, vmap in product(PEER_BATCH_SIZES if whole_file else [1], self._shortlists)
        }

    def _translate(self, beam: int, batch: int, vmap: bool, lines: list[str]) -> list[str]:
        # SentencePiece's calls on lists start threads and are slower, so these go line by line, as ours do.
        tokens = [self._pieces.encode(line, out_type=str) for line in lines]

        def run(group: list[list[str]]) -> Any:
            cap = DecodingOptions().length_cap(max(map(len, group)))  # ours for the longest line; it takes only one
            return self._model.translate_batch(
                group, max_batch_size=batch, beam_size=beam, use_vmap=vmap, max_decoding_length=cap
            )

        results = run(tokens) if batch > 1 else [run([one])[0] for one in tokens]
        return [self._pieces.decode(result.hypotheses[0]) for result in results]


def seconds_in_matmuls(bundle: Path, beam: int, whole_file: bool, lines: list[str]) -> float:
    """From ONNX Runtime's profiler, in a run of its own. The encoder's LSTM is one operator, and counts whole."""
    with tempfile.TemporaryDirectory() as folder:

        def profiled(make: type = onnxruntime.SessionOptions) -> object:
            options = make()
            options.enable_profiling, options.profile_file_prefix = True, f"{tempfile.mkdtemp(dir=folder)}/profile"
            return options

        with (
            mock.patch.object(onnxruntime, "SessionOptions", profiled),
            Translator(bundle, backend="cpu") as translator,
        ):
            translate_lines(translator, beam, whole_file, lines)
        logs = [path.read_text() for path in Path(folder).glob("*/*.json")]
    # Token rows are left out: a warm process has them already.
    events = [event for log in logs if "TopK" in log or "LSTM" in log or "ArgMax" in log for event in json.loads(log)]
    operators = [(event.get("args", {}).get("op_name", ""), event["dur"]) for event in events]
    return float(sum(time for name, time in operators if any(kind in name for kind in MATMULS)) / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a bundle against CTranslate2.")
    for name in ("bundle", "source", "reference"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--peer", type=Path, help="a CTranslate2 folder; without it, only the bundle is timed")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    lines, references = read_aligned_lines(arguments.source, arguments.reference)
    translator = Translator(arguments.bundle, backend="cpu", threads=arguments.threads)
    peer = Peer(arguments.peer, arguments.threads) if arguments.peer else None

    print(f"{len(lines):,} lines, onnxruntime {onnxruntime.__version__}, ctranslate2 {ctranslate2.__version__}")
    print(
        "| work | sentences/s | BLEU | in matmuls | peer's sentences/s | its BLEU | its best setting | ratio (range) |"
    )
    for whole_file, beam in product((False, True), (1, 5)):
        contenders: dict[str, Translate] = {"ours": partial(translate_lines, translator, beam, whole_file)}
        if peer:
            # One round picks up to three close settings, and the median of the other rounds picks among those.
            settings = peer.settings(beam, whole_file)
            rates = {name: timing.rate for name, timing in take_turns(settings, lines, rounds=1).items()}
            fastest = sorted(rates, key=lambda name: -rates[name])[:3]
            contenders |= {name: settings[name] for name in fastest if rates[name] > 0.7 * rates[fastest[0]]}
        timings = take_turns(contenders, lines, arguments.rounds)
        bleu = {name: sacrebleu.corpus_bleu(timing.output, [references]).score for name, timing in timings.items()}
        own, sample = timings.pop("ours"), lines if whole_file else lines[::5]  # the profiler's log has a size limit
        share = statistics.median(  # each against a timing of its own, since the machine's speed drifts
            seconds_in_matmuls(arguments.bundle, beam, whole_file, sample)
            / take_turns({"ours": contenders["ours"]}, sample, rounds=1)["ours"].seconds[0]
            for _ in range(3)
        )
        work = f"{'whole file' if whole_file else 'one at a time'}, {'greedy' if beam == 1 else f'beam {beam}'}"
        cells = [
            work,
            f"{own.rate:,.0f}",
            f"{bleu['ours']:.1f}",
            f"{share / (arguments.threads if whole_file else 1):.0%}",
        ]
        if timings:
            best = max(timings, key=lambda name: timings[name].rate)
            cells += [f"{timings[best].rate:,.0f}", f"{bleu[best]:.1f}", best, own.speed_up_over(timings[best])]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
