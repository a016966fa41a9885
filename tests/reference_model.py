"""The equations of docs/models.md in float64 NumPy, for one sentence at a time. It shares no code with edgenmt.

It reads a checkpoint's files itself, and rearranges the weights into the textbook's matrices, backward half first.
"""

import json

import numpy as np
from safetensors.numpy import load_file

UNKNOWN, START, END = 1, 2, 3
RESERVED = ["<pad>", "<unk>", "<s>", "</s>"] + [chr(code) for code in range(0xFDD0, 0xFDD8)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x):
    return x - x.max() - np.log(np.exp(x - x.max()).sum())


def lstm(x, h, c, input_weight, hidden_weight, bias):
    i, f, g, o = np.split(input_weight @ x + hidden_weight @ h + bias, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def backward_first(matrix):
    forward, backward = np.split(matrix, 2, axis=1)
    return np.hstack([backward, forward])


class ReferenceModel:
    """A token is an id, except that `char` reads words."""

    normalises_after_bans = False

    def __init__(self, checkpoint):
        self.w = {
            name: array.astype(np.float64) for name, array in load_file(checkpoint / "weights.safetensors").items()
        }
        self.architecture = json.loads((checkpoint / "checkpoint.json").read_text())["architecture"]
        if self.architecture == "char":
            self.vocabulary = json.loads((checkpoint / "vocabulary.json").read_text(encoding="utf-8"))
        self.start = "" if self.architecture == "char" else START

    def embed(self, side, token):
        if self.architecture == "subword":
            return self.w["vocabulary.weight"][token]
        if self.architecture == "word":
            return self.w[f"{side}_embedding.weight"][token]
        w = {name.removeprefix(f"{side}_embedding."): array for name, array in self.w.items()}
        table = w["characters.weight"]
        zeros = np.zeros((2, 50))
        padded = np.vstack([zeros, table[self.spelling(side, token)], zeros])
        windows = [padded[start : start + 5].T for start in range(len(token) + 2)]
        filtered = [(w["convolution.weight"] * window).sum(axis=(1, 2)) + w["convolution.bias"] for window in windows]
        x = np.maximum(filtered, 0).max(axis=0)
        g = sigmoid(w["gate.weight"] @ x + w["gate.bias"])
        return g * np.maximum(w["projection.weight"] @ x + w["projection.bias"], 0) + (1 - g) * x

    def spelling(self, side, word):
        alphabet = RESERVED + self.vocabulary[f"{side}_characters"]
        return [START, *(alphabet.index(letter) if letter in alphabet else UNKNOWN for letter in word), END]

    def lstm_weights(self, prefix, suffix=""):
        weight_ih, weight_hh, bias_ih, bias_hh = (
            self.w[f"{prefix}.lstm.{name}_l0{suffix}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        return weight_ih, weight_hh, bias_ih + bias_hh

    def run_encoder(self, embeddings, suffix):
        h = c = np.zeros(self.w["encoder.lstm.weight_hh_l0"].shape[1])
        states = []
        for x in embeddings:
            h, c = lstm(x, h, c, *self.lstm_weights("encoder", suffix))
            states.append(h)
        return states, c

    def encode(self, source):
        """H, and the first (h, c, o)."""
        embeddings = [self.embed("source", token) for token in source]
        forward, forward_c = self.run_encoder(embeddings, "")
        backward, backward_c = self.run_encoder(embeddings[::-1], "_reverse")
        backward.reverse()
        h = backward_first(self.w["encoder.first_h.weight"]) @ np.concatenate([backward[0], forward[-1]])
        c = backward_first(self.w["encoder.first_c.weight"]) @ np.concatenate([backward_c, forward_c])
        return np.hstack([backward, forward]), (h, c, np.zeros_like(h))

    def step(self, encoded, state, token):
        """Log-probabilities, attention and the next (h, c, o)."""
        h, c, o = state
        reads_o, reads_h = np.split(self.w["decoder.state_gates.weight"], 2, axis=1)
        input_weight = np.hstack([self.w["decoder.embedding_gates.weight"], reads_o])
        fed = np.concatenate([self.embed("target", token), o])
        h, c = lstm(fed, h, c, input_weight, reads_h, self.w["decoder.embedding_gates.bias"])
        w_att = backward_first(self.w["encoder.keys.weight"])
        alpha = np.exp(log_softmax(np.array([h @ (w_att @ position) for position in encoded])))
        w_u = np.hstack([backward_first(self.w["encoder.values.weight"]), self.w["decoder.combine.weight"]])
        o = np.tanh(w_u @ np.concatenate([alpha @ encoded, h]))
        return log_softmax(self.w["vocabulary.weight"] @ o), alpha, (h, c, o)

    def force(self, source, target):
        """`step`'s results after the start mark and after each target token."""
        encoded, state = self.encode(source)
        steps = []
        for token in [self.start, *target]:
            steps.append(self.step(encoded, state, token))
            state = steps[-1][2]
        return steps

    def character_step(self, character, h, c):
        x = self.w["character_decoder.characters.weight"][character]
        h, c = lstm(x, h, c, *self.lstm_weights("character_decoder"))
        logits = self.w["character_decoder.projection.weight"] @ h + self.w["character_decoder.projection.bias"]
        return log_softmax(logits), h, c

    def spell(self, o):
        alphabet = RESERVED + self.vocabulary["target_characters"]
        word, character, h, c = "", START, o, o
        while len(word) + 2 < self.vocabulary["max_word_length"]:
            log_probabilities, h, c = self.character_step(character, h, c)
            character = max([END, *range(len(RESERVED), len(alphabet))], key=log_probabilities.__getitem__)
            if character == END:
                break
            word += alphabet[character]
        return word

    def spelling_loss(self, o, word):
        characters, loss, h, c = self.spelling("target", word), 0.0, o, o
        for position in range(1, len(characters)):
            log_probabilities, h, c = self.character_step(characters[position - 1], h, c)
            loss -= log_probabilities[characters[position]]
        return loss

    def fed_back(self, token, o):
        """What the decoder reads after it has picked the id `token` from the output `o`."""
        if self.architecture != "char":
            return token
        return self.spell(o) if token == UNKNOWN else (RESERVED + self.vocabulary["target_words"])[token]
