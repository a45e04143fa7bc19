"""Writes JSON Lines as Parquet with zstd: python -m benchmark.parquet_shards INPUT DIRECTORY."""

import sys

import polars as pl

SHARDS = 8
ROW_GROUP_SIZE = 10_000

if __name__ == "__main__":
    records = pl.read_ndjson(sys.argv[1])
    for index, shard in enumerate(records.iter_slices(-(-len(records) // SHARDS))):
        path = f"{sys.argv[2]}/{index}.parquet"
        shard.write_parquet(path, compression="zstd", row_group_size=ROW_GROUP_SIZE)
