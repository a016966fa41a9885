"""Each engine's weights, activation memory and layers, by the real builder's reports, against what its model needs."""

import math

import pytest

from benchmarks.engine_memory import SINGLE_SENTENCE, buffer_bytes, report_engine
from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import Translator
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.toolkit.checkpoint import Model, load_checkpoint, save_checkpoint
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.model.vocabulary import learn_tokenizer
from tests.conftest import import_or_skip_outside_ci
from tests.tiny_models import ARCHITECTURES, ROOT, STARTER

pytestmark = pytest.mark.builder

# TensorRT-RTX reserves this for any engine with a plain matmul, even of 16 x 16.
MATMUL_WORKSPACE = 8_192_000
BYTES = {"fp16": 2, "fp32": 4}


@pytest.fixture(autouse=True)
def _builder():
    import_or_skip_outside_ci("tensorrt_rtx")


def full_size_checkpoint(folder, architecture):
    """The starter, or an untrained model whose tables are larger than any slack in the bounds."""
    if architecture == "subword":
        return STARTER
    words = ["".join(chr(97 + number // 26**place % 26) for place in range(3)) for number in range(3000)]
    lines = [" ".join(words[start : start + 10]) for start in range(0, len(words), 10)]
    tokenizer = learn_tokenizer(architecture, [Pair(line, line) for line in lines] * 2, 4000, max_word_length=32)
    network = Seq2Seq(tokenizer, 256, 128, 256)
    save_checkpoint(Model(ModelInfo(architecture, "es", "en", 256, 256), tokenizer, network), folder, {})
    return folder


def count(*modules):
    return sum(parameter.numel() for module in modules if module for parameter in module.parameters())


def weights_needed(network, bundle):
    """By graph, the values that it must hold, each once. The encoder's LSTM is always fp32."""
    real, hidden = BYTES[bundle.precision], bundle.info.hidden_size
    encoder, lstm = count(network.source_embedding or network.vocabulary, network.encoder), count(network.encoder.lstm)
    step = count(network.vocabulary, network.target_embedding, network.decoder)
    needed = {"encoder.onnx": (encoder - lstm) * real + lstm * 4, "decoder_step.onnx": step * real}
    if speller := network.character_decoder:
        # Known words' embeddings and each character's share of the gates are stored, not computed at each step.
        needed["decoder_step.onnx"] += network.vocabulary.num_embeddings * bundle.info.embedding_size * real
        tables = speller.characters.num_embeddings * 4 * hidden + speller.lstm.weight_hh_l0.numel()
        needed["char_decoder_step.onnx"] = (tables + count(speller.projection)) * real
    return needed


def activations_needed(network, bundle, limits):
    """By graph, the tensors that are alive at once when its largest ones are."""
    real, hidden, speller = BYTES[bundle.precision], bundle.info.hidden_size, bundle.tokenizer.speller
    hypotheses, tokens = limits.max_batch_size * limits.max_beam_size, limits.max_batch_size * limits.max_source_length
    # The LSTM's input and both directions' outputs in fp32, and then the memory before it is split.
    lstm = tokens * ((bundle.info.embedding_size + 2 * network.encoder_size) * 4 + 2 * hidden * real)
    # For each character of each word: its embedding, and the convolution's output.
    word = speller.max_word_length * (52 + bundle.info.embedding_size) * real if speller else 0
    logits = 2 * hypotheses * network.vocabulary.num_embeddings * 4  # before and after the bans
    memory = 2 * tokens * hidden * real  # the builder pads the keys and values to an aligned length
    state = hypotheses * 10 * hidden * real  # the gates in two parts, h and c
    return {
        "encoder.onnx": lstm + min(tokens, limits.capacity.batch_tokens) * word,
        "decoder_step.onnx": state + max(logits, memory, hypotheses * word),
        "char_decoder_step.onnx": state,
    }


def faults(bundle, network):
    """Each way in which an engine of the bundle takes more than its model needs."""
    found = []
    for graph in bundle.graphs.portable:
        for limits in (SINGLE_SENTENCE, Limits()):
            report = report_engine(bundle, graph, limits)
            if report.weights > 1.02 * weights_needed(network, bundle)[graph.file] + 16_384:
                found.append(f"weights of {graph.file}")
            if report.activations - MATMUL_WORKSPACE > 1.05 * activations_needed(network, bundle, limits)[graph.file]:
                found.append(f"activations of {graph.file} at batch {limits.max_batch_size}")
        assert len(report.layers) > 5
        # An output with no dynamic axis does not depend on the batch, so it is work on weights, done at every run.
        fixed = [shape for layer in report.layers for shape in layer.outputs if -1 not in shape]
        if max(map(math.prod, fixed), default=0) > 16_384:
            found.append(f"layers of {graph.file}")
    return sorted(set(found))


@pytest.mark.parametrize(
    ("architecture", "precision"), [*((name, "fp16") for name in ARCHITECTURES), ("subword", "fp32")]
)
def test_no_engine_takes_more_than_its_model_needs(tmp_path, architecture, precision):
    checkpoint = full_size_checkpoint(tmp_path / "checkpoint", architecture)
    export_bundle(checkpoint, tmp_path / "bundle", precision)
    bundle = Bundle(tmp_path / "bundle")
    assert faults(bundle, load_checkpoint(checkpoint).network) == []
    if checkpoint == STARTER and precision == "fp16":
        assert report_engine(bundle, bundle.graphs.step, SINGLE_SENTENCE).activations < 9_000_000


def test_the_bounds_fail_the_step_that_format_2_has():
    """That step multiplies the whole embedding table, and holds the table in two types."""
    found = {}
    for version in ("v2-shared-weights", "v3"):  # of one checkpoint
        bundle = Bundle(ROOT / "tests" / "fixtures" / version / "subword" / "bundle")
        found[version] = faults(bundle, Seq2Seq(bundle.tokenizer, 64, 32, 64))
    assert found == {
        "v2-shared-weights": [
            "activations of decoder_step.onnx at batch 1",
            "layers of decoder_step.onnx",
            "weights of decoder_step.onnx",
        ],
        "v3": [],
    }


def test_the_documented_buffers_and_contexts_are_what_the_backend_makes(random_model, board):
    with Translator(random_model.fp16, backend="tensorrt") as translator:
        translator.warmup()
        contexts = sum(type(thing).__name__ == "IExecutionContext" for thing in board.trt.state.live)
    assert contexts == (60 if random_model.architecture == "char" else 36)
    allocated = sum(len(allocation.data) for allocation in board.cuda.allocations)
    assert allocated == pytest.approx(buffer_bytes(Bundle(random_model.fp16), Limits()), rel=0.01)
