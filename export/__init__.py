"""Turns a checkpoint into a bundle: ONNX graphs, precision and verification."""
