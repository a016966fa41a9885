"""Reads sentence pairs from a corpus file, with one module for each format."""
