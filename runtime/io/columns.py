"""Finds a table's header, and which column, JSON key or TMX language is the source and which the target.

Corpora and glossaries share these rules.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.tables import Quotes, Row, usual_width
from edgenmt.runtime.io.text_files import excerpt, inner_suffix
from edgenmt.runtime.languages import best_matches, find_language, known_language, name_words, primary_language
from edgenmt.runtime.text.normalize import normalize

_HEADER_WITHIN = 20  # rows
LANGUAGE_FLAGS = ("--src-lang", "--tgt-lang")
_LONGEST_NAME = 50
_MOST_LISTED = 12
_SIDES = {
    **dict.fromkeys(("source", "src", "original", "input", "origen", "quelle", "ausgangstext"), 0),
    **dict.fromkeys(("target", "tgt", "trg", "translation", "translated", "output", "destino", "traduccion"), 1),
    **dict.fromkeys(("traduction", "cible", "ziel", "zieltext", "ubersetzung"), 1),
}
_FILLERS = {"text", "texto", "texte", "sentence", "segment", "string", "phrase", "frase", "term", "word", "content"}
# The codes of Indonesian, Norwegian and Ndebele, but far more often the name of a column of row numbers.
_ROW_NUMBER_NAMES = ("id", "no", "nr")


@dataclass
class ReadOptions:
    """How to read parallel text. A reader fills in missing languages, so that later files are read the same way."""

    source_language: str | None = None
    target_language: str | None = None
    columns: tuple[str, str] | None = None
    encoding: str | None = None
    quotes: Quotes = "auto"

    @property
    def languages(self) -> tuple[str | None, str | None]:
        return self.source_language, self.target_language

    @property
    def column_names(self) -> tuple[str, str] | None:
        """`columns` if they are names, and None if they are numbers."""
        return None if not self.columns or all(map(str.isdecimal, self.columns)) else self.columns

    def default_languages(self, source: str | None, target: str | None) -> None:
        """Set each language that is not yet known."""
        self.source_language = self.source_language or known_language(source)
        self.target_language = self.target_language or known_language(target)


class Label(NamedTuple):
    """What the name of a column or key says about its text."""

    language: str | None = None  # a normalised tag
    side: int | None = None  # 0 for the source and 1 for the target


def parse_label(name: str, expected: tuple[str | None, ...] = ()) -> Label:
    """Read a name such as `en-US`, `text_es`, `Source text` or `English (UK)`. Rare languages must be `expected`."""
    words = [word for word in name_words(name) if word.removesuffix("s") not in _FILLERS]
    side = next((_SIDES[word] for word in words if word in _SIDES), None)
    rest = " ".join(word for word in words if word not in _SIDES)
    if not rest:
        return Label(None, side)
    if language := find_language(rest, expected):
        return Label(language, side)
    head, *region = re.split(r"[(\[]| [-–] ", name, maxsplit=1)
    return parse_label(head, expected) if region else Label()


def language_from_suffix(path: Path) -> str | None:
    """The language of a file named like `train.es`, `train.spa.gz` or `train.pt_BR`."""
    suffix = inner_suffix(path)[1:]
    if re.fullmatch("[a-z]{2}", suffix):
        return suffix
    return None if suffix == "bak" else parse_label(suffix).language  # a backup, not Bashkir


def find_header(sample: Sequence[Row], options: ReadOptions) -> int | None:
    """The index of the header among a table's first rows: the row that names two languages, or else the two sides."""
    rows = sample[:_HEADER_WITHIN]
    if options.column_names:
        return next((index for index, row in enumerate(rows) if find_named(row.cells, options.column_names)), None)
    width = usual_width(len(row.cells) for row in sample)
    code_columns = find_code_columns(rows)
    header = None
    follows_data = False
    for index, row in enumerate(rows):
        starts_block = index > 0 and (row.line > rows[index - 1].line + 1 or len(rows[index - 1].cells) == 1)
        # In the midst of data, "es,is" or "El,He" is more likely a pair of words than two language codes.
        is_doubtful = follows_data and not starts_block
        names = [cell.strip() for column, cell in enumerate(row.cells) if column not in code_columns]
        labels = {parse_label(name, options.languages) for name in names if _may_be_name(name, is_doubtful)} - {Label()}
        languages = list({label.language for label in labels if label.language})
        required = [tag for tag in options.languages if tag and is_doubtful]
        if len(languages) >= 2 and all(best_matches(tag, languages) for tag in required):
            return index
        sides = {label.side for label in labels} - {None}
        names_sides = len(sides) == 2 or (sides and len(labels) >= 2 and not is_doubtful)  # or "English,Translation"
        if names_sides and (header is None or rows[header].cells != row.cells):
            header = index
        follows_data = follows_data or len(row.cells) >= width
    return header


def _may_be_name(cell: str, is_doubtful: bool) -> bool:
    is_short_word = len(cell) <= 3 and cell.istitle()
    return len(cell) <= _LONGEST_NAME and not cell.endswith(".") and not (is_doubtful and is_short_word)


