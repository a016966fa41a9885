"""The project's shape: which part may import which, and what gets installed."""

import ast
import subprocess
import sys

import pytest

import edgenmt.runtime
from tests.tiny_models import ROOT

FORBIDDEN = {
    "runtime": ("edgenmt.toolkit", "edgenmt.export", "edgenmt.cli", "torch", "onnx", "safetensors", "typer"),
    "toolkit": ("edgenmt.export", "edgenmt.cli", "onnx"),
    "export": ("edgenmt.cli",),
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this test cannot follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", FORBIDDEN)
def test_imports_point_one_way(part):
    imports = [(path.name, name) for path in (ROOT / part).rglob("*.py") for name in imported_names(path)]
    assert imports
    forbidden = tuple(f"{package}." for package in FORBIDDEN[part])
    assert [(path, name) for path, name in imports if f"{name}.".startswith(forbidden)] == []


def test_translating_and_scoring_load_no_training_library(starter_bundle):
    program = (
        "import sys, edgenmt.cli, edgenmt.runtime.apps.evaluate; edgenmt.runtime.Translator(sys.argv[1]).warmup();"
        "print(sorted({'torch', 'onnx', 'safetensors', 'matplotlib', 'babel', 'rich', 'tomlkit'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, starter_bundle], text=True) == "[]\n"


def test_every_subpackage_is_listed_for_the_wheel():
    folders = {path.parent.relative_to(ROOT) for part in FORBIDDEN for path in (ROOT / part).rglob("*.py")}
    pyproject = (ROOT / "pyproject.toml").read_text()
    assert [folder for folder in folders if f'"edgenmt.{".".join(folder.parts)}",' not in pyproject] == []


def test_every_public_name_is_documented():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in edgenmt.runtime.__all__ if f"`{name}" not in page] == []
