"""Converts text to records: python -m benchmark.records short|long csv|jsonl|parquet <TEXT.

A short record has one line, and a long one about 2 KB. `source` has 50 values, in random order.
"""

import datetime
import random
import sys

import polars as pl

SOURCE_COUNT = 50
ROW_GROUP_SIZES = {"short": 122_880, "long": 10_000}


def read_texts(length: str) -> list[str]:
    if length == "short":
        return [text.decode() for line in sys.stdin.buffer if (text := line.strip())]
    blocks = iter(lambda: sys.stdin.buffer.readlines(2000), [])
    return [b"".join(lines).decode() for lines in blocks]


def build_records(texts: list[str]) -> pl.DataFrame:
    rng, record_count = random.Random(1), len(texts)
    sources = [f"source-{index}" for index in range(SOURCE_COUNT)]
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(days) for days in range(1461)]
    return pl.DataFrame(
        {
            "id": range(record_count),
            "source": rng.choices(sources, k=record_count),
            "date": sorted(rng.choices(dates, k=record_count)),
            "text": texts,
            "score": rng.choices([index / 1000 for index in range(1000)], k=record_count),
        }
    )


def write_records(length: str, extension: str) -> None:
    records, output = build_records(read_texts(length)), sys.stdout.buffer
    if extension == "csv":
        records.write_csv(output)
    elif extension == "jsonl":
        records.write_ndjson(output)
    else:
        records.write_parquet(output, compression="zstd", row_group_size=ROW_GROUP_SIZES[length])


if __name__ == "__main__":
    write_records(*sys.argv[1:])
