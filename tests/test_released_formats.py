"""What a release wrote must open for ever. Never regenerate the fixtures: add a folder for a new format version."""

import json

import pytest

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import Translator
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle.bundle import BUNDLE, Bundle
from edgenmt.runtime.verification import verify_backend
from edgenmt.toolkit.checkpoint import CHECKPOINT
from tests.tiny_models import ARCHITECTURES, ROOT

FIXTURES = ROOT / "tests" / "fixtures"


def name_of(path):
    return "-".join(path.parts[-2:])


RELEASED = pytest.mark.parametrize("folder", sorted(path.parent for path in FIXTURES.glob("*/*/bundle")), ids=name_of)


def assert_translates_as_released(bundle, folder):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    results = Translator(bundle).translate_batch([case["source"] for case in expected], beam_size=3)
    assert [result.text for result in results] == [case["text"] for case in expected]
    scores = [result.segments[0].hypotheses[0].score for result in results]
    assert scores == pytest.approx([case["score"] for case in expected], abs=0.005)


@RELEASED
def test_a_released_bundle_translates_and_passes_its_samples(folder):
    assert_translates_as_released(folder / "bundle", folder)
    assert verify_backend(Bundle(folder / "bundle"), "cpu", BackendSettings()).passed


@pytest.mark.parametrize("shortlist", [True, False])
@pytest.mark.parametrize("bundle", sorted(FIXTURES.glob("*/*/int8-bundle")), ids=lambda path: name_of(path.parent))
@pytest.mark.parametrize("backend", ["cpu", "cpu-onnxruntime"])
def test_a_released_int8_bundle_translates(bundle, shortlist, backend):
    expected = json.loads((bundle.parent / "expected.json").read_text(encoding="utf-8"))
    translator = Translator(bundle, backend=backend, shortlist=shortlist)
    assert Bundle(bundle).read_shortlist()
    assert verify_backend(Bundle(bundle), backend, BackendSettings()).passed
    sources, texts = ([case[side] for case in expected] for side in ("source", "text"))
    for beam_size in (1, 3):
        assert [translator.translate(source, beam_size=beam_size) for source in sources] == texts
    assert [result.text for result in translator.translate_batch(sources, beam_size=3)] == texts


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_fixture_has_shared_weights_in_every_part(architecture):
    """Only weights of 16 kB or more are shared, so the narrowest fixtures have none."""
    manifest = FIXTURES / "v2-shared-weights" / architecture / "int8-bundle" / BUNDLE.index_file
    ranges = json.loads(manifest.read_text())["shared_weights"]
    assert len(ranges) == 5
    assert all(ranges.values())


@pytest.mark.parametrize("checkpoint", sorted(FIXTURES.glob("*/*/checkpoint")), ids=lambda path: name_of(path.parent))
def test_a_released_checkpoint_exports(checkpoint, tmp_path):
    export_bundle(checkpoint, tmp_path, "fp32")
    assert_translates_as_released(tmp_path, checkpoint.parent)
    assert export_bundle(checkpoint, tmp_path, "int8").passed  # one of them is close to the tolerance


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("folder_format", [BUNDLE, CHECKPOINT], ids=["bundle", "checkpoint"])
def test_every_format_version_has_a_fixture(folder_format, architecture):
    indexes = FIXTURES.glob(f"*/{architecture}/{folder_format.kind}/{folder_format.index_file}")
    versions = {json.loads(path.read_text())["format_version"] for path in indexes}
    assert versions == set(range(1, folder_format.version + 1))
