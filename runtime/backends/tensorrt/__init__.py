"""Builds and runs TensorRT engines, with TensorRT and the CUDA driver alone."""
