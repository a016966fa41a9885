"""The bundles and sentences of check-arm, which compares what `graphs` and `kernel` print on each processor.

Emulation makes imports slow, so one process handles every bundle.
"""

import contextlib
import io
import platform
import shutil
import sys
from pathlib import Path
from unittest import mock

from edgenmt.cli import main
from edgenmt.runtime import Translator

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
PRECISIONS = {"fp32": [], "fp16": ["--fp16"], "int8": ["--int8"]}
FIXTURE_SOURCES = ["Un perro tiene pan.", "Un perro ve sal.", "Un perro ve una casa roja.", "Un perro busca agua."]
STARTER_SOURCES = [
    "Gracias.",
    "Tengo hambre.",
    "¿Dónde está la estación?",
    "El tren sale a las 8:30.",
    "Mi hermana vive en una casa pequeña.",
    "No sé si mañana va a llover.",
    "Hola. ¿Puedes ayudarme, por favor?",
    "Cuando era niño, me gustaba jugar con mi perro en el parque.",
]


def edgenmt(*arguments):
    """Run a command in this process, and show its output only if it fails."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    try:
        with mock.patch("sys.argv", ["edgenmt", *map(str, arguments)]), contextlib.redirect_stdout(output):
            main()
    except SystemExit as stop:
        if stop.code:
            output.seek(0)
            sys.exit(f"{output.read()}edgenmt {arguments[0]} {arguments[1]} exited with {stop.code}")


def export(folder):
    edgenmt("export", ROOT / "examples" / "starter-es-en", "--out", f"{folder}/starter-int8", "--int8")
    for architecture in ("subword", "word", "char"):
        for precision, flags in PRECISIONS.items():
            bundle = f"{folder}/{architecture}-{precision}"
            edgenmt("export", FIXTURES / "checkpoint-v2" / architecture / "checkpoint", "--out", bundle, *flags)
        # The tiny word and char checkpoints are exported with no shortlist; these bundles have one.
        shutil.copytree(FIXTURES / "v2" / architecture / "int8-bundle", f"{folder}/{architecture}-released")


def graphs(folder, machine):
    assert platform.machine() == machine, f"this process runs on {platform.machine()}, not {machine}"
    for bundle in sorted(Path(folder).iterdir()):
        sources = STARTER_SOURCES if bundle.name == "starter-int8" else FIXTURE_SOURCES
        edgenmt("doctor", bundle)
        for shortlist in (True, False):
            with Translator(bundle, backend="cpu-onnxruntime", shortlist=shortlist) as translator:
                for beam_size in (1, 5):
                    singles = [translator.translate(source, beam_size=beam_size) for source in sources]
                    batch = [result.text for result in translator.translate_batch(sources, beam_size=beam_size)]
                    for way, texts in (("single", singles), ("batch", batch)):
                        assert all(texts), f"{bundle.name} gave an empty translation"
                        for text in texts:
                            print(f"{bundle.name} {shortlist=} {beam_size=} {way}: {text}")


def kernel(models, instructions):
    """Print the exact results of the tests' int8 bundles, at each height of the matmul's tiles."""
    for bundle in [Path(models, "int8-starter"), *sorted(Path(models).glob("*/int8-shortlist"))]:
        is_starter = bundle.name == "int8-starter"
        sources, limit = (STARTER_SOURCES, {}) if is_starter else (FIXTURE_SOURCES, {"max_decoding_length": 5})
        for shortlist, beam_sizes in ((True, (1, 2, 3, 4, 5, 7)), (False, (1,))):
            with Translator(bundle, backend="cpu-native", shortlist=shortlist) as translator:
                assert f"with {instructions} instructions" in translator.backend_reason, translator.backend_reason
                for beam_size in beam_sizes:
                    for result in translator.translate_batch(sources, beam_size=beam_size, **limit):
                        print(bundle, f"{shortlist=} {beam_size=}", repr(result.text), result.confidence)


if __name__ == "__main__":
    {"export": export, "graphs": graphs, "kernel": kernel}[sys.argv[1]](*sys.argv[2:])
