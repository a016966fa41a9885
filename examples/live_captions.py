"""A host application: captions speech while it is being recognised, and never takes a word back.

echo "mañana no puedo ir a la fiesta porque tengo que trabajar" | python examples/live_captions.py BUNDLE

Each line is one utterance, which is fed to the captioner word by word, as a speech recogniser would.
"""

import argparse
import re
import sys
from collections import deque
from itertools import takewhile

from edgenmt.runtime import EdgeNMTError, Translator

WORD = re.compile(r"\s*\S+")


class Captioner:
    """Translates a growing utterance again and again, each time with the words already shown as a forced prefix.

    A word has settled once `agreement` translations in a row have it, and at least `margin` words follow it. The
    first words need one more, since they fix the sentence's shape, such as a question's order.
    """

    def __init__(self, translator: Translator, agreement: int = 3, margin: int = 1) -> None:
        self._translator = translator
        self._agreement = agreement
        self._margin = margin
        self._drafts = deque[str](maxlen=agreement + 1)
        self._shown = ""

    def hear(self, utterance: str) -> str:
        """Take all that has been said so far, and return the text to add to the caption."""
        self._drafts.append(self._translate(utterance))
        needed = self._agreement + (not self._shown)
        if len(self._drafts) < needed:
            return ""
        endings = [WORD.findall(draft, len(self._shown)) for draft in list(self._drafts)[-needed:]]
        agreed = sum(takewhile(bool, (len(set(words)) == 1 for words in zip(*endings, strict=False))))
        settled = "".join(endings[-1][: min(agreed, max(0, len(endings[-1]) - self._margin))])
        self._shown += settled
        return settled

    def finish(self, utterance: str) -> str:
        """Take the whole utterance, and return the rest of its caption."""
        rest = self._translate(utterance).removeprefix(self._shown)
        self._drafts.clear()
        self._shown = ""
        return rest

    def _translate(self, utterance: str) -> str:
        # The final space says that the last word is complete, so the model cannot make "can" into "cannot".
        return self._translator.translate(utterance.strip(), target_prefix=self._shown and f"{self._shown} ")


def main() -> None:
    parser = argparse.ArgumentParser(description="Caption each line of standard input word by word.")
    parser.add_argument("bundle")
    try:
        with Translator(parser.parse_args().bundle) as translator:
            captioner = Captioner(translator)
            for line in sys.stdin:
                words = line.split()
                for count in range(1, len(words)):
                    print(captioner.hear(" ".join(words[:count])), end="", flush=True)
                print(captioner.finish(line), flush=True)
    except EdgeNMTError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
