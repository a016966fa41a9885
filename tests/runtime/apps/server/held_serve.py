"""Runs `edgenmt serve` with a stand-in for a slow machine, so that tests can assert order and need no clock.

Each call of the real translator is written to the file that EDGENMT_TEST_CALLS names. A call with a text that ends in
ENDLESS is repeated, and one that ends in STUCK does not return, until standard input is closed.
"""

import json
import os
import sys
import threading

from edgenmt.cli import main
from edgenmt.runtime import Translator

ENDLESS, STUCK = " sin fin", " atasco"


def hold_translations():
    is_released, translate_batch = threading.Event(), Translator.translate_batch

    def held(self, texts, **options):
        with open(os.environ["EDGENMT_TEST_CALLS"], "a") as calls:
            calls.write(f"{json.dumps([text[:40] for text in texts])}\n")
        if any(text.endswith(STUCK) for text in texts):
            is_released.wait()
        results = translate_batch(self, texts, **options)
        while any(text.endswith(ENDLESS) for text in texts) and not is_released.is_set():
            translate_batch(self, texts, **options)
        return results

    def release_at_end_of_input():
        os.read(sys.stdin.fileno(), 1)
        is_released.set()

    Translator.translate_batch = held
    threading.Thread(target=release_at_end_of_input, daemon=True).start()


if __name__ == "__main__":
    hold_translations()
    main()
