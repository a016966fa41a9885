"""Times the fp32 runtime against the same `subword` model in eager PyTorch: text in to text out, one thread each.

python benchmarks/versus_pytorch.py CHECKPOINT FILE
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import onnxruntime
import torch
from eager_search import translate_eagerly
from turns import Translate, take_turns, translate_lines

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import Translator
from edgenmt.runtime.io.text_files import read_lines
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
        translators = {
            name: Translator(folder, backend="cpu", threads=1, max_batch_size=32, shortlist=shortlist)
            for name, shortlist in (("whole vocabulary", False), ("shortlist", True))
        }
    contenders: dict[str, Translate] = {
        BASELINE: lambda texts: [translate_eagerly(model, text, beam) for text in texts]
    }
    for name, translator in translators.items():
        contenders[f"{name}, one at a time"] = partial(translate_lines, translator, beam, False)
        contenders[f"{name}, in batches"] = partial(translate_lines, translator, beam, True)
    timings = take_turns(contenders, lines, arguments.rounds)

    print(f"{len(lines):,} lines, beam {beam}, torch {torch.__version__}, onnxruntime {onnxruntime.__version__}")
    print("| decoder | sentences/s | times PyTorch (range) | same output as PyTorch |")
    for name, timing in timings.items():
        same = sum(ours == theirs for ours, theirs in zip(timing.output, timings[BASELINE].output, strict=True))
        print(f"| {name} | {timing.rate:,.0f} | {timing.speed_up_over(timings[BASELINE])} | {same / len(lines):.1%} |")


if __name__ == "__main__":
    main()
