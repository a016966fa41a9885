"""Keeps numbers, addresses, markup and the like away from the model, and puts them back in its output."""
