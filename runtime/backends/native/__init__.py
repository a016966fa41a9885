"""The native int8 kernel, a C extension that runs int8 bundles on x86-64 and Arm without ONNX Runtime."""
