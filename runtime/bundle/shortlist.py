"""The lexical shortlist: the target tokens worth scoring for a sentence, which makes decoding on a CPU faster."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgenmt.runtime.text.tokenizer import Sentence

SHORTLIST_FILE = "shortlist.json"


@dataclass(frozen=True)
class Shortlist:
    """The target tokens that are always scored, and the likely translations of each source token."""

    common: list[int]  # starts with the reserved ids, in order
    translations: Mapping[str, list[int]]  # by source token; none of them is common

    @classmethod
    def parse(cls, content: bytes) -> "Shortlist":
        fields = json.loads(content)
        return cls(fields["common"], fields["translations"])

    def serialize(self) -> bytes:
        fields = {"common": self.common, "translations": dict(sorted(self.translations.items()))}
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


class OwnTokens:
    """Finds the target tokens that a sentence adds to the shortlist: likely translations, and copies of its own."""

    def __init__(self, shortlist: Shortlist, target_tokens: list[str]) -> None:
        self._common = frozenset(shortlist.common)
        self._added = dict(shortlist.translations)  # by source token
        for index, token in enumerate(target_tokens):
            if index not in self._common:  # names and numbers are copied from the source
                self._added[token] = [*self._added.get(token, ()), index]

    def __call__(self, sentence: Sentence, forced: Sequence[int] = ()) -> list[int]:
        return list(dict.fromkeys(self.with_repeats(sentence, forced)))

    def with_repeats(self, sentence: Sentence, forced: Sequence[int] = ()) -> list[int]:
        """Return the same ids, some more than once, which is quicker."""
        own = [token for token in forced if token not in self._common] if forced else []
        for added in map(self._added.get, sentence.tokens):
            if added:
                own += added
        return own
