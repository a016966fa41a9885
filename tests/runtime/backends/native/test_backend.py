"""The kernel on whole bundles. .ci/check-kernel runs this folder again under the sanitisers."""

import hashlib
import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from edgenmt.runtime import BackendError, BundleError, Translator
from edgenmt.runtime.apps.doctor import examine
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.native import _kernel
from edgenmt.runtime.backends.native.backend import NativeBackend
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import MissingExtraError
from edgenmt.runtime.text.reserved import EOS
from edgenmt.runtime.text.tokenizer import Sentence
from tests.runtime.search.tokens import search
from tests.tiny_models import ARCHITECTURES, ROOT, SOURCES, TINY_BUNDLE

TEXTS = [*SOURCES, " ".join(SOURCES * 3), *SOURCES * 3]  # more tokens and hypotheses than one of the kernel's chunks
KERNEL = "edgenmt.runtime.backends.native._kernel"


@pytest.fixture(params=[f"{name}{size}" for name in ARCHITECTURES for size in ("", "-of-odd-sizes")])
def bundle(request, models):
    return models / request.param / "int8-shortlist"


def outcome(bundle, texts=TEXTS, backend="cpu-native", **options):
    options = {"max_decoding_length": 6, "return_attention": True, **options}
    found = search(bundle, texts, backend=backend, num_hypotheses=options.get("beam_size", 5), **options)
    return [[(each.tokens, each.score, each.attended(), each.attention()) for each in beam] for beam in found]


@pytest.mark.parametrize("instructions", _kernel.instruction_sets()[:-1])
def test_every_instruction_set_gives_the_bits_of_plain_c(bundle, instructions, monkeypatch):
    def outcomes():
        return [outcome(bundle, beam_size=beam, shortlist=beam != 2) for beam in (1, 2, 7)]

    monkeypatch.setenv("EDGENMT_INSTRUCTIONS", "plain")
    expected = outcomes()
    monkeypatch.setenv("EDGENMT_INSTRUCTIONS", instructions)
    assert instructions in Translator(bundle).backend_reason
    assert outcomes() == expected


@pytest.mark.parametrize("shortlist", [True, False])
@pytest.mark.parametrize("beam", [1, 5, 40])
def test_no_bit_depends_on_the_batch(bundle, beam, shortlist):
    options = {"beam_size": beam, "shortlist": shortlist, "max_decoding_length": 4}
    assert outcome(bundle, **options) == outcome(bundle, max_batch_size=1, **options)


@pytest.mark.parametrize("shortlist", [True, False])
def test_the_kernel_scores_and_attends_as_the_graphs_do(bundle, shortlist):
    greedy = search(bundle, SOURCES, beam_size=1, max_decoding_length=5, shortlist=shortlist, replace_unknowns=False)
    forced = [Sentence([*best.ids, EOS], [*best.tokens, ""]) for [best] in greedy]
    kernel, graphs = (
        outcome(bundle, SOURCES, backend, beam_size=1, prefixes=forced, shortlist=shortlist)
        for backend in ("cpu-native", "cpu-onnxruntime")
    )
    for [(tokens, score, _, attention)], [expected] in zip(kernel, graphs, strict=True):
        assert (tokens, score) == (expected[0], pytest.approx(expected[1], abs=0.05))
        np.testing.assert_allclose(attention, expected[3], atol=0.05)


@pytest.mark.parametrize(("beam", "no_repeat"), [(1, 0), (1, 1), (4, 0), (3, 1), (3, 2)])
def test_lists_carry_the_same_constraints_as_arrays(bundle, beam, no_repeat, monkeypatch):
    target = Bundle(bundle).tokenizer.target
    prefixes = [target.encode("A dog sees"[: 5 * (index % 3)]) for index in range(len(SOURCES))]
    options = {"beam_size": beam, "no_repeat_ngram_size": no_repeat}
    from_lists = outcome(bundle, **options), outcome(bundle, SOURCES, prefixes=prefixes, **options)
    monkeypatch.setattr(NativeBackend, "takes_lists", False)
    assert (outcome(bundle, **options), outcome(bundle, SOURCES, prefixes=prefixes, **options)) == from_lists


@pytest.mark.parametrize("shortlist", [True, False])
def test_the_widest_beam_gives_distinct_hypotheses_in_order(bundle, shortlist):
    [found] = search(
        bundle, SOURCES[:1], shortlist=shortlist, beam_size=1024, num_hypotheses=1024, max_decoding_length=3
    )
    assert len(found) == len({tuple(hypothesis.ids) for hypothesis in found}) > 100
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)


def rewrite(folder, name, content):
    """Replace a file and its checksum, as only a faulty tool or a forger would."""
    (folder / name).write_bytes(content)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"][name] = hashlib.sha256(content).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))


