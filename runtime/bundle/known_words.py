"""The record of the words that a model was trained on, by which the runtime knows names and unknown words."""

import gzip
import json
from dataclasses import asdict, dataclass

KNOWN_WORDS_FILE = "known_words.json.gz"


@dataclass(frozen=True)
class KnownWords:
    """The words of a corpus. They are stored in alphabetical order, which reveals no sentence."""

    copies_names: bool  # whether the corpus copies most rare capitalised words; a German one translates them
    words: frozenset[str]  # the source words that the model translates, each in its usual case
    names: frozenset[str]  # capitalised source words that the corpus often copies, but the model might not
    target_markers: frozenset[str]  # frequent target words that are rare in the source, in lowercase
    target_capitals: frozenset[str]  # target words that have a capital inside a sentence too

    @classmethod
    def parse(cls, content: bytes) -> "KnownWords":
        fields = json.loads(gzip.decompress(content))
        lists = (frozenset(fields[name]) for name in ("words", "names", "target_markers", "target_capitals"))
        return cls(fields["copies_names"], *lists)

    def serialize(self) -> bytes:
        text = json.dumps(asdict(self), ensure_ascii=False, separators=(",", ":"), default=sorted)
        return gzip.compress(text.encode(), mtime=0)
