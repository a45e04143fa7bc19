"""Short and long records in each format, and the jobs that discard most n-grams."""

from collections.abc import Iterator

from benchmark.case import Case, Settings, Target
from benchmark.suites.counting import create_sql_case

TEXTS = ["english", "code"]


def list_records_cases(settings: Settings) -> Iterator[Case]:
    for text in TEXTS:
        for name, suffix, flags, factor in [
            ("short-csv", "short.csv", "--column text", 3),
            ("long-csv", "long.csv", "--column text", 3),
            ("short-parquet", "short.parquet", "--column text", 2.5),
            ("long-parquet", "long.parquet", "--column text", 3),
            ("short-json", "short.jsonl", "--json-field text", 3),
            ("long-zstd", "long.jsonl.zst", "--json-field text", 2.5),
            ("short-documents", "short.parquet", "--column text --document-frequency", 2.5),
            ("short-groups", "short.parquet", "--column text --group-by source", 3),
            ("long-groups", "long.parquet", "--column text --group-by source", 3),
        ]:
            source = settings.get_file(f"{text}-{suffix}")
            yield create_sql_case(settings, f"{text}-{name}", [*flags.split(), source], factor)


def list_selection_cases(settings: Settings) -> Iterator[Case]:
    memory_target = Target("RSS under 300 MB", lambda r: r.ours.peak_bytes < 300e6)
    for text in TEXTS:
        lines, entries = (settings.get_file(f"{text}-{name}.txt") for name in ["long", "8grams"])
        yield create_sql_case(
            settings, f"{text}-min-count", ["--ngrams", "5", "--min-count", "10", lines], 3
        )
        yield create_sql_case(
            settings, f"{text}-top", ["--ngrams", "13", "--top", "100", lines], 6, memory_target
        )
        yield create_sql_case(settings, f"{text}-vocabulary", ["--vocabulary", entries, lines], 4)
    yield create_sql_case(
        settings, "linux-top", ["--top", "100", settings.get_file("linux.txt")], 4.5
    )
