import pytest
import torch

from edgenmt.export import decoder, encoder, layers
from edgenmt.export.exporter import ExportError, export_bundle
from edgenmt.export.layers import lstm_cell
from edgenmt.runtime import InputError
from edgenmt.toolkit.checkpoint import load_checkpoint, save_checkpoint
from tests.tiny_models import REVERSE_STARTER, STARTER


def swapped_cell_in(file):
    return lambda graph, gates, c: lstm_cell(graph, gates, c)[:: -1 if graph.declared.file == file else 1]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize(
    ("module", "name", "fault"),
    [
        (layers, "_in_onnx_order", lambda gates: gates),
        (encoder, "MASKED", 0),
        (decoder, "lstm_cell", swapped_cell_in("decoder_step.onnx")),
        (decoder, "lstm_cell", swapped_cell_in("char_decoder_step.onnx")),
    ],
)
@pytest.mark.parametrize("random_model", ["char"], indirect=True)
def test_a_faulty_graph_leaves_no_bundle(random_model, tmp_path, monkeypatch, module, name, fault, precision):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(ExportError, match="not written"):
        export_bundle(random_model.checkpoint, tmp_path / "bundle", precision)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("weight", "error"), [(1e6, InputError), (torch.nan, ExportError)])
def test_weights_that_fp16_cannot_hold_leave_no_bundle(random_model, tmp_path, weight, error):
    model = load_checkpoint(random_model.checkpoint)
    model.network.decoder.combine.weight.data[0, 0] = weight
    save_checkpoint(model, tmp_path / "checkpoint", {})
    with pytest.raises(error):
        export_bundle(tmp_path / "checkpoint", tmp_path / "bundle", "fp16")
    assert not (tmp_path / "bundle").exists()


def test_fp16_is_half_the_size(starter_bundle, tmp_path):
    agreement = export_bundle(STARTER, tmp_path, "fp16")
    assert 0 < agreement.largest_gap < 0.1
    half, full = ((folder / "weights.bin").stat().st_size for folder in (tmp_path, starter_bundle))
    assert half / full == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("folder", [STARTER, REVERSE_STARTER])
def test_a_starter_is_at_most_20_megabytes(folder):
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 20_000_000


def test_a_kernel_that_disagrees_with_pytorch_leaves_no_bundle(random_model, tmp_path, monkeypatch):
    monkeypatch.setattr("edgenmt.runtime.backends.native.weights._FROM_ONNX_GATES", [0, 1, 2, 3])
    with pytest.raises(ExportError, match="not written"):
        export_bundle(random_model.checkpoint, tmp_path / "bundle", "int8")


@pytest.mark.parametrize(("name", "bytes_each"), [("starter", 4), ("int8-starter", 1)])
def test_a_bundle_holds_each_weight_once(models, name, bytes_each):
    parameters = sum(weight.numel() for weight in load_checkpoint(STARTER).network.parameters())
    stored = sum(path.stat().st_size for path in [models / name / "weights.bin", *(models / name).glob("*.onnx")])
    assert stored == pytest.approx(parameters * bytes_each, rel=0.04)
