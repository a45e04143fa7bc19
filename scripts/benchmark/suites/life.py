"""The life cycle of a table: the cost of each command when it is large, and after many batches."""

import csv
import functools
import itertools
import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmark.case import Case, Settings, Target, expect_speedup, limit_slowdown
from benchmark.files import CorpusFile
from benchmark.measure import (
    OUTPUT,
    SCRIPTS,
    Sample,
    record_output_digest,
    run_self_timed,
    time_counting,
    time_process,
)
from benchmark.table_server import CBT, INSTANCE, PROJECT, TableServer

BATCH_COUNT = 2000
WINDOW_SIZE = 200
BATCH_BYTES = 8192
FOLDED_BATCH_COUNT = 100_000
RECORDED_FILE_COUNT = 100_000
NEW_FILE_COUNT = 10


def write_three_words(occurrences: int = 1) -> Path:
    path = Path(f"three-words-{occurrences}.txt")
    path.write_text("the zebra xylophonically\n" * occurrences)
    return path


class LargeTableCases:
    """Commands on a table of 877,000 rows, or ten times that, and on a table of one row."""

    def __init__(self, server: TableServer) -> None:
        self.server = server
        self.loaded_tables: set[str] = set()
        # Each amendment and update has new counts, so that it changes its three rows.
        self.occurrences = itertools.count(2)

    def get_large_input(self) -> CorpusFile:
        settings = self.server.settings
        return settings.get_file("words-tenfold.txt" if settings.tenfold else "dictionary-once.txt")

    def load_tables(self, prefix: str) -> None:
        """Load the tables `prefix`-large and `prefix`-small, unless they exist."""
        if prefix not in self.loaded_tables:
            self.loaded_tables.add(prefix)
            Path("one-word.txt").write_text("one")
            self.server.time_command(f"{prefix}-large", self.get_large_input())
            self.server.time_command(f"{prefix}-small", "one-word.txt")

    def add_three_words(self, table: str) -> str:
        """Return the name of the new batch."""
        batch = next(self.server.unique_names)
        self.server.time_command(table, "--add", batch, write_three_words())
        return batch

    def time_add(self, table: str) -> Sample:
        add = partial(self.server.add_batch, table, write_three_words())
        return self.server.measure_traffic(add)()

    def time_batch_command(self, command: list[str], table: str) -> Sample:
        return self.server.time_command(table, *command, self.add_three_words(table))

    def time_amend(self, table: str) -> Sample:
        text = write_three_words(next(self.occurrences))
        return self.server.time_command(table, text, "--amend", self.add_three_words(table))

    def time_retry(self, table: str, *flags: str) -> Sample:
        text = write_three_words(next(self.occurrences))
        self.server.kill_writer(table, text, *flags)
        return self.server.time_command(table, text, *flags)

    def time_amend_retry(self, table: str) -> Sample:
        return self.time_retry(table, "--amend", self.add_three_words(table))

    def time_update_retry(self, table: str) -> Sample:
        return self.time_retry(table, "--update")

    def compare_sizes(self, name: str, prefix: str, time_table: Callable[[str], Sample]) -> Case:
        return Case(
            f"{self.server.script}-{name}",
            partial(time_table, f"{prefix}-large"),
            {"a table of one row": partial(time_table, f"{prefix}-small")},
            [limit_slowdown(3)],
            fixture=self.server.create_fixture(partial(self.load_tables, prefix)),
        )

    def list_batch_cases(self) -> Iterator[Case]:
        yield self.compare_sizes("add", "main", self.time_add)
        yield self.compare_sizes("remove", "main", partial(self.time_batch_command, ["remove"]))
        yield self.compare_sizes("fold", "main", partial(self.time_batch_command, ["fold"]))
        yield self.compare_sizes("amend", "main", self.time_amend)
        export_batch = partial(self.time_batch_command, ["export", "--batch"])
        yield self.compare_sizes("export-batch", "main", export_batch)
        # Separate tables: a kill leaves writes in doubt, and --update rejects a table with batches.
        yield self.compare_sizes("amend-retry", "amended", self.time_amend_retry)
        yield self.compare_sizes("update-retry", "updated", self.time_update_retry)

    def list_scan_cases(self) -> Iterator[Case]:
        server = self.server
        load_tables = partial(self.load_tables, "main")
        top = partial(server.time_command, "main-large", "top", "-n", "20")
        export = partial(server.time_command, "main-large", "export")

        def dump() -> Sample:
            Path("table.dump").unlink(missing_ok=True)
            return server.time_command("main-large", "dump", "table.dump")

        def restore() -> Sample:
            return server.time_command(next(server.unique_names), "restore", "table.dump")

        def load() -> Sample:
            return server.time_command(next(server.unique_names), self.get_large_input())

        yield Case(
            f"{server.script}-top",
            server.measure_traffic(top),
            {"export": server.measure_traffic(export)},
            [Target("under 2 MB", lambda result: result.ours.received_bytes < 2_000_000)],
            fixture=server.create_fixture(load_tables),
        )
        fixture = server.create_fixture(load_tables)
        yield Case(f"{server.script}-dump", dump, {"export": export}, fixture=fixture)
        fixture = server.create_fixture(load_tables, dump)
        yield Case(f"{server.script}-restore", restore, {"a load": load}, fixture=fixture)


