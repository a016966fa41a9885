"""Builds a bundle's TensorRT engines, and shows the memory that they need by the builder's own reports.

    python benchmarks/engine_memory.py BUNDLE [--layers]

It needs no GPU where TensorRT-RTX is installed.
"""

import argparse
import logging
import math
import re
import sys
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

from edgenmt.runtime.backends.tensorrt import library
from edgenmt.runtime.backends.tensorrt.builder import EngineBuilder
from edgenmt.runtime.backends.tensorrt.shapes import GraphShapes, Limits
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import Graph, Role

SINGLE_SENTENCE = Limits(max_batch_size=1)
_LAYER = re.compile(
    r"^Name: (.*?), LayerType: (\w+), Inputs: (.*?), (?:Constants: (.*?), )?Outputs: (.*)$", re.MULTILINE
)


class Layer(NamedTuple):
    """One layer of an engine, with the shapes of its tensors. A dynamic axis is -1."""

    name: str
    kind: str
    inputs: list[tuple[int, ...]]
    constants: list[tuple[int, ...]]
    outputs: list[tuple[int, ...]]


class EngineReport(NamedTuple):
    """What the builder says of one engine. Sizes are in bytes."""

    weights: int
    activations: int
    layers: list[Layer]


class _DetailedBuilder(EngineBuilder):
    def _configure(self, config: Any, workspace_mb: int) -> None:
        super()._configure(config, workspace_mb)
        config.profiling_verbosity = self._library.trt.ProfilingVerbosity.DETAILED  # else the log has no shapes


def report_engine(bundle: Bundle, graph: Graph, limits: Limits) -> EngineReport:
    """Build one engine as `edgenmt build` does, and read the builder's log."""
    handler, level = BufferingHandler(capacity=sys.maxsize), library.logger.level
    library.logger.addHandler(handler)
    library.logger.setLevel(logging.DEBUG)
    try:
        builder = _DetailedBuilder(library.load_library(None), None)
        builder.build(graph, bundle, GraphShapes(bundle, limits))
    finally:
        library.logger.removeHandler(handler)
        library.logger.setLevel(level)
    log = "\n".join(record.getMessage() for record in handler.buffer)
    [weights], [activations] = (re.findall(rf"Total {kind} Memory: (\d+)", log) for kind in ("Weights", "Activation"))
    layers = [Layer(name, kind, *map(_shapes, tensors)) for name, kind, *tensors in _LAYER.findall(log)]
    return EngineReport(int(weights), int(activations), layers)


def buffer_bytes(bundle: Bundle, limits: Limits) -> int:
    """The memory of the engines' inputs and outputs, on the device and pinned on the host."""
    shapes, total = GraphShapes(bundle, limits), 0
    for graph in bundle.graphs.portable:
        sizes = shapes.axis_sizes(graph, limits.largest)
        # The step reads the encoder's memory where it lies.
        for tensor in (*(tensor for tensor in graph.inputs if tensor.role is not Role.MEMORY), *graph.outputs):
            item = 2 if tensor.dtype == "model_float" and bundle.precision == "fp16" else 4
            copies = 2 if tensor.role in (Role.UPLOAD, Role.DOWNLOAD, Role.ON_REQUEST) else 1
            total += math.prod(tensor.shape(sizes)) * item * copies
    return total


def _shapes(tensors: str) -> list[tuple[int, ...]]:
    return [tuple(map(int, re.findall(r"-?\d+", axes))) for axes in re.findall(r"Dimensions: \[(.*?)\]", tensors)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Show the memory of a bundle's TensorRT engines, in MB.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--layers", action="store_true", help="also list each engine's layers")
    arguments = parser.parse_args()
    bundle = Bundle(arguments.bundle)
    reports = []
    print("| engine | layers | weights | activations at batch 1 | at the default limits |\n|---|---|---|---|---|")
    for graph in bundle.graphs.portable:
        single, report = (report_engine(bundle, graph, limits) for limits in (SINGLE_SENTENCE, Limits()))
        sizes = (f"{size / 1e6:.1f}" for size in (report.weights, single.activations, report.activations))
        print("|", " | ".join([graph.file, str(len(report.layers)), *sizes]), "|")
        reports.append(report)
    weights, activations = sum(report.weights for report in reports), max(report.activations for report in reports)
    buffers = buffer_bytes(bundle, Limits())
    print(
        f"\nloaded with the default limits: {(weights + activations + buffers) / 1e6:.1f} MB, "
        f"of {weights / 1e6:.1f} weights, {activations / 1e6:.1f} shared activations and {buffers / 1e6:.1f} buffers"
    )
    for graph, report in zip(bundle.graphs.portable, reports, strict=True) if arguments.layers else ():
        print(f"\n{graph.file}")
        for layer in report.layers:
            print(f"{layer.kind:15}{layer.name[:44]:45}{layer.inputs} {layer.constants} -> {layer.outputs}")


if __name__ == "__main__":
    main()
