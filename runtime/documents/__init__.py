"""Finds the text to translate in a document, with one module for each format."""
