"""Makes a model: corpus reading, vocabularies, the PyTorch networks and training."""
