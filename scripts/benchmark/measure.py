"""Runs one process and records its time, memory and output."""

import contextlib
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

Argument = str | os.PathLike[str]

SCRIPTS = Path(__file__).resolve().parents[1]
OUTPUT = Path("counts.tsv")  # in the working directory, which is a scratch directory


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    digest: str | None = None  # of the counts, where they are to be compared
    received_bytes: int = 0  # from a server, where they are measured


def time_process(
    *command: Argument, stdin: Argument = os.devnull, stdout: Argument = os.devnull
) -> Sample:
    """Time a whole process. If it fails, show its errors and end the benchmark."""
    arguments = [os.fspath(argument) for argument in command]
    with (
        open(stdin, "rb") as source,
        open(stdout, "wb") as output,
        tempfile.TemporaryFile() as errors,
    ):
        start = time.perf_counter()
        child = subprocess.Popen(arguments, stdin=source, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            stderr_tail = errors.read()[-4000:].decode(errors="replace")
            sys.exit(f"{stderr_tail}\nexit status {child.returncode}: {shlex.join(arguments)}")
    return Sample(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def capture_stdout(*command: Argument) -> tuple[Sample, str]:
    return time_process(*command, stdout="stdout"), Path("stdout").read_text()


def run_self_timed(*command: Argument) -> Sample:
    """Run a process whose output ends with the seconds that its work took, without start-up."""
    sample, text = capture_stdout(*command)
    return replace(sample, seconds=float(text.split()[-1]))


def hash_file(path: Argument) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def record_output_digest(sample: Sample) -> Sample:
    """Record and remove OUTPUT, so that the next run does not pay for truncating it."""
    sample = replace(sample, digest=hash_file(OUTPUT))
    OUTPUT.unlink()
    return sample


def time_counting(*command: Argument) -> Sample:
    """Time a process that prints counts."""
    return record_output_digest(time_process(*command, stdout=OUTPUT))


@contextlib.contextmanager
def start_service(script: str, *options: str) -> Iterator[None]:
    """Keep `scripts/SCRIPT -- COMMAND` running, and adopt the environment that COMMAND gets."""
    command: list[Argument] = [SCRIPTS / script, *options, "--", "sh", "-c"]
    command.append("env -0 >environment && echo ready && read -r _")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wrapper:
        if b"ready\n" not in (wrapper.stdout or []):
            sys.exit(f"scripts/{script} did not start")
        entries = os.fsdecode(Path("environment").read_bytes()).split("\0")[:-1]
        with mock.patch.dict(os.environ, [entry.split("=", 1) for entry in entries]):
            yield
