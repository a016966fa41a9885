"""Translates tokens: batching, beam and greedy search, for every backend. docs/translating.md states the rules."""
