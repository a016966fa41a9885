"""What every GPU backend must do, whatever it runs on."""

import numpy as np
import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.verification import measure_agreement
from tests.tiny_models import SOURCES

# In log-probability, for models whose weights are far larger than trained ones.
FP16_TOLERANCE = 0.1
SEARCHES = [
    {"beam_size": 1},
    {"beam_size": 4, "num_hypotheses": 3, "return_attention": True},
    {"beam_size": 5, "no_repeat_ngram_size": 1},
]


def assert_same_as_cpu(translator, bundle, texts=SOURCES, **options):
    options = {"max_decoding_length": 9, **options}
    expected = Translator(bundle, backend="cpu").translate_batch(texts, **options)
    for ours, theirs in zip(translator.translate_batch(texts, **options), expected, strict=True):
        assert ours.text == theirs.text
        for segment, other in zip(ours.segments, theirs.segments, strict=True):
            for found, wanted in zip(segment.hypotheses, other.hypotheses, strict=True):
                assert (found.tokens, found.truncated) == (wanted.tokens, wanted.truncated)
                assert found.score == pytest.approx(wanted.score, abs=1e-3)
                if options.get("return_attention"):
                    np.testing.assert_allclose(found.attention, wanted.attention, atol=1e-3)


def assert_fp32_gives_the_cpus_tokens(model, backend):
    with Translator(model.fp32, backend=backend) as translator:
        assert translator.backend == backend
        for options in SEARCHES:
            assert_same_as_cpu(translator, model.fp32, **options)
        assert measure_agreement(Bundle(model.fp32), translator._running().backend).passed


def assert_fp16_stays_close(model, backend):
    """Rounding may flip a near tie, so this compares scores, both of forced steps and of a whole search."""
    options = {"beam_size": 4, "max_decoding_length": 4}
    with Translator(model.fp16, backend=backend) as translator:
        assert measure_agreement(Bundle(model.fp16), translator._running().backend).largest_gap < FP16_TOLERANCE
        found = translator.translate_batch(SOURCES, **options)
    expected = Translator(model.fp32, backend="cpu").translate_batch(SOURCES, **options)
    ours, theirs = ([result.segments[0].hypotheses[0].score for result in results] for results in (found, expected))
    assert ours == pytest.approx(theirs, abs=FP16_TOLERANCE)
