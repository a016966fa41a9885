"""What the readers of programs' catalogues share: the direction, and turning a translated message into pairs."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgenmt.runtime.documents.icu import Branch, IcuSyntaxError, parse_icu
from edgenmt.runtime.documents.mnemonics import APPENDED_MNEMONIC, MnemonicFinder, marked_word
from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.runtime.languages import best_matches, find_language, normalize_tag, primary_language
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.table import is_reversed
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

NEEDS_REVIEW = "being fuzzy or marked for review"
_IDENTIFIED_MESSAGES = 1000


def in_direction(
    messages: Sequence[RawPair], declared: tuple[str, str], path: Path, options: ReadOptions
) -> Sequence[RawPair]:
    """Return a catalogue's messages, with their sides swapped if the run translates into the catalogue's source.

    `declared` has the languages that the file gives for its sources and its targets, each empty if it gives none.
    """
    if not messages:
        raise CorpusError(f"{path} has no messages; give a catalogue with translations in it")
    tags = [_tag(name, options) for name in declared]
    if not any(tags):
        sample = messages[:_IDENTIFIED_MESSAGES]
        if swaps := is_reversed([[each.source for each in sample], [each.target for each in sample]], options):
            logger.warning(f"{path} names no language, and seems to translate from {options.target_language}")
    else:
        swaps = _is_declared_reversed(tags, path, options)
        is_one_language = len({primary_language(tag) for tag in tags if tag}) < len(list(filter(None, tags)))
        source, target = (tag and (tag if is_one_language else primary_language(tag)) for tag in tags)
        options.default_languages(*((target, source) if swaps else (source, target)))
    if not swaps:
        return messages
    logger.info(f"{path} is read backwards, from its translations to its sources")
    return [each._replace(source=each.target, target=each.source) for each in messages]


def _tag(name: str, options: ReadOptions) -> str | None:
    """Read a code such as `pt_BR`, `sr@latin` or `es.UTF-8`, or a language's name. A template's `LANGUAGE` is none."""
    name = name.partition("@")[0].partition(".")[0].strip()
    return find_language(name, options.languages) or (
        normalize_tag(name) if 2 <= len(name.split("_")[0]) <= 3 else None
    )


def _is_declared_reversed(tags: Sequence[str | None], path: Path, options: ReadOptions) -> bool:
    for spell in (normalize_tag, primary_language):  # a variety such as en-GB decides if it can
        known = [tag and spell(tag) for tag in tags]
        wanted = [tag and spell(tag) for tag in options.languages]
        for swaps, order in ((False, known), (True, known[::-1])):
            matches = [bool(best_matches(want, [tag])) for want, tag in zip(wanted, order, strict=True) if want and tag]
            # A file that is merely not in the wanted language need not be one from that language.
            if all(matches) and (matches or not swaps) and (matches or not set(wanted) & set(known) - {None}):
                return swaps
    direction = f"from {tags[0]} " * bool(tags[0]) + f"into {tags[1]}" * bool(tags[1])
    run = " to ".join(tag or "any language" for tag in options.languages)
    raise CorpusError(
        f"{path} translates {direction.strip()}, but the model is {run}; "
        "give another catalogue or, to train on this one, its two languages as --src-lang and --tgt-lang"
    )


def message_pairs(messages: Sequence[RawPair]) -> Iterator[RawPair]:
    """Yield the pairs of messages as the runtime sends them to a model: ICU branches apart, and with no mnemonics."""
    finders = MnemonicFinder(each.source for each in messages), MnemonicFinder(each.target for each in messages)
    for message in messages:
        try:
            pairs = [(message.source, message.target)] if message.problem else _branch_pairs(message)
        except IcuSyntaxError:
            pairs = []
        if not pairs:
            yield message._replace(problem="ICU branches that are faulty or do not match")
        for pair in pairs:
            yield RawPair(message.line, *_without_mnemonics(pair, finders), message.problem)


def _branch_pairs(message: RawPair) -> list[tuple[str, str]]:
    trees = parse_icu(message.source), parse_icu(message.target)
    if not any(trees) or not message.target.strip():
        return [(message.source, message.target)]
    if not (trees[0] and trees[1]):
        return []
    sources, targets = dict(_branch_texts(message.source, trees[0])), dict(_branch_texts(message.target, trees[1]))
    return [(text, targets[key]) for key, text in sources.items() if key in targets and _has_words(text)]


def _has_words(text: str) -> bool:
    return any(character.isalpha() for part in text.split("}") for character in part.partition("{")[0])


def _branch_texts(message: str, branch: Branch, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the text of a branch and of each inside it, under keys that are the same in every language."""
    names = {choice.start: choice.name for choice in branch.choices}
    text = ""
    position = branch.start
    for start, end, _ in branch.syntax:
        typed = message[start:end]
        name = names.get(start) or (branch.counted if typed == "#" else "")
        text += message[position:start] + (f"{{{name}}}" if name else "'" if typed == "''" else typed)
        position = end
    yield key, text + message[position : branch.end]
    for index, choice in enumerate(branch.choices):
        repeats = sum(other.name == choice.name for other in branch.choices[:index])
        for selector, inner in choice.branches:
            yield from _branch_texts(message, inner, f"{key} {choice.name} {repeats} {selector}")


def _without_mnemonics(pair: tuple[str, str], finders: Sequence[MnemonicFinder]) -> tuple[str, str]:
    """Remove both sides' mnemonics. A marked word that is translated, unlike `user_id`, is no name from a program."""
    texts = [APPENDED_MNEMONIC.sub("", text) for text in pair]
    words = [marked_word(text) for text in texts]
    offsets = [finder.find(text) for finder, text in zip(finders, texts, strict=True)]
    if words[0] and words[1] and words[0][0] == words[1][0] and words[0][0].islower():
        return texts[0], texts[1]
    if tuple(texts) != pair or offsets != [None, None]:
        offsets = [word and word.start("marker") for word in words]
    source, target = (
        text if at is None else text[:at] + text[at + 1 :] for text, at in zip(texts, offsets, strict=True)
    )
    return source, target
