"""Times the fp32 runtime against the same `subword` model in eager PyTorch: text in to text out, one thread each.

python benchmarks/versus_pytorch.py CHECKPOINT FILE
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import torch
from eager_search import translate_eagerly

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import Translator
from edgenmt.runtime.text.lines import read_lines
from edgenmt.toolkit.checkpoint import load_checkpoint

BASELINE = "PyTorch, one at a time"


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the runtime against eager PyTorch.")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("file", type=Path, help="one sentence on each line")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--beam-size", type=int, default=5)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    model, lines, beam = load_checkpoint(arguments.checkpoint), read_lines(arguments.file), arguments.beam_size
    if model.info.architecture != "subword":
        parser.error("the PyTorch baseline decodes subword models only; give such a checkpoint")
    with tempfile.TemporaryDirectory() as folder:
        export_bundle(arguments.checkpoint, Path(folder), "fp32")
        translator = Translator(folder, backend="cpu", threads=1, max_batch_size=32)
    contenders: dict[str, Callable[[list[str]], list[str]]] = {
        BASELINE: lambda texts: [translate_eagerly(model, text, beam) for text in texts],
        "runtime, one at a time": lambda texts: [translator.translate(text, beam_size=beam) for text in texts],
        "runtime, batches of 32": lambda texts: [one.text for one in translator.translate_batch(texts, beam_size=beam)],
    }
    for translate in contenders.values():
        translate(lines[:32])

    # A shared machine's speed drifts, so the contenders take turns and ratios are taken within a round.
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    outputs = {}
    for _ in range(arguments.rounds):
        for name, translate in contenders.items():
            start = time.perf_counter()
            outputs[name] = translate(lines)
            seconds[name].append(time.perf_counter() - start)

    print(f"{len(lines):,} lines, beam {beam}, torch {torch.__version__}, onnxruntime {onnxruntime.__version__}")
    print("| decoder | sentences/s | times PyTorch (range) | same output as PyTorch |\n|---|---|---|---|")
    for name in contenders:
        ratios = [base / own for base, own in zip(seconds[BASELINE], seconds[name], strict=True)]
        same = sum(ours == theirs for ours, theirs in zip(outputs[name], outputs[BASELINE], strict=True))
        print(
            f"| {name} | {len(lines) / statistics.median(seconds[name]):,.0f} | {statistics.median(ratios):.1f} "
            f"({min(ratios):.1f} to {max(ratios):.1f}) | {same / len(lines):.1%} |"
        )


if __name__ == "__main__":
    main()
