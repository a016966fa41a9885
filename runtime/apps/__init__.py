"""Programs built on `Translator` alone."""
