"""Measures examples/live_captions.py on sentences that arrive word by word, in lowercase and with no punctuation.

python benchmarks/captions.py BUNDLE --src dev.es --ref dev.en [--agreement 3 --margin 1]

The lag is average lagging (Ma et al. 2019): how many source words the caption is behind one that keeps pace.
"""

import argparse
import re
import runpy
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import sacrebleu

from edgenmt.runtime import Translator

EXAMPLE = Path(__file__).parent.parent / "examples" / "live_captions.py"


def average_lagging(heard: Sequence[int], source_words: int) -> float:
    """`heard` has, for each word of a caption, the number of source words that had arrived when it was shown."""
    counted = next((index + 1 for index, count in enumerate(heard) if count == source_words), len(heard))
    return fmean(heard[index] - index * source_words / len(heard) for index in range(counted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--src", type=Path, required=True, help="dev sentences")
    parser.add_argument("--ref", type=Path, required=True, help="their translations")
    parser.add_argument("--agreement", type=int, help="in place of the example's")
    parser.add_argument("--margin", type=int, help="in place of the example's")
    arguments = parser.parse_args()
    sources, references = (path.read_text(encoding="utf-8").splitlines() for path in (arguments.src, arguments.ref))
    spoken = [re.sub(r"[^\w\s'-]", " ", source.lower()).split() for source in sources]
    policy = {name: value for name in ("agreement", "margin") if (value := getattr(arguments, name)) is not None}
    captions, lags, early = [], [], 0
    with Translator(arguments.bundle) as translator:
        whole = [result.text for result in translator.translate_batch(map(" ".join, spoken))]
        captioner = runpy.run_path(str(EXAMPLE))["Captioner"](translator, **policy)
        for words in spoken:
            caption, heard = "", list[int]()
            for count in range(1, len(words) + 1):
                caption += (captioner.hear if count < len(words) else captioner.finish)(" ".join(words[:count]))
                heard += [count] * (len(caption.split()) - len(heard))
            captions.append(caption)
            lags.append(average_lagging(heard, len(words)) if heard else 0)
            early += sum(count < len(words) for count in heard)
    live, offline = (sacrebleu.corpus_bleu(texts, [references]).score for texts in (captions, whole))
    print(f"BLEU: {live:.1f} word by word, {offline:.1f} whole")
    print(f"lag: {fmean(lags):.1f} words, in sentences of {fmean(map(len, spoken)):.1f}")
    print(f"shown before the end: {early / sum(len(caption.split()) for caption in captions):.0%} of the words")


if __name__ == "__main__":
    main()
