"""Results as Markdown."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmark.case import MAX_REPEATED_SECONDS, MAX_REPEATED_SLOWDOWN, PROGRAM_NAME, Case, Result
from benchmark.measure import Sample


def format_duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.{2 if seconds < 10 else 1}f} s"


def format_ratio(result: Result) -> str:
    factor = result.fastest_peer.seconds / result.ours.seconds
    return f"{factor:.2f}x faster" if factor >= 1 else f"{1 / factor:.2f}x slower"


def format_usage(sample: Sample) -> str:
    received = f"; {sample.received_bytes / 1000:,.1f} kB received" if sample.received_bytes else ""
    return f"{format_duration(sample.cpu_seconds)}, {sample.peak_bytes / 2**20:,.0f} MiB{received}"


def format_row(case: Case, result: Result) -> dict[str, str]:
    peers = [f"{name} {format_duration(sample.seconds)}" for name, sample in result.peers.items()]
    targets = [f"{t.label}: {'met' if t.is_met(result) else '**missed**'}" for t in case.targets]
    return {
        "case": case.name,
        PROGRAM_NAME: format_duration(result.ours.seconds),
        "first run": format_duration(result.first_seconds),
        "fastest peer": peers[0] if peers else "",
        "ratio": format_ratio(result) if peers else "",
        "target": "; ".join(targets),
        "our CPU, peak RSS": format_usage(result.ours),
        "its CPU, peak RSS": format_usage(result.fastest_peer) if peers else "",
        "other peers": ", ".join(peers[1:]),
    }


def format_table(title: str, results: Sequence[tuple[Case, Result]]) -> str:
    rows = [format_row(case, result) for case, result in results]
    columns = [column for column in rows[0] if any(cells[column] for cells in rows)]
    lines = [columns, ["---"] * len(columns), *([cells[c] for c in columns] for cells in rows)]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def format_method(runs: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    engines = ", ".join(f"{name} {version(name)}" for name in ("chdb", "duckdb", "polars"))
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB; {engines}.\n"
        f"Medians of {runs} runs, interleaved; one run for anything over "
        f"{MAX_REPEATED_SECONDS} s and for a peer over {MAX_REPEATED_SLOWDOWN} times the fastest "
        "peer's time.\n"
        "Times of ClickHouse, DuckDB, Polars and BufferedMutator leave out start-up; all others "
        "are the whole process.\n"
        "CPU and RSS are of the whole process, without servers and cluster workers. RSS never "
        "reads below the benchmark's own, about 30 MiB.\n"
    )
