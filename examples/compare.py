"""An application that embeds the runtime: shows how two bundles translate the same lines.

python examples/compare.py BEFORE_BUNDLE AFTER_BUNDLE FILE
"""

import argparse
from pathlib import Path

from edgenmt.runtime import EdgeNMTError, Translator


def main() -> None:
    parser = argparse.ArgumentParser(description="Show how two bundles translate the same lines.")
    for name in ("before", "after", "file"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    try:
        lines = arguments.file.read_text(encoding="utf-8").splitlines()
        with Translator(arguments.before) as before, Translator(arguments.after) as after:
            results = zip(lines, before.translate_batch(lines), after.translate_batch(lines), strict=True)
    except (EdgeNMTError, OSError, UnicodeDecodeError) as error:
        parser.exit(2, f"error: {error}\n")
    for line, old, new in results:
        print(f"\n{line}\n  before: {old.text}\n  after:  {new.text}")
        for warning in old.warnings + new.warnings:
            print(f"  warning: {warning.message}")


if __name__ == "__main__":
    main()
