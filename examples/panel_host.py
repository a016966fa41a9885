"""A host application: shows a machine's Spanish messages in English, with the original wherever there is doubt.

echo "La válvula está abierta." | python examples/panel_host.py BUNDLE
"""

import argparse
import sys

from edgenmt.runtime import EdgeNMTError, TranslationTimeoutError, Translator

GLOSSARY = {"válvula": "valve", "bomba": "pump", "parada de emergencia": "emergency stop"}
LEAST_CONFIDENCE = 0.6


def for_display(translator: Translator, message: str) -> str:
    try:
        [result] = translator.translate_batch([message], timeout=5)
    except TranslationTimeoutError:
        return f"[not translated: {message}]"
    if result.warnings or result.confidence < LEAST_CONFIDENCE:
        return f"{result.text}  [check: {message}]"
    return result.text


def main() -> None:
    parser = argparse.ArgumentParser(description="Translate messages from standard input.")
    parser.add_argument("bundle")
    try:
        with Translator(parser.parse_args().bundle, glossary=GLOSSARY) as translator:
            translator.warmup()
            for line in sys.stdin:
                print(for_display(translator, line.rstrip("\n")), flush=True)
    except EdgeNMTError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
