"""One benchmark case: its contenders, its targets, and the medians of their runs."""

import contextlib
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from benchmark.files import CorpusFile
from benchmark.measure import Argument, Sample, hash_file, time_counting

Contender = Callable[[], Sample]

PROGRAM_NAME = "wordcount-bigtable"
MAX_REPEATED_SECONDS = 15
MAX_REPEATED_SLOWDOWN = 1.5
# The pause before a first run, during which a virtual machine may release its free memory.
IDLE_SECONDS = 3


@dataclass(frozen=True)
class Settings:
    binary: Path
    corpora: Path
    peers: Sequence[str]
    hadoop: bool
    tenfold: bool

    def get_file(self, name: str) -> CorpusFile:
        return CorpusFile(self.corpora, name)

    def create_contender(self, *arguments: Argument) -> Contender:
        return partial(time_counting, self.binary, *arguments)


@dataclass(frozen=True)
class Result:
    ours: Sample
    peers: Mapping[str, Sample]  # fastest first
    first_seconds: float  # of our first run

    @property
    def fastest_peer(self) -> Sample:
        return next(iter(self.peers.values()))


@dataclass(frozen=True)
class Target:
    label: str
    is_met: Callable[[Result], bool]


def expect_speedup(factor: float) -> Target:
    return Target(
        f"{factor:g}x faster", lambda r: r.ours.seconds * factor <= r.fastest_peer.seconds
    )


def limit_slowdown(factor: float) -> Target:
    label = "no slower" if factor == 1 else f"at most {factor:g}x slower"
    return Target(label, lambda r: r.ours.seconds <= r.fastest_peer.seconds * factor)


@dataclass(frozen=True)
class Case:
    name: str
    ours: Contender
    peers: Mapping[str, Contender] = field(default_factory=dict)
    targets: Sequence[Target] = ()
    expected: CorpusFile | None = None
    fixture: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext

    def compare_with(self, other: Case) -> Case:
        """Return this case with `other`, the same case on another build, as its only peer."""
        peers = {"the other build": lambda: replace(other.ours(), digest=None)}
        return replace(self, peers=peers, targets=[limit_slowdown(1.05)])

    def measure(self, runs: int) -> Result:
        """Run the contenders in turn. Ends the benchmark if any two outputs differ."""
        contenders = {PROGRAM_NAME: self.ours, **self.peers}
        samples: dict[str, list[Sample]] = {name: [] for name in contenders}
        outputs = {hash_file(self.expected): self.expected.name} if self.expected else {}
        with self.fixture():
            time.sleep(IDLE_SECONDS)
            for _ in range(runs):
                for name, contender in contenders.items():
                    sample = contender()
                    samples[name].append(sample)
                    print(f"{self.name}: {name} {sample.seconds:.3f} s", file=sys.stderr)
                    if sample.digest:
                        outputs.setdefault(sample.digest, name)
                    if len(outputs) > 1:
                        sys.exit(f"{self.name}: counts differ: {' and '.join(outputs.values())}")
                contenders = {
                    name: contenders[name] for name in select_repeated_contenders(samples)
                }
        medians = {
            name: compute_median(contender_samples) for name, contender_samples in samples.items()
        }
        ours = medians.pop(PROGRAM_NAME)
        peers = dict(sorted(medians.items(), key=lambda peer: peer[1].seconds))
        return Result(ours, peers, samples[PROGRAM_NAME][0].seconds)


def select_repeated_contenders(samples: Mapping[str, Sequence[Sample]]) -> list[str]:
    """Leave out long runs, where noise matters little, and peers that cannot be the fastest."""
    first = {name: contender_samples[0].seconds for name, contender_samples in samples.items()}
    best = min((seconds for name, seconds in first.items() if name != PROGRAM_NAME), default=0)
    return [
        name
        for name, seconds in first.items()
        if seconds < MAX_REPEATED_SECONDS
        and (name == PROGRAM_NAME or seconds < MAX_REPEATED_SLOWDOWN * best)
    ]


def compute_median(samples: Sequence[Sample]) -> Sample:
    return Sample(
        statistics.median(sample.seconds for sample in samples),
        statistics.median(sample.cpu_seconds for sample in samples),
        max(sample.peak_bytes for sample in samples),
        received_bytes=statistics.median_low(sample.received_bytes for sample in samples),
    )
