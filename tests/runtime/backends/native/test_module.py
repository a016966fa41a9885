"""The C module's own checks, which stand between Python and its memory."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgenmt.runtime.backends.native import _kernel
from edgenmt.runtime.backends.native.weights import arrange_weights
from edgenmt.runtime.bundle.bundle import Bundle

ENCODE = {"sources": [[0, 1], [1]], "spellings": [[2, 13, 3], [2, 3]], "own": [[13], []]}
STEP = {
    "rows": [1, 0],
    "tokens": [2, 2],
    "parents": [0, 0],
    "scores": [0.0, 0.0],
    "spellings": [[2, 3]],
    "banned": [[0], []],
    "forced": [-1, 3],
    "count": 2,
    "with_attention": True,
}
SPELL = {"characters": [2], "parents": [1], "first": True}


@pytest.fixture(scope="module")
def weights(models):
    bundle = Bundle(models / "char" / "int8")
    return bundle.read_weights(lambda *stored: arrange_weights(*stored, bundle.info, bundle.tokenizer))


@pytest.fixture(scope="module")
def model(weights):
    return _kernel.load(*weights, list(range(12)), "plain")


def spoilt(value):
    """Yield a list of numbers, or of such lists, with each kind of fault."""
    yield from (None, tuple(value), [])
    nested = isinstance(value[0], list)
    for wrong in ("1", None, 2**70, float("nan"), *(() if isinstance(value[0], float) else (-2, 10**6, 2**32))):
        yield [*value[:-1], [wrong] if nested else wrong]


def faulty(arguments, allowed=()):
    for name, value in arguments.items():
        for wrong in spoilt(value) if isinstance(value, list) else ():
            if (name, wrong) not in allowed:
                yield arguments | {name: wrong}


def test_every_argument_of_a_translation_is_checked_and_a_refusal_changes_nothing(model):
    for arguments in [*faulty(ENCODE), ENCODE | {"sources": [[0], []]}, ENCODE | {"own": [[]]}]:
        with pytest.raises(ValueError, match=r"sources|spellings|shortlist"):
            _kernel.encode(model, *arguments.values())
    batch, untouched = (_kernel.encode(model, *ENCODE.values()) for _ in range(2))
    with pytest.raises(ValueError, match="needs a decoder step"):
        _kernel.spell(batch, *SPELL.values())
    others = [{"count": 0}, {"count": 4097}, {"rows": [0, 1, 0]}, {"rows": [2, 0]}, {"parents": [0, 1]}]
    others += [{"tokens": [2] * 3}, {"scores": [0.0]}, {"banned": [[]] * 3}, {"forced": [3]}]
    for arguments in [*faulty(STEP, [("forced", None), ("spellings", [])]), *(STEP | other for other in others)]:
        with pytest.raises(ValueError, match="|".join(STEP)):
            _kernel.step(batch, *arguments.values())
    assert _kernel.step(batch, *STEP.values()) == _kernel.step(untouched, *STEP.values())
    for arguments in [*faulty(SPELL), SPELL | {"parents": [2]}, SPELL | {"first": False}]:
        with pytest.raises(ValueError, match=r"characters|parents"):
            _kernel.spell(batch, *arguments.values())
    assert _kernel.spell(batch, *SPELL.values()) == _kernel.spell(untouched, *SPELL.values())
    with pytest.raises(ValueError, match="PyCapsule"):
        _kernel.step(model, *STEP.values())


def test_every_tensor_and_size_of_a_model_is_checked(weights):
    for name, content in weights.tensors.items():
        out_of_range = () if name.endswith(".table") else [b"\x7f" * len(content)]
        for wrong in (None, content[:-1], content + b"\0", *out_of_range):
            with pytest.raises(ValueError, match=name.partition(".")[0]):
                _kernel.load(*weights._replace(tensors=weights.tensors | {name: wrong}), None, "plain")
    for field in ("widths", "source", "target"):
        for index in range(3):
            for wrong in (-64, 65, 2**40):
                sizes = [*getattr(weights, field)]
                sizes[index] = wrong
                with pytest.raises(ValueError, match=r"invalid sizes|wrong size|missing"):
                    _kernel.load(*weights._replace(**{field: tuple(sizes)}), None, "plain")


def test_gather_crops_pads_and_transposes_within_its_bytes():
    assert _kernel.gather(b"_abcdef", 1, 1, ord("."), [2, -1, 0], [0, 3, -1]) == b"cf....ad."
    assert _kernel.gather(b"abcdefgh", 0, 4, 0, [1, 0], [0]) == b"efghabcd"
    for offset, item, rows in ((1, 4, [1]), (-1, 1, [0]), (9, 1, [0]), (0, 2, [0]), (0, 1, [8]), (0, 1, [-2])):
        with pytest.raises(ValueError, match="a tensor"):
            _kernel.gather(b"abcdefgh", offset, item, 0, rows, [0])


def test_a_step_releases_the_gil_and_its_batch_refuses_a_second_thread(model):
    batch = _kernel.encode(model, [[0]], [[2, 3]], [[]])
    wide = [0], [2] * 1000, [0] * 1000, [0.0] * 1000, [], [[]], None, 2, False

    def steps():
        try:
            for _ in range(300):
                _kernel.step(batch, *wide)
        except ValueError as error:
            return str(error)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that threads switch only where the GIL is released
    try:
        with ThreadPoolExecutor(2) as pool:
            jobs = [pool.submit(steps) for _ in range(2)]
    finally:
        sys.setswitchinterval(interval)
    assert "the batch is in use by another thread" in [job.result() for job in jobs]


def test_a_token_that_a_shortlist_repeats_is_scored_once(model):
    once, repeated = (
        _kernel.step(_kernel.encode(model, *(ENCODE | {"own": own}).values()), *(STEP | {"count": 20}).values())
        for own in ([[13, 12], [12]], [[13, 13, 12, 13], [12] * 70])
    )
    assert repeated == once
