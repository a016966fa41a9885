"""`edgenmt evaluate`: scores translations against references with sacreBLEU."""

from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from edgenmt.runtime.languages import primary_language

# sacreBLEU's own choices for Japanese and Korean need MeCab, a large install.
_TOKENIZERS = {"zh": "zh", "ja": "char", "th": "char", "lo": "char", "km": "char", "my": "char"}


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    signature: str
    chrf_signature: str


def score_translations(translations: Sequence[str], references: Sequence[str], language: str) -> Scores:
    bleu, chrf = BLEU(tokenize=_TOKENIZERS.get(primary_language(language), "13a")), CHRF()
    return Scores(
        bleu=round(bleu.corpus_score(translations, [references]).score, 2),
        chrf=round(chrf.corpus_score(translations, [references]).score, 2),
        signature=str(bleu.get_signature()),
        chrf_signature=str(chrf.get_signature()),
    )
