"""From files to sorted TSV on one machine."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmark.case import Case, Contender, Settings, Target, expect_speedup, limit_slowdown
from benchmark.measure import (
    OUTPUT,
    SCRIPTS,
    Argument,
    Sample,
    record_output_digest,
    run_self_timed,
    time_counting,
    time_process,
)
from benchmark.suites.clusters import run_local_hadoop
from benchmark.suites.tables import create_tiny_load_case

SPEEDUP_TARGETS = {"bible": 7, "dictionary": 5.5, "languages": 5, "linux": 5, "ids": 4.5}
OTHER_TEXTS = ["html", "logs", "russian", "chinese", "russian-varied", "chinese-varied"]


def create_engine_peers(settings: Settings, *arguments: Argument) -> dict[str, Contender]:
    """Return the peers' queries for the job that our own `arguments` describe."""

    def run_query(engine: str) -> Sample:
        command = (sys.executable, "-m", "benchmark.engines", engine, OUTPUT, *arguments)
        return record_output_digest(run_self_timed(*command))

    return {engine: partial(run_query, engine) for engine in settings.peers}


def create_sql_case(
    settings: Settings, name: str, arguments: list[Argument], speedup: float, *targets: Target
) -> Case:
    """Return a case against ClickHouse and DuckDB, whose queries cover more jobs than Polars'."""
    sql_settings = replace(settings, peers=[peer for peer in settings.peers if peer != "Polars"])
    ours = settings.create_contender(*arguments)
    peers = create_engine_peers(sql_settings, *arguments)
    return Case(name, ours, peers, [expect_speedup(speedup), *targets])


def list_count_cases(settings: Settings) -> Iterator[Case]:
    memory_target = Target(
        "half of ClickHouse's RSS",
        lambda r: r.ours.peak_bytes < r.peers["ClickHouse"].peak_bytes / 2,
    )
    for name, factor in (SPEEDUP_TARGETS | dict.fromkeys(OTHER_TEXTS, 3)).items():
        text = settings.get_file(f"{name}.txt")
        peers = create_engine_peers(settings, text)
        if settings.hadoop:
            peers["Hadoop"] = partial(run_local_hadoop, text)
        targets = (
            [expect_speedup(factor), memory_target]
            if "ClickHouse" in peers
            else [expect_speedup(factor)]
        )
        yield Case(name, settings.create_contender(text), peers, targets)


def list_memory_cases(settings: Settings) -> Iterator[Case]:
    def create_bounded_case(name: str, budget: str, mebibytes: float, *targets: Target) -> Case:
        text, limit = settings.get_file(f"{name}.txt"), 1.25 * mebibytes
        memory_target = Target(
            f"RSS within {limit:g} MiB", lambda r: r.ours.peak_bytes <= limit * 2**20
        )
        ours = settings.create_contender("--memory", budget, text)
        peers = {"no --memory": settings.create_contender(text)}
        return Case(f"{name}-in-{budget}", ours, peers, [*targets, memory_target])

    yield create_bounded_case("ids", "256M", 256, limit_slowdown(2))
    yield create_bounded_case("linux", "256M", 256, limit_slowdown(2))
    yield create_bounded_case("ids-100m", "1G", 1024)


def list_wide_cases(settings: Settings) -> Iterator[Case]:
    text, counting = settings.get_file("dictionary.txt"), settings.create_contender
    plain = {"one file": counting(text)}
    pipe = ("sh", "-c", 'cat "$1" | "$0" -', settings.binary, text)
    example = settings.binary.parent / "examples/count"
    line = settings.get_file("dictionary-line.txt")

    yield create_tiny_load_case(settings)
    yield Case(
        "small-files", counting(settings.get_file("dictionary-files")), plain, [limit_slowdown(1.5)]
    )
    yield Case("pipe", partial(time_counting, *pipe), plain)
    yield Case("one-line", counting(line), {"with line ends": counting(*[text] * 3)})
    yield Case("one-thread", counting("--threads", "1", text), {"all threads": counting(text)})
    linux = settings.get_file("linux.txt")
    cpu_target = Target(
        "1.3x the CPU", lambda r: r.ours.cpu_seconds <= 1.3 * r.fastest_peer.cpu_seconds
    )
    two = {"two threads": counting("--threads", "2", linux)}
    yield Case("64-threads", counting("--threads", "64", linux), two, [cpu_target])
    yield Case(
        "tenfold", counting(*[text] * 10), expected=settings.get_file("dictionary-tenfold.tsv")
    )
    yield Case("library", partial(time_counting, example, text), {"the command": counting(text)})


