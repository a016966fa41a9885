"""Times a bundle against a CTranslate2 model at its best setting: the same lines, text in to text out, equal threads.

python benchmarks/versus_ctranslate2.py BUNDLE SOURCE REFERENCE [--peer FOLDER]
"""

import argparse
import statistics
import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import ctranslate2
import sacrebleu
from sentencepiece import SentencePieceProcessor
from turns import Translate, take_turns, translate_lines

from edgenmt.runtime import Translator
from edgenmt.runtime.backends.native import _kernel
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.weights import EXTRA_UNITS
from edgenmt.runtime.io.text_files import read_aligned_lines
from edgenmt.runtime.options import DecodingOptions

PEER_BATCH_SIZES = (4, 8, 16, 32, 64, 128, 256)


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


class KernelMeter:
    """Times the calls into the native kernel, and counts the int8 multiply-adds of its matmuls, without padding.

    The count leaves out a `char` model's spelling, and the target token's share of the gates, which is mostly stored.
    """

    def __init__(self, folder: Path) -> None:
        bundle = Bundle(folder)
        units = bundle.read_weights(lambda index, _: index["lstm_recurrent"].shape[1]) - EXTRA_UNITS
        hidden, shortlist = bundle.info.hidden_size, bundle.read_shortlist()
        self.seconds, self.multiply_adds = 0.0, 0
        self._hidden = hidden
        self._per_token = 2 * 4 * units * (bundle.info.embedding_size + units) + 2 * units * 2 * hidden
        self._common = len(shortlist.common if shortlist else bundle.tokenizer.target.tokens)
        self._columns: list[int] = []  # by row of the last step
        self._encode, self._step = _kernel.encode, _kernel.step

    def encode(self, *arguments: Any) -> Any:
        _, sources, _, own = arguments
        self.multiply_adds += self._per_token * sum(map(len, sources))
        self._columns = [self._common + len(set(tokens)) for tokens in own]
        return self._timed(self._encode, arguments)

    def step(self, *arguments: Any) -> Any:
        rows, parents, hidden = arguments[1], arguments[3], self._hidden
        beam = len(parents) // len(self._columns)
        self._columns = [self._columns[row] for row in rows]
        for row, columns in zip(rows, self._columns, strict=True):
            states = len(set(parents[row * beam : (row + 1) * beam]))
            self.multiply_adds += states * 2 * hidden * 4 * hidden + beam * hidden * (hidden + columns)
        return self._timed(self._step, arguments)

    def _timed(self, call: Any, arguments: tuple[Any, ...]) -> Any:
        start = time.perf_counter()
        result = call(*arguments)
        self.seconds += time.perf_counter() - start
        return result


def kernel_cells(bundle: Path, beam: int, whole_file: bool, lines: list[str]) -> list[str]:
    """Return the kernel's share of one thread's time, and its billions of multiply-adds a second, as medians."""
    translate = partial(translate_lines, Translator(bundle, backend="cpu-native"), beam, whole_file)
    shares, rates = [], []
    for _ in range(3):
        meter = KernelMeter(bundle)
        with mock.patch.multiple(_kernel, encode=meter.encode, step=meter.step):
            translate(lines)
        shares.append(meter.seconds / take_turns({"": translate}, lines, rounds=1)[""].seconds[0])
        rates.append(meter.multiply_adds / meter.seconds / 1e9)
    return [f"{statistics.median(shares):.0%}", f"{statistics.median(rates):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a bundle against CTranslate2.")
    for name in ("bundle", "source", "reference"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--peer", type=Path, help="a CTranslate2 folder; without it, only the bundle is timed")
    parser.add_argument("--backend", choices=("cpu", "cpu-onnxruntime"), default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    lines, references = read_aligned_lines(arguments.source, arguments.reference)
    translator = Translator(arguments.bundle, backend=arguments.backend, threads=arguments.threads)
    peer = Peer(arguments.peer, arguments.threads) if arguments.peer else None

    print(f"{len(lines):,} lines; ctranslate2 {ctranslate2.__version__}; {translator.backend_reason}")
    uses_kernel = "runs on the native kernel" in translator.backend_reason
    headings = ["work", "sentences/s", "BLEU", *["in the kernel", "its GMAC/s"] * uses_kernel]
    headings += ["peer's sentences/s", "its BLEU", "its best setting", "ratio (range)"] if peer else []
    print(f"| {' | '.join(headings)} |")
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
        own = timings.pop("ours")
        work = f"{'whole file' if whole_file else 'one at a time'}, {'greedy' if beam == 1 else f'beam {beam}'}"
        cells = [work, f"{own.rate:,.0f}", f"{bleu['ours']:.1f}"]
        if uses_kernel:
            cells += kernel_cells(arguments.bundle, beam, whole_file, lines)
        if timings:
            best = max(timings, key=lambda name: timings[name].rate)
            cells += [f"{timings[best].rate:,.0f}", f"{bleu[best]:.1f}", best, own.speed_up_over(timings[best])]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