def damage(name, content, rng):
    if name == "weights.bin":
        start = rng.randrange(len(content))
        size = min(rng.choice([1, 4, 300]), len(content) - start)
        return content[:start] + rng.choice([b"", rng.randbytes(size) + content[start + size :]])
    fields = json.loads(content)
    number = rng.choice([-1, 0, 1, 3, 64, 1000, 2**31, 2**70, None, "x"])
    if name == "shortlist.json":
        rng.choice([fields["common"], *fields["translations"].values()][:3]).append(number)
    elif rng.random() < 0.2:
        del fields[rng.choice(list(fields))]
    else:
        tensor = rng.choice(list(fields.values()))
        shape = rng.choice([[number], tensor["shape"][::-1], [*tensor["shape"][:-1], number], [*tensor["shape"], 1]])
        tensor |= rng.choice([{"offset": number}, {"shape": shape}, {"dtype": rng.choice(["int8", "float32", "O"])}])
    return json.dumps(fields).encode()


@pytest.mark.parametrize("name", ["weights.bin", "weights.json", "shortlist.json"])
def test_a_damaged_file_with_a_right_checksum_is_refused_or_harmless(bundle, name, tmp_path):
    folder, rng, refusals = shutil.copytree(bundle, tmp_path / "bundle"), random.Random(0), 0
    for _ in range(40):
        rewrite(folder, name, damage(name, (bundle / name).read_bytes(), rng))
        try:
            found = search(folder, SOURCES, beam_size=2, max_decoding_length=3)
        except BundleError:
            refusals += 1
        else:
            assert all(np.isfinite(best.score) for [best] in found)
    assert refusals > 10


def output_of_new_process(program, bundle):
    return subprocess.check_output([sys.executable, "-c", program, bundle], text=True)


def test_an_int8_bundle_imports_no_onnxruntime_or_numpy_and_keeps_the_floating_point_mode(int8_starter_bundle):
    program = (
        "import sys, edgenmt.cli; translator = edgenmt.runtime.Translator(sys.argv[1]);"
        "translator.score_batch(['Tengo un perro.'], [translator.translate('Tengo 2 perros.', target_prefix='I')]);"
        "print({'onnxruntime', 'numpy'} & set(sys.modules), sys.float_info.min / 2 > 0)"
    )
    assert output_of_new_process(program, int8_starter_bundle) == "set() True\n"


def test_either_implementation_can_be_asked_for_and_names_the_other(int8_starter_bundle):
    native, graphs = (Translator(int8_starter_bundle, backend=name) for name in ("cpu-native", "cpu-onnxruntime"))
    assert native.backend == graphs.backend == "cpu"
    assert "runs on the native kernel" in native.backend_reason
    assert "cpu-onnxruntime" in native.backend_reason
    assert "runs on ONNX Runtime; the backend cpu uses" in graphs.backend_reason
    assert "native kernel" in examine(int8_starter_bundle, BackendSettings()).checks["cpu"].detail


@pytest.mark.parametrize(
    ("folder", "remedy"),
    [(TINY_BUNDLE, "with --int8"), (ROOT / "tests/fixtures/v4/word/int8-bundle", "export its checkpoint again")],
)
def test_a_bundle_that_the_kernel_cannot_read_runs_on_onnx_runtime_and_says_why(folder, remedy):
    assert remedy in Translator(folder, backend="cpu").backend_reason
    with pytest.raises(BundleError, match=remedy):
        Translator(folder, backend="cpu-native")


def test_without_the_kernel_onnx_runtime_runs_and_the_remedy_is_named(int8_starter_bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, KERNEL, None)
    translator = Translator(int8_starter_bundle)
    assert translator.translate("Tengo un perro.") == "I have a dog."
    assert "install GCC or Clang" in translator.backend_reason
    assert "install GCC or Clang" in examine(int8_starter_bundle, BackendSettings()).checks["cpu"].detail
    with pytest.raises(BackendError, match="install GCC or Clang"):
        Translator(int8_starter_bundle, backend="cpu-native")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "edgenmt.runtime.backends.onnxruntime.cpu")
    with pytest.raises(MissingExtraError, match=r"\[cpu\].*install GCC or Clang"):
        Translator(int8_starter_bundle)


def test_instructions_that_the_processor_lacks_are_refused(int8_starter_bundle, monkeypatch):
    monkeypatch.setenv("EDGENMT_INSTRUCTIONS", "mmx")
    with pytest.raises(BackendError, match=r"lacks; use .*plain"):
        Translator(int8_starter_bundle)


def test_a_kernel_that_does_not_load_gives_way_to_onnx_runtime_and_says_why(int8_starter_bundle, tmp_path, monkeypatch):
    (tmp_path / "_kernel.abi3.so").write_bytes(b"for another processor")
    monkeypatch.setattr("edgenmt.runtime.backends.native.__path__", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, KERNEL)
    assert "ONNX Runtime; for the native kernel, which does not load" in Translator(int8_starter_bundle).backend_reason


def test_warming_up_imports_all_that_a_retry_needs(int8_starter_bundle):
    program = (
        "import sys, edgenmt.runtime; translator = edgenmt.runtime.Translator(sys.argv[1]); translator.warmup();"
        "before = set(sys.modules); translator.translate('Tengo un perro.', no_repeat_ngram_size=2);"
        "print(set(sys.modules) - before)"
    )
    assert output_of_new_process(program, int8_starter_bundle) == "set()\n"
