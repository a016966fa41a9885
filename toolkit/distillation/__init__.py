"""Sequence-level distillation: a teacher model translates a corpus, for a small student to train on."""
