"""Writing and reading tables, on the Bigtable emulator and on HBase."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmark.case import Case, Contender, Settings, Target, expect_speedup, limit_slowdown
from benchmark.files import CorpusFile
from benchmark.measure import (
    SCRIPTS,
    Sample,
    capture_stdout,
    run_self_timed,
    start_service,
    time_counting,
    time_process,
)
from benchmark.proxy import start_proxy
from benchmark.table_server import CBT, INSTANCE, INSTANCE_FLAGS, PROJECT

TABLE = "words"
TABLE_FLAGS = (*INSTANCE_FLAGS, "--table", TABLE)
CBT_TUNINGS = [(4, 2000), (16, 2000), (8, 10_000)]  # workers, rows in a batch
ONE_WAY_SECONDS = 0.02


def with_fresh_emulator(contender: Contender, delay: float = 0) -> Contender:
    """Start a new emulator for each run, with a one-way latency of `delay` seconds."""

    def run_on_emulator() -> Sample:
        with start_service("emulator"), contextlib.ExitStack() as stack:
            if delay:
                proxy = start_proxy(os.environ["BIGTABLE_EMULATOR_HOST"], delay)
                os.environ["BIGTABLE_EMULATOR_HOST"] = stack.enter_context(proxy).address
            return contender()

    return run_on_emulator


def create_loader(settings: Settings, text: str) -> Contender:
    return partial(time_process, settings.binary, *TABLE_FLAGS, settings.get_file(text))


def cbt_import(rows: CorpusFile, *tuning: str) -> Sample:
    time_process(*CBT, "createtable", TABLE, "families=cf:maxversions=1")
    return time_process(*CBT, "import", TABLE, rows, "column-family=cf", *tuning)


def create_tiny_load_case(settings: Settings) -> Case:
    latency_target = Target("under 30 ms", lambda r: r.ours.seconds < 0.03)
    return Case(
        "tiny", with_fresh_emulator(create_loader(settings, "tiny.txt")), targets=[latency_target]
    )


def list_write_cases(settings: Settings) -> Iterator[Case]:
    ours, rows = create_loader(settings, "words.txt"), settings.get_file("words.csv")
    expected = settings.get_file("words.tsv")

    def create_tuned_peers(delay: float) -> dict[str, Contender]:
        tunings = [(f"workers={workers}", f"batch-size={size}") for workers, size in CBT_TUNINGS]
        return {
            f"cbt import {' '.join(tuning)}": with_fresh_emulator(
                partial(cbt_import, rows, *tuning), delay
            )
            for tuning in tunings
        }

    @contextlib.contextmanager
    def load_table() -> Iterator[None]:
        with start_service("emulator"):
            ours()
            yield

    @contextlib.contextmanager
    def load_table_and_check_row_count() -> Iterator[None]:
        with load_table(), open(expected, "rb") as lines:
            yield
            _, row_count = capture_stdout(*CBT, "count", TABLE)
            if int(row_count) != sum(1 for _ in lines):
                sys.exit(f"cbt counts {int(row_count)} rows, which is not the length of words.tsv")

    cpu_target = Target(
        "a quarter of the CPU", lambda r: r.ours.cpu_seconds <= r.fastest_peer.cpu_seconds / 4
    )
    peers = create_tuned_peers(0) | {"cbt import": with_fresh_emulator(partial(cbt_import, rows))}
    yield Case("load", with_fresh_emulator(ours), peers, [limit_slowdown(1), cpu_target])
    yield Case(
        "latency",
        with_fresh_emulator(ours, ONE_WAY_SECONDS),
        create_tuned_peers(ONE_WAY_SECONDS),
        [limit_slowdown(1)],
    )

    # An eighth of the words: at its defaults cbt would wait over a minute for all of them.
    untuned = partial(cbt_import, settings.get_file("some-words.csv"))
    yield Case(
        "latency-untuned",
        with_fresh_emulator(create_loader(settings, "some-words.txt"), ONE_WAY_SECONDS),
        {"cbt import": with_fresh_emulator(untuned, ONE_WAY_SECONDS)},
        [expect_speedup(2)],
    )

    if (launcher := SCRIPTS / "jvm/bigtable-wordcount").exists():
        job = partial(
            time_process, launcher, PROJECT, INSTANCE, TABLE, settings.get_file("words.txt")
        )
        yield Case("java", with_fresh_emulator(ours), {"Java WordCount": with_fresh_emulator(job)})

    export = settings.create_contender("export", *TABLE_FLAGS)
    read = {"cbt read": partial(time_process, *CBT, "read", TABLE)}
    yield Case("export", export, read, [limit_slowdown(1)], expected, load_table)
    yield Case("rerun", ours, fixture=load_table_and_check_row_count)


def list_hbase_cases(settings: Settings) -> Iterator[Case]:
    expected = settings.get_file("words.tsv")
    tables = (f"{TABLE}{n}" for n in itertools.count())

    def ours() -> Sample:
        table, words = next(tables), settings.get_file("words.txt")
        sample = time_process(
            settings.binary, "--hbase", os.environ["HBASE_REST_URL"], "--table", table, words
        )
        return replace(
            sample, digest=time_counting(os.environ["HBASE_CLIENT"], "read", table).digest
        )

    def run_java_loader() -> Sample:
        return run_self_timed(os.environ["HBASE_CLIENT"], "load", next(tables), expected)

    @contextlib.contextmanager
    def warm_server() -> Iterator[None]:
        """Warm up the servers' JIT compilers, so that the first contender is not penalized."""
        with start_service("hbase"):
            ours()
            run_java_loader()
            yield

    yield Case(
        "hbase",
        ours,
        {"BufferedMutator": run_java_loader},
        [limit_slowdown(1)],
        expected,
        warm_server,
    )
