"""Trains a model: settings, the training loop, and saving and resuming a run."""
