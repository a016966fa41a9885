"""The messages of a program's catalogue, in PO, XLIFF or JSON: their placeholders, mnemonics and ICU branches."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import BREAK, ORDERED_WORD, TAG, WORD, Excerpt, MalformedError
from edgenmt.runtime.documents.icu import Branch, IcuSyntaxError, parse_icu, quote_icu
from edgenmt.runtime.documents.mnemonics import APPENDED_MNEMONIC, MnemonicFinder, with_mnemonic
from edgenmt.runtime.documents.passage import Edit, Passage
from edgenmt.runtime.languages import known_language, primary_language
from edgenmt.runtime.results import Segment

# Placeholders that the pipeline does not know: i18next's $t(key), a browser extension's $NAME$, and Vue's @:key.
_REFERENCE = re.compile(r"\$t\([^()]{1,200}\)|\$\w{1,60}\$|@(?:\.[a-z]{1,20})?:\w(?:[\w.]{0,200}\w)?")
_LONE_AMPERSAND = re.compile(r"(?<![^ ])&(?![^ ])")
_APOSTROPHE_BEFORE_ARGUMENT = re.compile(r"(?<=[^\W\d_])'(?=\{)")


class FormatString(NamedTuple):
    """The syntax of the strings that a function such as printf formats."""

    directive: re.Pattern[str]  # its group `next` matches if it takes the next argument, so that its order matters
    doubled: str  # the characters that are written twice to be literal


PRINTF = FormatString(
    re.compile(
        r"%[%<>](?!\w{1,60}>[a-z])|%\{\w{1,60}\}|%(?:\d{1,3}\$|\([^()]{0,200}\)|<(?!PRI)\w{1,60}>|(?P<next>))"
        r"[-+ #0'Iq]{0,9}(?:\*(?:\d{1,3}\$)?|\d{1,9})?(?:\.(?:\*(?:\d{1,3}\$)?|\d{0,9}))?"
        r"(?:<PRI\w{1,20}>|(?:hh|ll|[hlLjzZt])?[A-Za-z@])|%"
    ),
    "%",
)
BRACES = FormatString(re.compile(r"\{\{|\}\}|\{(?P<next>(?![^:!}]))?(?:[^{}]|\{[^{}]{0,60}\}){0,200}\}"), "{}")
JAVA = FormatString(re.compile(r"''|'[^']{1,200}'|\{(?:[^{}]|\{[^{}]{0,60}\}){0,200}\}"), "'")


class Message(Passage):
    """A message, or a branch of one. The model reads it without its mnemonic, which the translation gets back."""

    def __init__(
        self, source: Excerpt, escape: Callable[[str], str], mnemonics: MnemonicFinder, inner: list[Edit]
    ) -> None:
        source = source.substitute(_REFERENCE, lambda _: WORD)
        self._mnemonic: tuple[int, str] | None = None  # the key's offset, and the marker
        if appended := APPENDED_MNEMONIC.search(source.text):
            is_last = not source.text[appended.end() :].strip(".…:： ")
            source = source.edit([(*appended.span(), BREAK if is_last else TAG)])
        elif (offset := mnemonics.find(source.text)) is not None:
            self._mnemonic = offset, source.text[offset]
            source = source.edit([(offset, offset + 2, source.text[offset + 1])])
        super().__init__(source, escape, inner)

    def revise(self, start: int, end: int, translation: str, segment: Segment) -> str:
        if "'{" not in self.text:  # ICU would take the French l'{name} for a quotation
            translation = _APOSTROPHE_BEFORE_ARGUMENT.sub("’", translation)
        if not self._mnemonic:
            return translation
        offset, marker = self._mnemonic
        if marker == "&":
            translation = _LONE_AMPERSAND.sub("&&", translation)
        if not start <= offset < end:
            return translation
        return with_mnemonic(translation, marker, self.source.text[offset], segment.protected)


class MessageReader:
    """Makes a passage of each message of one catalogue."""

    def __init__(self, document: Excerpt, texts: Iterable[str], escape: Callable[[str], str] = str) -> None:
        """`texts` are all the catalogue's source texts, and `escape` makes text safe for its file format."""
        self._document = document
        self._mnemonics = MnemonicFinder(document.deadline.watch(texts))
        self._escape = escape

    def read(self, source: Excerpt, syntax: FormatString | None = None) -> Message:
        """Return the passage of a message. `syntax` is that of its format string, if the catalogue declares one."""
        try:
            if branch := parse_icu(source.text):
                return self._read_branch(source, branch)
        except IcuSyntaxError:
            fault = "has an ICU plural or select whose braces do not match; mend the message"
            raise MalformedError.at(self._document.text, source.document_offset(0), fault) from None
        if not syntax:
            return Message(source, self._escape, self._mnemonics, [])
        doubling = {ord(character): character * 2 for character in syntax.doubled}
        masked = source.substitute(syntax.directive, _read_directive)
        return Message(masked, lambda text: self._escape(text.translate(doubling)), self._mnemonics, [])

    def _read_branch(self, whole: Excerpt, branch: Branch) -> Message:
        """Return the passage of an ICU branch, in which each choice is one word with passages of its own."""
        inner = [self._read_branch(whole, each).as_edit() for choice in branch.choices for _, each in choice.branches]
        syntax = ((start - branch.start, end - branch.start, text) for start, end, text in branch.syntax)
        source = whole.slice(branch.start, branch.end).edit(syntax)
        return Message(source, lambda text: self._escape(quote_icu(text, bool(branch.counted))), self._mnemonics, inner)


def _read_directive(directive: re.Match[str]) -> str:
    if directive[0] == "''":
        return "'"
    return WORD if directive.groupdict().get("next") is None else ORDERED_WORD


def check_language(side: str, declared: str, model: str, passages: Sequence[Passage]) -> None:
    """Warn at the first sentence if a catalogue's `side`, source or target, is in another language than the model's."""
    if not (known_language(declared) and known_language(model)) or primary_language(declared) == primary_language(
        model
    ):
        return
    if passages:
        passages[0].warn(
            "wrong_language",
            f"the catalogue's {side} language is {declared}, but the model's is {model}; check the model's direction",
        )
