"""The bundles and sentences of check-arm, which runs `translate` on each processor and compares what it prints.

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


def translate(folder, machine):
    assert platform.machine() == machine, f"this process runs on {platform.machine()}, not {machine}"
    for bundle in sorted(Path(folder).iterdir()):
        sources = STARTER_SOURCES
        if bundle.name != "starter-int8":  # check-arm runs the starter's doctor itself, to show the report
            sources = FIXTURE_SOURCES
            edgenmt("doctor", bundle)
        for shortlist in (True, False):
            with Translator(bundle, backend="cpu", shortlist=shortlist) as translator:
                for beam_size in (1, 5):
                    # A single sentence and a batch run different graphs.
                    singles = [translator.translate(source, beam_size=beam_size) for source in sources]
                    batch = [result.text for result in translator.translate_batch(sources, beam_size=beam_size)]
                    for way, texts in (("single", singles), ("batch", batch)):
                        assert all(texts), f"{bundle.name} gave an empty translation"
                        for text in texts:
                            print(f"{bundle.name} {shortlist=} {beam_size=} {way}: {text}")


if __name__ == "__main__":
    {"export": export, "translate": translate}[sys.argv[1]](*sys.argv[2:])
