"""Measures a Spanish-English bundle on names, labels and transcripts, and how well its warnings mark bad output.

python benchmarks/real_text.py BUNDLE --src dev.es --ref dev.en [--show]

cases/ is model-written, and was written before the starters were trained. No name there is in their training text. In
labels.tsv, the first of a cell's alternatives is translated, and any of the other cell's counts as right.
"""

import argparse
import csv
import re
from collections.abc import Sequence
from pathlib import Path

import sacrebleu

from edgenmt.runtime import Translation, Translator

CASES = Path(__file__).parent / "cases"
FRAMES = {
    "es": {
        "person": ["{}", "{} quiere un café.", "Me llamo {}.", "Ayer hablé con {} en la oficina.", "¿Dónde está {}?"],
        "place": ["{}", "{} es muy bonito.", "Vivo en {}.", "Quiero un billete para {}.", "¿Este tren va a {} hoy?"],
    },
    "en": {
        "person": ["{}", "{} wants a coffee.", "My name is {}.", "I spoke to {} at the office.", "Where is {}?"],
        "place": [
            "{}",
            "{} is very pretty.",
            "I live in {}.",
            "I want a ticket to {}.",
            "Does this train go to {} today?",
        ],
    },
}
WARNINGS = ["unknown_word", "wrong_language", "omission"]


def read_cases(name: str) -> list[dict[str, str]]:
    with (CASES / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def bleu(results: Sequence[Translation], references: Sequence[str]) -> str:
    return f"{sacrebleu.corpus_bleu([each.text for each in results], [references]).score:.1f}" if results else "none"


def score_names(translator: Translator, show: bool) -> None:
    frames = FRAMES[translator.source_language]
    cases = [
        (row["name"], frame.format(row["name"])) for row in read_cases("names.tsv") for frame in frames[row["kind"]]
    ]
    results = translator.translate_batch(text for _, text in cases)
    lost = [
        (name, text, each.text) for (name, text), each in zip(cases, results, strict=True) if each.text.count(name) != 1
    ]
    names = {name for name, _ in cases}
    always = len(names - {name for name, _, _ in lost})
    print(f"names intact: {1 - len(lost) / len(cases):.1%} of the texts; {always} of {len(names)} in every frame")
    for _, text, translation in lost if show else ():
        print(f"  {text} -> {translation}")


def score_labels(translator: Translator, show: bool) -> None:
    rows = read_cases("labels.tsv")
    for case in (str.capitalize, str.lower, str.title, str.upper):
        sources = [case(row[translator.source_language].split("|")[0]) for row in rows]
        results = translator.translate_batch(sources)
        wrong = [
            f"  {source} -> {result.text}"
            for source, row, result in zip(sources, rows, results, strict=True)
            if re.sub("[¡!,]", "", result.text).casefold() not in row[translator.target_language].casefold().split("|")
        ]
        print(f"labels right, {case.__name__}: {len(rows) - len(wrong)} of {len(rows)}", *wrong * show, sep="\n")


def score_transcripts(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> None:
    """Score sentences in lowercase with no punctuation: one at a time, and run together in twos."""
    spoken = [" ".join(re.sub(r"[^\w\s'-]", " ", source.lower()).split()) for source in sources]
    twos = [[" ".join(texts[start : start + 2]) for start in range(0, len(texts), 2)] for texts in (spoken, references)]
    alone, together = (
        bleu(translator.translate_batch(spoken), references),
        bleu(translator.translate_batch(twos[0]), twos[1]),
    )
    print(f"BLEU without capitals or punctuation: {alone} alone, {together} run together")


def score_warnings(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> None:
    results = translator.translate_batch(sources)
    print(f"BLEU: {bleu(results, references)}")
    for codes in [*([code] for code in WARNINGS), WARNINGS]:
        warned = [any(warning.code in codes for warning in result.warnings) for result in results]
        scores = []
        for wanted in (True, False):
            rows = [row for row, is_warned in enumerate(warned) if is_warned == wanted]
            scores.append(bleu([results[row] for row in rows], [references[row] for row in rows]))
        print(f"{' or '.join(codes)}: {sum(warned) / len(warned):.1%} of lines; BLEU {scores[0]}, others {scores[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--src", type=Path, required=True, help="dev sentences")
    parser.add_argument("--ref", type=Path, required=True, help="their translations")
    parser.add_argument("--show", action="store_true", help="print each wrong name and label")
    arguments = parser.parse_args()
    sources, references = (path.read_text(encoding="utf-8").splitlines() for path in (arguments.src, arguments.ref))
    with Translator(arguments.bundle) as translator:
        score_names(translator, arguments.show)
        score_labels(translator, arguments.show)
        score_transcripts(translator, sources, references)
        score_warnings(translator, sources, references)


if __name__ == "__main__":
    main()
