"""Named starting points. A flag or a config file overrides any of their values."""

from dataclasses import dataclass

from edgenmt.runtime.text.tokenizer import Architecture
from edgenmt.toolkit.training.settings import PresetName


@dataclass(frozen=True)
class Method:
    """How weights are started and updated."""

    adam_betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    max_gradient_norm: float = 1.0
    # Plain uniform weights, a loss per sentence, no moving average, and the schedule that goes back to the best.
    is_course: bool = False
    # A run of version 1 records neither of these, and had neither.
    whitens: bool = False
    sampled_tokens: int = 0  # beside a batch's own labels; 0 is the whole vocabulary


@dataclass(frozen=True)
class Preset:
    hidden_size: int = 256
    architecture: Architecture = "subword"
    max_word_length: int = 32
    learning_rate: float = 4e-3
    dropout: float | None = None
    batch_sentences: int | None = None
    method: Method = Method(weight_decay=0.25, whitens=True, sampled_tokens=700)


PRESETS: dict[PresetName | None, Preset] = {
    None: Preset(),
    "tiny": Preset(hidden_size=64),
    "small": Preset(hidden_size=128),
    "base": Preset(),
    "large": Preset(hidden_size=512, learning_rate=3e-3),
    "course": Preset(
        architecture="word",
        max_word_length=21,
        learning_rate=1e-3,
        dropout=0.3,
        batch_sentences=32,
        method=Method((0.9, 0.999), weight_decay=0.0, label_smoothing=0.0, max_gradient_norm=5.0, is_course=True),
    ),
}