def find_code_columns(sample: Sequence[Row]) -> list[int]:
    """The columns that give each row's languages beside its two texts, as in `eng⇥spa⇥Hello⇥Hola`."""
    rows = [row.cells for row in sample[:_HEADER_WITHIN] if len(row.cells) >= 4]
    counts = Counter(
        column
        for cells in rows
        for column, cell in enumerate(cells)
        if len(cell) <= _LONGEST_NAME and parse_label(cell).language
    )
    return sorted(column for column, count in counts.items() if count > max(1, len(rows) / 2))


def find_named(names: Sequence[str], wanted: tuple[str, str]) -> tuple[int, int] | None:
    """The positions of the two `wanted` names, ignoring case; None unless each occurs exactly once."""
    known = [normalize(name).casefold() for name in names]
    source, target = (normalize(name).casefold() for name in wanted)
    return (known.index(source), known.index(target)) if known.count(source) == known.count(target) == 1 else None


def match_columns(path: Path, names: Sequence[str], options: ReadOptions) -> list[list[int]]:
    """The positions of the names that could be the source, and of those that could be the target.

    Languages decide where there are two; otherwise such names as `source` and `target` do.
    """
    labels = [parse_label(name, options.languages) for name in names]
    tags = [label.language for label in labels]
    if len(set(filter(None, tags))) > 2:
        tags = [None if tag in _ROW_NUMBER_NAMES and tag not in options.languages else tag for tag in tags]
    found = [[index for index, label in enumerate(labels) if label.side == side] for side in (0, 1)]
    if len(set(filter(None, tags))) >= 2:
        marked_source = tags[found[0][0]] if len(found[0]) == 1 else None
        return [best_matches(language, tags) for language in resolve_languages(path, tags, marked_source, options)]
    for side in (0, 1):  # in "English,Translation", the language takes the side that has no name
        found[side] = found[side] or [i for i, tag in enumerate(tags) if tag and found[1 - side] not in ([], [i])]
    for side, language in enumerate(options.languages):
        if language and (named := best_matches(language, tags)) and named == found[1 - side]:
            found.reverse()  # the language that was asked for outranks the file's own direction
    return found


def choose_columns(path: Path, names: Sequence[str], options: ReadOptions) -> tuple[int, int]:
    """The positions of a corpus's source and target among `names`: those of `--columns`, or the only ones that fit."""
    if options.column_names:
        if not (chosen := find_named(names, options.column_names)):
            raise InputError(
                f"{path} has no text under {list_names(options.column_names)}; "
                f"give --columns two of {list_names(names)}"
            )
        return chosen
    sources, targets = match_columns(path, names, options)
    if len(sources) != 1 or len(targets) != 1 or sources == targets:
        as_pair = ", or give two catalogues as --src and --tgt (to export, --memory-src and --memory-tgt)"
        raise InputError(
            f"{path} has {list_names(names)}, which leaves open what to translate from and to; "
            f"give --columns SOURCE,TARGET{as_pair * (path.suffix == '.json')}"
        )
    return sources[0], targets[0]


def resolve_languages(
    path: Path, tags: Sequence[str | None], marked_source: str | None, options: ReadOptions
) -> tuple[str, str]:
    """Check the languages in `options` against a file's `tags`, and fill in any that the file leaves one choice for.

    `marked_source` is the language that the file itself calls its source, as TMX does with `srclang`.
    """
    distinct = [tag for tag in dict.fromkeys(tags) if tag]
    available = ", ".join(distinct)
    languages = list(options.languages)
    if marked_source and not any(languages):
        is_one_language = len(set(map(primary_language, distinct))) == 1  # such as en-us and en-gb
        languages[0] = marked_source if is_one_language else primary_language(marked_source)
    for flag, language in zip(LANGUAGE_FLAGS, languages, strict=True):
        if language and not best_matches(language, distinct):
            raise InputError(f"{path} has no text in {language}, only in {available}; give one as {flag}")
    for side in (0, 1):
        if not languages[side] and (other := languages[1 - side]):
            rest = [tag for index, tag in enumerate(distinct) if index not in best_matches(other, distinct)]
            if len(rest) == 1 and primary_language(rest[0]) == primary_language(other):
                languages[side] = rest[0]
            elif len(set(map(primary_language, rest))) == 1:
                languages[side] = primary_language(rest[0])
    source, target = languages
    if not source or not target:
        flags = " and ".join(flag for flag, language in zip(LANGUAGE_FLAGS, languages, strict=True) if not language)
        raise InputError(f"{path} has text in {available}; say which way to translate with {flags}")
    if best_matches(source, distinct) == best_matches(target, distinct):
        raise InputError(f"{source} and {target} are the same text of {path}; give two of {available}")
    options.default_languages(source, target)
    return source, target


def adopt_languages(source_name: str, target_name: str, options: ReadOptions) -> None:
    """Fill in unknown languages from the names of the two chosen columns, if both name one."""
    source, target = (parse_label(name, options.languages).language for name in (source_name, target_name))
    if source and target:
        options.default_languages(primary_language(source), primary_language(target))


def list_names(names: Sequence[str]) -> str:
    """The first few of `names`, quoted for a message."""
    shown = [excerpt(name) for name in names if name]
    return ", ".join(shown[:_MOST_LISTED]) + ", …" * (len(shown) > _MOST_LISTED) or "no named text"
