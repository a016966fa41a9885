"""The special and placeholder tokens, whose ids are the same in every vocabulary. Saved models depend on them."""

PAD, UNK, BOS, EOS = range(4)
SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>")

# Unicode sets these noncharacters aside for a program's internal use, so real text does not hold them.
PLACEHOLDERS = tuple(chr(0xFDD0 + index) for index in range(8))
RESERVED_TOKENS = SPECIAL_TOKENS + PLACEHOLDERS
PLACEHOLDER_IDS = range(len(SPECIAL_TOKENS), len(RESERVED_TOKENS))
