"""Text processing before and after the model: normalising, sentence splitting, protecting spans and tokenising."""
