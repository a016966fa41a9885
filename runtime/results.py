"""The result classes that the translation methods return."""

from dataclasses import dataclass

from edgenmt.runtime.arrays import Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class Hypothesis:
    """One candidate translation of one sentence, with its tokens and score."""

    text: str
    tokens: list[str]
    score: float  # log-probability / length ** length_penalty, by which hypotheses rank
    truncated: bool  # it reached the length cap before the model ended it
    attention: Floats | None  # (tokens, source tokens), with `return_attention`
    spelled: tuple[int, ...] = ()  # the positions of the tokens that a `char` model wrote letter by letter


@dataclass(frozen=True, slots=True, kw_only=True)
class Segment:
    """One sentence of an input text, which is `text[start:end]`, with its candidate translations."""

    start: int
    end: int
    source_tokens: list[str]
    hypotheses: list[Hypothesis]  # best first
    confidence: float = 1.0  # the best one's mean token probability, from 0 to 1
    protected: tuple[str, ...] = ()  # what the placeholders U+FDD0, U+FDD1... stand for
    from_memory: bool = False  # it has an approved translation from the bundle's memory, and not the model's


@dataclass(frozen=True, slots=True, kw_only=True)
class TranslationWarning:
    """A problem with one sentence of a translation. `code` is stable; `message` is for people."""

    code: str
    message: str
    segment: int  # an index into `Translation.segments`
    start: int | None = None  # if it concerns one word of the input, that word is `text[start:end]`
    end: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Translation:
    """The translation of one input text, with the details of each sentence and any warnings."""

    text: str
    segments: list[Segment]
    warnings: list[TranslationWarning]
    confidence: float = 1.0  # that of its weakest segment


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoringResult:
    """How probable the model finds a given translation of a source."""

    score: float  # the mean log-probability of the tokens and the end of the sentence
    log_probability: float  # their sum
    tokens: list[str]
