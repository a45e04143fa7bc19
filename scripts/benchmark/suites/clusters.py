"""Our tasks on Hadoop and Spark, against each engine's own word count."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmark.case import Case, Settings, expect_speedup
from benchmark.files import CorpusFile
from benchmark.measure import (
    OUTPUT,
    SCRIPTS,
    Argument,
    Sample,
    record_output_digest,
    start_service,
    time_process,
)

MASTER = "local-cluster[2,1,1024]"


def run_on_local_files(text: CorpusFile, *command: Argument) -> Sample:
    directory = Path("parts").resolve()
    sample = time_process(*build_command(command, text, directory))
    time_process("cat", *sorted(directory.glob("part-*")), stdout=OUTPUT)
    shutil.rmtree(directory)
    return record_output_digest(sample)


def run_on_hdfs(*command: Argument) -> Sample:
    root = os.environ["HDFS_URL"]
    sample = time_process(*build_command(command, f"{root}/text", f"{root}/parts"))
    time_process("hadoop", "fs", "-cat", f"{root}/parts/part-*", stdout=OUTPUT)
    time_process("hadoop", "fs", "-rm", "-r", f"{root}/parts")
    return record_output_digest(sample)


def build_command(
    command: tuple[Argument, ...], text: Argument, directory: Argument
) -> list[Argument]:
    """The engines' own jobs take INPUT OUTPUT, where we take INPUT --output OUTPUT."""
    return [*command, text, *(["--output"] if "--engine" in command else []), directory]


@contextlib.contextmanager
def start_hdfs_with(text: CorpusFile) -> Iterator[None]:
    with start_service("hadoop"):
        time_process("hadoop", "fs", "-put", text, f"{os.environ['HDFS_URL']}/text")
        yield


def run_local_hadoop(text: CorpusFile) -> Sample:
    with start_service("hadoop", "--local"):
        return run_on_local_files(text, "hadoop-wordcount")


def list_cluster_cases(settings: Settings) -> Iterator[Case]:
    hadoop = (settings.binary, "--engine", "hadoop")
    spark = (settings.binary, "--engine", "spark", "--engine-args", f"--master {MASTER}")
    dataframes = ("spark-submit", "--master", MASTER, SCRIPTS / "benchmark/spark_peer.py")
    for name in ("linux", "tiny"):
        text = settings.get_file(f"{name}.txt")
        yield Case(
            f"hadoop-{name}",
            partial(run_on_hdfs, *hadoop),
            {"Hadoop WordCount": partial(run_on_hdfs, "hadoop-wordcount")},
            [expect_speedup(3)] if name == "linux" else [],
            fixture=partial(start_hdfs_with, text),
        )
        yield Case(
            f"spark-{name}",
            partial(run_on_local_files, text, *spark),
            {"Spark DataFrames": partial(run_on_local_files, text, *dataframes)},
            [expect_speedup(2)] if name == "linux" else [],
            fixture=partial(start_service, "spark"),
        )
