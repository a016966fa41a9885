"""Turns the files that users have into clean sentence pairs."""
