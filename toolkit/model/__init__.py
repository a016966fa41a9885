"""What a model consists of: its PyTorch networks, loss, vocabularies and shortlist."""
