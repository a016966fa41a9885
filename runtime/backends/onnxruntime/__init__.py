"""The backends that run on ONNX Runtime: `cpu`, `cuda` and `webgpu`."""
