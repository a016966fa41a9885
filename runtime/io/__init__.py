"""Reads and writes users' files: text, tables, output and progress."""
