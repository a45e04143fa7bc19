"""Adds a text to a table in the usual way, with one increment a word through Google's client.

Usage: increments.py PROJECT INSTANCE TABLE TEXT. Prints the seconds, without start-up and imports.
"""

import asyncio
import collections
import sys
import time
from pathlib import Path

from google.cloud.bigtable.data import BigtableDataClientAsync
from google.cloud.bigtable.data.read_modify_write_rules import IncrementRule

IN_FLIGHT = 64


async def add_text(project: str, instance: str, name: str, text: str) -> None:
    async with BigtableDataClientAsync(project=project) as client:
        table = client.get_table(instance, name)
        start = time.perf_counter()
        counts = iter(collections.Counter(Path(text).read_bytes().split()).items())

        async def send_increments() -> None:
            for word, count in counts:
                await table.read_modify_write_row(word, IncrementRule("cf", b"count", count))

        await asyncio.gather(*(send_increments() for _ in range(IN_FLIGHT)))
        print(time.perf_counter() - start)


if __name__ == "__main__":
    asyncio.run(add_text(*sys.argv[1:]))