def list_inputs_cases(settings: Settings) -> Iterator[Case]:
    file, counting = settings.get_file, settings.create_contender
    text, counts = file("dictionary.txt"), file("dictionary.tsv")

    once = file("dictionary-once.tsv")
    for name, compressed, expected, targets in [
        ("gzip", "dictionary.txt.gz", counts, [expect_speedup(2)]),
        ("gzip-members", "dictionary-members.txt.gz", counts, [expect_speedup(2)]),
        ("zstd", "dictionary.txt.zst", counts, []),
        ("zstd-frames", "dictionary-frames.txt.zst", counts, []),
        ("lz4", "dictionary.txt.lz4", counts, []),
        ("xz", "dictionary-once.txt.xz", once, []),
        ("xz-blocks", "dictionary-blocks.txt.xz", once, []),
        ("bzip2", "dictionary-once.txt.bz2", once, [expect_speedup(1.6)]),
    ]:
        codec = name.split("-")[0]
        decompress = {f"{codec} -dc": partial(time_process, codec, "-dc", file(compressed))}
        yield Case(name, counting(file(compressed)), decompress, targets, expected)

    yield Case("utf-16", counting(file("dictionary-utf16.txt")), {"UTF-8": counting(text)})

    for name, source, flags in [
        ("bigrams", text, ["--ngrams", "2"]),
        ("json", file("dictionary.jsonl"), ["--json-field", "text"]),
        ("csv", file("dictionary.csv"), ["--column", "text"]),
    ]:
        yield Case(
            name,
            counting(*flags, source),
            create_engine_peers(settings, *flags, source),
            [expect_speedup(2)],
        )

    yield Case("counts", counting("--counts", *[once] * 6), expected=counts)


def list_options_cases(settings: Settings) -> Iterator[Case]:
    def compare_with_default_words(
        name: str, flags: list[Argument], job: list[Argument], limit: float
    ) -> Case:
        """The counts differ by design, so the default job's output is not compared."""
        plain = {"default words": lambda: replace(settings.create_contender(*job)(), digest=None)}
        return Case(name, settings.create_contender(*flags, *job), plain, [limit_slowdown(limit)])

    def run_icu() -> Sample:
        source = SCRIPTS / "benchmark/icu_peer.c"
        time_process("cc", "-std=gnu23", "-O2", "-o", "icu", source, "-licuuc", "-pthread")
        return run_self_timed("./icu", chinese)

    text, pages = settings.get_file("dictionary.txt"), settings.get_file("languages.txt")
    chinese, shards = (
        settings.get_file("chinese-varied.txt"),
        settings.get_file("dictionary-parquet"),
    )
    clean: list[Argument] = ["--words", "unicode", "--lowercase"]
    skip: list[Argument] = ["--lowercase", "--skip", settings.get_file("skip-patterns.txt")]

    yield compare_with_default_words("lowercase", ["--lowercase"], [text], 1.3)
    yield compare_with_default_words("clean-dictionary", clean, [text], 1.4)
    yield compare_with_default_words("clean-languages", clean, [pages], 1.4)
    yield compare_with_default_words("clean-bigrams", clean, ["--ngrams", "2", pages], 2)
    yield compare_with_default_words(
        "clean-documents", clean, ["--column", "text", "--document-frequency", shards], 2
    )
    yield compare_with_default_words("skip", skip, [text], 2)
    yield Case(
        "chinese-words",
        settings.create_contender("--words", "unicode", chinese),
        {"ICU4C": run_icu},
        [expect_speedup(2)],
    )


def list_jobs_cases(settings: Settings) -> Iterator[Case]:
    for text in ["dictionary", "languages"]:
        for name, shards, flags, factor in [
            ("json", "json", "--json-field text", 3),
            ("parquet", "parquet", "--column text", 3),
            ("documents", "parquet", "--column text --document-frequency", 3.5),
            ("ngrams", "parquet", "--column text --ngrams 1-3 --per record", 3.5),
        ]:
            source = settings.get_file(f"{text}-{shards}")
            yield create_sql_case(settings, f"{text}-{name}", [*flags.split(), source], factor)
    linux = settings.get_file("linux.txt")
    yield create_sql_case(settings, "by-count", ["--sort", "count", linux], 4)
