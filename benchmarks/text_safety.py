"""Measures on a dev set how planted spans fare, what careless typing costs, and what confidence tells.

python benchmarks/text_safety.py BUNDLE SOURCE REFERENCE [--numbers dos=two tres=three ...]
"""

import argparse
import random
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import sacrebleu

from edgenmt.runtime import Translator
from edgenmt.runtime.io.text_files import read_aligned_lines

Pairs = list[tuple[str, str]]
SPANS = ("https://example.org/a?b=1", "ana@example.org", "XK-4471B", "{name}", "%s", "東京")


def shared_words(pairs: Pairs) -> Iterator[tuple[str, str, str]]:
    """Each pair with a word that stands once on both sides. Most are names, so the reference shows their place."""
    for source, target in pairs:
        words = re.findall(r"\w{3,}", source)
        if shared := [word for word in words if source.count(word) == 1 == target.count(word) and has(target, word)]:
            yield source, target, shared[0]


def has(text: str, word: str) -> bool:
    return bool(re.search(rf"\b{word}\b", text))


def bleu(texts: list[str], pairs: Pairs, lowercase: bool = False) -> str:
    return f"{sacrebleu.corpus_bleu(texts, [[target for _, target in pairs]], lowercase=lowercase).score:.1f}"


def report_spans(translator: Translator, kind: str, cases: list[tuple[str, str, str, str]]) -> None:
    """Each case is a source, a reference, a word of the first and its span. The word's own output is the yardstick."""
    pairs = [(source, target) for source, target, _, _ in cases]
    results = translator.translate_batch([source.replace(word, span, 1) for source, _, word, span in cases])
    once = sum(result.text.count(case[3]) == 1 for result, case in zip(results, cases, strict=True))
    fallbacks = sum(any(warning.code == "span_fallback" for warning in result.warnings) for result in results)
    unplanted = [result.text.replace(case[3], case[2]) for result, case in zip(results, cases, strict=True)]
    before = [result.text for result in translator.translate_batch([source for source, _ in pairs])]
    shares = f"{once / len(cases):.1%} | {fallbacks / len(cases):.1%}"
    print(f"| {kind} | {len(cases)} | {shares} | {bleu(unplanted, pairs)} | {bleu(before, pairs)} |")


def report_tags(translator: Translator, cases: list[tuple[str, str, str]]) -> None:
    """Their place can be judged where the translation has the word."""
    results = translator.translate_batch([source.replace(word, f"<b>{word}</b>", 1) for source, _, word in cases])
    once = sum(result.text.count("<b>") == 1 == result.text.count("</b>") for result in results)
    judged = [(result.text, case[2]) for result, case in zip(results, cases, strict=True) if has(result.text, case[2])]
    placed = sum(bool(re.search(rf"<b>{word}('s)?</b>", text)) for text, word in judged)
    share = f"around that word alone: {placed} of {len(judged)}"
    print(f"| tags around a word | {len(cases)} | {once / len(cases):.1%} | | {share} | |")


def report_numbers(translator: Translator, pairs: Pairs, numbers: dict[str, str], rng: random.Random) -> None:
    """A number is in its place if the reference has the same word after it as the translation does."""
    cases = [
        (re.sub(rf"\b{word}\b", digits := str(rng.randint(21, 9999)), source), after[1], english, digits, source)
        for source, target in pairs
        for word, english in numbers.items()
        if source.split().count(word) == 1 and (after := re.search(rf"\b{english} (\w+)", target))
    ]
    results, before = (translator.translate_batch([case[index] for case in cases]) for index in (0, 4))
    rows = [
        (
            result.text.count(digits) == 1,
            any(warning.code == "span_fallback" for warning in result.warnings),
            f"{digits} {noun}" in result.text,
            f"{english} {noun}" in plain.text,
        )
        for (_, noun, english, digits, _), result, plain in zip(cases, results, before, strict=True)
    ]
    once, fallback, placed, spelled = (f"{sum(column) / len(rows):.1%}" for column in zip(*rows, strict=True))
    print(f"| numbers | {len(rows)} | {once} | {fallback} | by the reference's noun: {placed} | {spelled} |")


def without_accents_or_punctuation(text: str) -> str:
    kept = (c for c in unicodedata.normalize("NFD", text.lower()) if unicodedata.category(c)[0] not in "MP")
    return "".join(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure span handling, careless typing and confidence.")
    for name in ("bundle", "source", "reference"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--numbers", nargs="*", default=[], metavar="WORD=TRANSLATION", help="to swap for digits")
    arguments, rng = parser.parse_args(), random.Random(0)
    pairs = list(zip(*read_aligned_lines(arguments.source, arguments.reference), strict=True))
    translator, shared = Translator(arguments.bundle, backend="cpu"), list(shared_words(pairs))

    print("| planted | sentences | out exactly once | fallback | BLEU with the word put back | without planting |")
    if shared:
        report_spans(translator, "addresses, codes and scripts", [(*case, rng.choice(SPANS)) for case in shared])
        report_tags(translator, shared)
    if arguments.numbers:
        report_numbers(translator, pairs, dict(entry.split("=") for entry in arguments.numbers), rng)

    print("\n| typed | BLEU, ignoring case |")
    slips: dict[str, Callable[[str], str]] = {"as it is": str, "in capitals": str.upper, "in small letters": str.lower}
    for name, slip in (slips | {"without capitals, accents or punctuation": without_accents_or_punctuation}).items():
        texts = [result.text for result in translator.translate_batch([slip(source) for source, _ in pairs])]
        print(f"| {name} | {bleu(texts, pairs, lowercase=True)} |")

    print("\n| fifth by confidence | confidence | BLEU |")
    results = translator.translate_batch([source for source, _ in pairs])
    ranked = sorted(zip(results, pairs, strict=True), key=lambda item: item[0].confidence)
    for fifth in range(5):
        part = ranked[fifth * len(ranked) // 5 : (fifth + 1) * len(ranked) // 5]
        score = bleu([result.text for result, _ in part], [pair for _, pair in part])
        print(f"| {fifth + 1} | {part[0][0].confidence:.2f} to {part[-1][0].confidence:.2f} | {score} |")


if __name__ == "__main__":
    main()