def create_get_case(server: TableServer) -> Case:
    """Looks up every row in key order, so the output must equal that of `export`."""
    words = server.settings.get_file("ascii-words.txt")

    def get_all_words() -> Sample:
        command = server.build_command("unicode", "get", "-")
        return record_output_digest(time_process(*command, stdin=words, stdout=OUTPUT))

    def export() -> Sample:
        return time_counting(*server.build_command("unicode", "export"))

    fixture = server.create_fixture(
        partial(server.time_command, "unicode", "--words", "unicode", words)
    )
    name = f"{server.script}-get"
    return Case(name, get_all_words, {"export": export}, [limit_slowdown(4)], fixture=fixture)


def create_new_files_case(server: TableServer) -> Case:
    directory = Path(f"{server.script}-landing")
    file_indices = itertools.count()

    def write_files(file_count: int) -> list[Path]:
        directory.mkdir(exist_ok=True)
        paths = [directory / f"{next(file_indices)}.txt" for _ in range(file_count)]
        for path in paths:
            path.write_text("the zebra xylophonically\n")
        return paths

    def ingest_files(file_count: int) -> Sample:
        write_files(file_count)
        return server.add_batch("landing", "--new-files", directory)

    def add_named_files() -> Sample:
        paths = [directory / f"{index}.txt" for index in range(NEW_FILE_COUNT)]
        return server.add_batch("named-files", *paths)

    return Case(
        f"{server.script}-new-files",
        partial(ingest_files, NEW_FILE_COUNT),
        {f"--add of {NEW_FILE_COUNT} named files": add_named_files},
        fixture=server.create_fixture(partial(ingest_files, RECORDED_FILE_COUNT)),
    )


def create_tokenize_case(settings: Settings) -> Case:
    text = settings.get_file("dictionary-once.txt")
    flags = ("--words", "unicode", "--lowercase")
    tokenize = partial(time_process, settings.binary, "tokenize", *flags, stdin=text)
    count = partial(time_process, settings.binary, "--threads", "1", *flags, text)
    return Case("tokenize", tokenize, {"counting on one thread": count})


def create_folded_batches_case(server: TableServer) -> Case:
    def add_three_words(table: str) -> Sample:
        return server.add_batch(table, write_three_words())

    def create_tables() -> None:
        for table in ("many", "few"):
            add_three_words(table)
        with open("records.csv", "w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["", "wc.record"])
            for index in range(FOLDED_BATCH_COUNT):
                record = {"name": f"old-{index}", "words": 0, "distinct": 0, "digest": ""}
                rows.writerow([f"\twordcount-bigtable/folded/old-{index}", json.dumps(record)])
        time_process(*CBT, "import", "many", "records.csv", "column-family=cf")

    return Case(
        f"add-among-{FOLDED_BATCH_COUNT}",
        server.measure_traffic(partial(add_three_words, "many")),
        {"no folded batch": server.measure_traffic(partial(add_three_words, "few"))},
        [limit_slowdown(1.2)],
        fixture=server.create_fixture(create_tables),
    )


class SlidingWindowCases:
    """A table that gets the next slice of a text as each batch, and keeps the last WINDOW_SIZE."""

    def __init__(self, server: TableServer) -> None:
        self.server = server
        self.batch_count = 0

    def add_batch(self) -> Sample:
        with open(self.server.settings.get_file("dictionary-once.txt"), "rb") as text:
            text.seek(self.batch_count * BATCH_BYTES)
            Path("batch.txt").write_text(text.read(BATCH_BYTES).decode(errors="ignore"))
        self.batch_count += 1
        return self.server.add_batch("window", "batch.txt")

    def remove_old_batches(self) -> Sample:
        return self.server.time_command("window", "remove", "--keep-last", str(WINDOW_SIZE))

    def add_batches_until(self, batch_count: int) -> None:
        while self.batch_count < batch_count:
            self.add_batch()
            # This reaches the same state as a removal after each add, but sooner.
            if self.batch_count % WINDOW_SIZE == 0 or self.batch_count == batch_count:
                self.remove_old_batches()

    def list_cases(self) -> Iterator[Case]:
        server = self.server

        @functools.cache
        def set_up_peer() -> None:
            server.start("python-client")
            time_process(*CBT, "createtable", "increments", "families=cf:maxversions=1")

        def increment_words() -> Sample:
            peer = (os.environ["PYTHON_CLIENT"], "-P", SCRIPTS / "benchmark/increments.py")
            return run_self_timed(*peer, PROJECT, INSTANCE, "increments", "batch.txt")

        add = server.measure_traffic(self.add_batch)
        remove = server.measure_traffic(self.remove_old_batches, setup=self.add_batch)
        increments = {"one increment a word": server.measure_traffic(increment_words)}
        for name, batch_count, contender, peers in [
            ("first-add", 0, add, increments),
            ("first-removal", WINDOW_SIZE + 1, remove, {}),
            ("last-removal", BATCH_COUNT, remove, {}),
            ("last-add", BATCH_COUNT, add, increments),
        ]:
            fixture = server.create_fixture(
                set_up_peer, partial(self.add_batches_until, batch_count)
            )
            yield Case(
                name, contender, peers, [expect_speedup(3)] if peers else [], fixture=fixture
            )


def list_server_cases(server: TableServer) -> Iterator[Case]:
    large_table = LargeTableCases(server)
    yield from large_table.list_batch_cases()
    yield from large_table.list_scan_cases()
    yield create_get_case(server)
    yield create_new_files_case(server)


def list_life_cases(settings: Settings) -> Iterator[Case]:
    yield from list_server_cases(TableServer(settings, "emulator"))
    # Each gets a new emulator, which the large tables above do not slow down.
    yield create_folded_batches_case(TableServer(settings, "emulator"))
    yield from SlidingWindowCases(TableServer(settings, "emulator")).list_cases()
    yield create_tokenize_case(settings)
    yield from list_server_cases(TableServer(settings, "hbase"))
