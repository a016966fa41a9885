"""Declares the native int8 kernel. Everything else is in pyproject.toml."""

import os
from glob import glob

from setuptools import Extension, setup

FOLDER = "runtime/backends/native"
KERNEL = Extension(
    "edgenmt.runtime.backends.native._kernel",
    sorted(glob(f"{FOLDER}/*.c")),
    depends=sorted(glob(f"{FOLDER}/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    py_limited_api=True,
    # Fused multiply-adds would round differently on each processor. Without traps, comparisons can be vectorised.
    # Never add -ffast-math, which changes the floating-point mode of the host's whole process.
    extra_compile_args=["-std=gnu11", "-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fvisibility=hidden"],
    libraries=["m"],
    optional=True,  # where it cannot be compiled, ONNX Runtime runs the graphs
)

if os.environ.get("EDGENMT_BUILD_KERNEL") == "0":  # for a wheel that installs on any processor
    setup()
else:
    setup(ext_modules=[KERNEL], options={"bdist_wheel": {"py_limited_api": "cp310"}})
