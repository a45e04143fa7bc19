"""Runs the stages of one wordcount-bigtable job on Spark: spark_driver.py SOCKET PROGRAM JOB.

Each request on the socket is a line of JSON: see `SparkRequest` in spark.rs. The response is the
stage's output lines, then "!" and a JSON string with the error, which is empty on success.
"""

# Leaves annotations unevaluated, for Python 3.7 and Spark 3.1.
from __future__ import annotations

import json
import os
import queue
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from pyspark import RDD, SparkContext, SparkFiles, StorageLevel, TaskContext

PROGRAM = Path(sys.argv[2]).name
COUNTER_PREFIX = "reporter:counter:"
COUNTER_NAMES = ("Bytes read", "Words", "Combined counts", "Distinct words", "Rows written")


def write_lines(lines: Iterable[str], pipe: IO[bytes]) -> None:
    """Closes `pipe` even on an error, because the task would otherwise block forever."""
    with pipe:
        for line in lines:
            pipe.write(line.encode() + b"\n")


def is_first_attempt() -> bool:
    context = TaskContext.get()
    return context is not None and context.attemptNumber() == 0


def create_task(
    arguments: str, environment: dict[str, str], counters: dict[str, Any], is_speculative: bool
) -> Callable[[Iterable[str]], Iterator[str]]:
    """Replaces RDD.pipe, which ignores a crash and loses the task's error message."""

    def run_task(lines: Iterable[str]) -> Iterator[str]:
        program = SparkFiles.get(PROGRAM)
        command = [program, *arguments.split(), str(Path(program).parent)]
        pipe = subprocess.PIPE
        variables = {**os.environ, **environment}
        if is_first_attempt() and not is_speculative:
            variables["WORDCOUNT_ONLY_ATTEMPT"] = "1"
        with tempfile.TemporaryFile() as log, ThreadPoolExecutor(1) as executor:
            child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=variables)
            assert child.stdin and child.stdout
            try:
                stdin_writer = executor.submit(write_lines, lines, child.stdin)
                yield from (line[:-1].decode(errors="replace") for line in child.stdout)
                exit_code = child.wait()
            finally:
                child.kill()
            log.seek(0)
            messages = log.read().decode(errors="replace")
        sys.stderr.write(messages)
        if not isinstance(stdin_writer.exception(), BrokenPipeError):
            stdin_writer.result()
        if exit_code != 0:
            raise RuntimeError(f"{PROGRAM} exited with {exit_code}: {messages[-20000:]}")
        for message in messages.splitlines():
            if message.startswith(COUNTER_PREFIX):
                _, name, value = message.split(",")
                counters[name].add(int(value))

    return run_task


class Job:
    def __init__(self, spark: SparkContext) -> None:
        self.spark = spark
        self.counters = {name: spark.accumulator(0) for name in COUNTER_NAMES}
        self.environment: dict[str, str] = {}
        self.totals: RDD[str] = spark.emptyRDD()

    def apply_stage(self, lines: RDD[str], stage: dict[str, str]) -> RDD[str]:
        self.spark.addFile(stage["path"])
        is_speculative = str(self.spark.getConf().get("spark.speculation")).lower() == "true"
        task = create_task(stage["task_arguments"], self.environment, self.counters, is_speculative)
        return lines.mapPartitions(task)

    def set_description(self, stage_name: str) -> None:
        """Includes the counters, because the UI does not list Python's accumulators."""
        values = ", ".join(
            f"{name}: {counter.value:,}" for name, counter in self.counters.items() if counter.value
        )
        self.spark.setJobDescription(f"{stage_name} ({values})" if values else stage_name)

    def run_count(self, request: dict[str, Any]) -> None:
        self.environment = request["environment"]
        task_splits = Path(request["splits_path"]).read_text().splitlines()
        inputs = self.spark.parallelize(task_splits, len(task_splits))
        counts = self.apply_stage(inputs, request["map_stage"])
        keyed_by_range = counts.keyBy(lambda line: int(line[: line.index(".")]))
        shuffled = keyed_by_range.partitionBy(request["range_count"], lambda index: index).values()
        self.totals = self.apply_stage(shuffled, request["reduce_stage"])
        self.set_description("count")
        if request["destination"]:
            self.totals.saveAsTextFile(request["destination"])
        else:
            self.totals.persist(StorageLevel.DISK_ONLY).count()

    def handle_request(self, request: dict[str, Any]) -> Iterable[str]:
        if request["action"] == "count":
            self.run_count(request)
            return []
        if request["action"] == "fetch_totals":
            self.set_description("fetch")
            return map(str, self.totals.toLocalIterator(prefetchPartitions=True))
        self.set_description(request["stage"]["name"])
        output = self.apply_stage(self.totals, request["stage"])
        if not request["has_large_output"]:
            return list(output.collect())
        # The iterator alone would run the tasks one at a time.
        output.persist(StorageLevel.DISK_ONLY).count()
        return map(str, output.toLocalIterator(prefetchPartitions=True))


def main() -> None:
    spark = SparkContext()
    for path in sys.argv[2:]:
        spark.addFile(path)
    job = Job(spark)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(sys.argv[1])
    requests: queue.Queue[bytes | None] = queue.Queue()

    def read_requests() -> None:
        """Runs on its own thread, so that closing the socket cancels even a running stage."""
        try:
            for line in connection.makefile("rb"):
                requests.put(line)
        finally:
            spark.stop()
            requests.put(None)

    threading.Thread(target=read_requests, daemon=True).start()
    for request in iter(requests.get, None):
        error_message = ""
        try:
            for line in job.handle_request(json.loads(request)):
                connection.sendall(line.encode() + b"\n")
        except Exception as error:  # Every error must reach the user.
            error_message = f"{type(error).__name__}: {error}"
        connection.sendall(f"!{json.dumps(error_message)}\n".encode())


if __name__ == "__main__":
    main()
