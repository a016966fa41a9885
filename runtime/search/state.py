"""The state of a search over one batch: its live hypotheses, their back-pointers, and the finished results."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from edgenmt.runtime.arrays import Ints, np
from edgenmt.runtime.backends.base import BatchTopK, Stepper
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.text.reserved import BOS, EOS, UNK
from edgenmt.runtime.text.tokenizer import WORD_MARKS, Sentence, Speller, Tokenizer
from edgenmt.runtime.text.words import JOINER

# A finished hypothesis before backtracking: minus its score, so that the best sorts first; its length in tokens; its
# last slot in the beam; and whether it was truncated.
Finished = tuple[float, int, int, bool]


class TokenHypothesis(NamedTuple):
    """One translation of one sentence as the search found it: target tokens without EOS, and their score."""

    score: float
    truncated: bool
    ids: list[int]
    tokens: list[str]  # with each `<unk>` spelled by the character decoder or copied from the source, where possible
    spelled: Collection[int]  # the positions of the spelled tokens
    origins: list[int]  # the index, in its step, of the hypothesis that wrote each token
    source_length: int
    stepper: Stepper

    def attended(self) -> list[int]:
        """Return, for each target token, the source position with the most attention."""
        return self.stepper.attended(self.origins)

    def attention(self) -> list[list[float]]:
        """Return the (target tokens, source tokens) attention weights, which the search must have been asked for."""
        return [self.stepper.attention(*origin)[: self.source_length] for origin in enumerate(self.origins)]


# What one step chose: each sentence's row; the beam's width before and after; the tokens and parent slots, row after
# row; and spelled words, by token index.
_Choices = tuple[dict[int, int], int, int, list[int], list[int], dict[int, str]]


class SearchState:
    """Runs the decoder's steps for a batch, and records the candidates that beam or greedy search chose at each.

    Only back-pointers are kept, so a step copies no history, and only the winning hypotheses are ever read out.
    """

    def __init__(
        self,
        stepper: Stepper,
        tokenizer: Tokenizer,
        sources: Sequence[Sentence],
        options: DecodingOptions,
        deadline: Deadline,
        prefixes: Sequence[Sentence] = (),
    ) -> None:
        """`prefixes` are the target tokens that the stepper forces on each sentence, if it forces any."""
        self.sentences = list(range(len(sources)))  # the sentence in each row
        self.max_lengths = [options.length_cap(len(source.ids)) for source in sources]  # by sentence
        for sentence, prefix in enumerate(prefixes):
            self.max_lengths[sentence] += len(prefix.ids)
        self._prefixes = prefixes
        self._rows = dict(enumerate(self.sentences))  # the row of each sentence
        self._stepper = stepper
        self._sources = sources
        self._replace_unknowns = options.replace_unknowns
        self._deadline = deadline
        self._target_tokens = tokenizer.target.tokens
        self._speller = tokenizer.speller
        self._no_spellings = self._speller.target.spell([""]) if self._speller else None
        self._history: list[_Choices] = []
        self._beam_width = 1

    def start(self) -> BatchTopK:
        """Run the first step, from BOS. Each sentence has one hypothesis, since a full beam's would be identical."""
        batch = len(self.sentences)
        return self._stepper.step([BOS] * batch, [0] * batch, [0.0] * batch, self._no_spellings)

    def extend(
        self, tokens: list[int], parents: list[int], scores: list[float], unfinished: Sequence[int]
    ) -> BatchTopK | None:
        """Record the chosen candidates, listed row after row, and run the next step for the `unfinished` rows.

        Returns that step's best candidates, or None once every sentence has finished.
        """
        inputs = tokens
        spellings = self._no_spellings
        spelled: dict[int, str] = {}
        width = len(tokens) // len(self.sentences)
        last_width, self._beam_width = self._beam_width, width
        if self._speller and UNK in tokens:
            unknown = [index for index, token in enumerate(tokens) if token == UNK]
            origins = np.array([index // width * last_width + parents[index] for index in unknown], np.int32)
            words = spell_words(self._stepper, self._speller, origins)
            if self._prefixes:
                words = [self._forced_word(i // width) or word for i, word in zip(unknown, words, strict=True)]
            spelled = dict(zip(unknown, words, strict=True))
            spellings = self._speller.target.spell(words)
            inputs = tokens.copy()
            for row, index in enumerate(unknown):  # an id past the vocabulary names a row of `spellings`
                inputs[index] = len(self._target_tokens) + row
        self._history.append((self._rows, last_width, width, tokens, parents, spelled))
        if not unfinished:
            return None
        if len(unfinished) < len(self.sentences):
            rows = _fill_gaps(unfinished)
            self.sentences = [self.sentences[row] for row in rows]
            self._rows = {sentence: row for row, sentence in enumerate(self.sentences)}
            self._stepper.keep(rows)
        self._deadline.check()
        return self._stepper.step(inputs, parents, scores, spellings)

    def _forced_word(self, row: int) -> str:
        """Return the word that a row's prefix has at this step, or an empty string once the prefix has ended."""
        step = len(self._history)
        return "".join(self._prefixes[self.sentences[row]].tokens[step : step + 1])

    def backtrack(self, sentence: int, finished: Finished) -> TokenHypothesis:
        """Read a finished hypothesis out by following its back-pointers to the first step."""
        cost, length, slot, truncated = finished
        ids, origins, spelled = [], [], {}
        for step in range(length - 1, -1, -1):
            rows, last_width, width, chosen, parents, words = self._history[step]
            row = rows[sentence]
            index = row * width + slot
            slot = parents[index]
            ids.append(chosen[index])
            origins.append(row * last_width + slot)
            if words and words.get(index, "").strip(JOINER):
                spelled[step] = words[index]
        ids.reverse()
        origins.reverse()
        source = self._sources[sentence].tokens
        tokens = list(map(self._target_tokens.__getitem__, ids))
        if UNK in ids:
            for step, position in enumerate(self._stepper.attended(origins)):
                if ids[step] == UNK and (step in spelled or self._replace_unknowns):
                    tokens[step] = spelled.get(step) or source[position]
        if self._prefixes:
            forced = self._prefixes[sentence].tokens[:length]
            tokens[: len(forced)] = forced
        return TokenHypothesis(-cost, truncated, ids, tokens, spelled, origins, len(source), self._stepper)


def _fill_gaps(rows: Sequence[int]) -> list[int]:
    """Compact a batch: move its last unfinished rows into the finished ones' places, so that little state is copied."""
    staying = set(rows)
    beyond = [row for row in rows if row >= len(rows)]
    return [row if row in staying else beyond.pop() for row in range(len(rows))]


def spell_words(stepper: Stepper, speller: Speller, parents: Ints) -> list[str]:
    """Run the character decoder greedily to spell a word for each hypothesis that has just written `<unk>`.

    `parents` are those hypotheses' indexes in the last step, counted across the batch.
    """
    words = [""] * len(parents)
    unfinished = np.arange(len(parents))
    characters = np.full(len(parents), BOS, np.int32)
    for position in range(speller.max_word_length - WORD_MARKS):
        uploads = {"characters": characters, "parents": parents}
        characters = stepper.spell_step(uploads, position == 0)["next_characters"]
        parents = np.flatnonzero(characters != EOS).astype(np.int32)
        if not len(parents):
            break
        unfinished, characters = unfinished[parents], characters[parents]
        for word, character in zip(unfinished.tolist(), characters.tolist(), strict=True):
            words[word] += speller.target.tokens[character]
    return words
