"""What a model consists of: its PyTorch networks, vocabularies and shortlist."""
