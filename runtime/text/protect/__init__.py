"""Protects URLs, numbers, tags and the like: detects them, masks them from the model, and restores them after."""
