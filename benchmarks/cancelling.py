"""Measures how long `translate_async` of a large text goes on working after it is cancelled.

python benchmarks/cancelling.py BUNDLE FILE
"""

import argparse
import asyncio
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edgenmt.runtime import Translator

DELAYS = [0.01 * 1.25**power for power in range(28)]  # seconds, up to 4, to meet every stage of the work


async def milliseconds_to_stop(translator: Translator, text: str, delay: float) -> float:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(1))
    task = asyncio.create_task(translator.translate_async(text))
    await asyncio.sleep(delay)
    cancelled = time.perf_counter()
    if not task.cancel():
        raise SystemExit("the text was translated before it could be cancelled; give a larger file")
    await loop.run_in_executor(None, int)  # runs when the executor's only thread is free
    return 1000 * (time.perf_counter() - cancelled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("file", type=Path, help="a text that takes over 5 seconds to translate")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    text = arguments.file.read_text(encoding="utf-8")
    with Translator(arguments.bundle, threads=arguments.threads) as translator:
        times = [asyncio.run(milliseconds_to_stop(translator, text, delay)) for delay in DELAYS]
    print(f"{len(text):,} characters: stopped in {statistics.median(times):.1f} ms, and at most {max(times):.1f} ms")


if __name__ == "__main__":
    main()
