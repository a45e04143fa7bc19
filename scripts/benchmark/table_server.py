"""Runs table commands against a Bigtable emulator or HBase that several cases share."""

import atexit
import contextlib
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest import mock

from benchmark.case import Contender, Settings
from benchmark.measure import Argument, Sample, start_service, time_process
from benchmark.proxy import Proxy, start_proxy

PROJECT, INSTANCE = "local-project", "local-instance"
INSTANCE_FLAGS = ("--project", PROJECT, "--instance", INSTANCE)
CBT = ("cbt", *INSTANCE_FLAGS)

UNFINISHED_EXIT_CODE = 6
# A writer that is to be killed gets this one-way latency, so that it can be observed in mid-write.
KILL_DELAY_SECONDS = 0.05
# The retry waits this long for the lease, which is part of its measured time.
KILL_LEASE_SECONDS = 1


class TableServer:
    """The server of scripts/`script`. It runs from its first use until the benchmark exits."""

    def __init__(self, settings: Settings, script: str) -> None:
        self.settings = settings
        self.script = script
        self.address_variable = "HBASE_REST_URL" if script == "hbase" else "BIGTABLE_EMULATOR_HOST"
        self.unique_names = (f"name-{index}" for index in itertools.count())
        self.started_scripts: set[str] = set()
        self.services = contextlib.ExitStack()

    def start(self, *other_scripts: str) -> None:
        """Start the server and `other_scripts`, unless they are running."""
        for script in {self.script, *other_scripts} - self.started_scripts:
            self.services.enter_context(start_service(script))
            self.started_scripts.add(script)
            atexit.register(self.services.close)

    def create_fixture(
        self, *setup_steps: Callable[[], object]
    ) -> Callable[[], contextlib.AbstractContextManager[None]]:
        """Return a `Case.fixture` that starts the server and calls each of `setup_steps`."""

        @contextlib.contextmanager
        def set_up() -> Iterator[None]:
            self.start()
            for step in setup_steps:
                step()
            yield

        return set_up

    def build_command(self, table: str, *arguments: Argument) -> list[Argument]:
        is_hbase = self.script == "hbase"
        flags = ("--hbase", os.environ[self.address_variable]) if is_hbase else INSTANCE_FLAGS
        return [self.settings.binary, *arguments, *flags, "--table", table]

    def time_command(self, table: str, *arguments: Argument) -> Sample:
        return time_process(*self.build_command(table, *arguments))

    def add_batch(self, table: str, *inputs: Argument) -> Sample:
        return self.time_command(table, "--add", next(self.unique_names), *inputs)

    @contextlib.contextmanager
    def route_through_proxy(self, delay: float = 0) -> Iterator[Proxy]:
        url = os.environ[self.address_variable]
        address = url.removeprefix("http://")
        with (
            start_proxy(address, delay) as proxy,
            mock.patch.dict(
                os.environ, {self.address_variable: url.replace(address, proxy.address)}
            ),
        ):
            yield proxy

    def measure_traffic(
        self, contender: Contender, setup: Callable[[], object] = lambda: None
    ) -> Contender:
        """Run `contender` twice: directly for its time, and through a proxy for received bytes."""

        def run_twice() -> Sample:
            setup()
            sample = contender()
            setup()
            with self.route_through_proxy() as proxy:
                contender()
                return replace(sample, received_bytes=proxy.received_bytes)

        return run_twice

    def kill_writer(self, table: str, *arguments: Argument) -> None:
        """Kill a write with SIGKILL while its transaction is open."""
        with self.route_through_proxy(KILL_DELAY_SECONDS):
            lease = ("--lease", str(KILL_LEASE_SECONDS))
            command = self.build_command(table, *arguments, *lease, "--verbose")
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as writer:
                for event in writer.stderr or ():
                    if b": began " in event:
                        break
                writer.kill()
            # Lets the proxy deliver the requests that are in flight.
            time.sleep(4 * KILL_DELAY_SECONDS)
        info = subprocess.run(self.build_command(table, "info"), capture_output=True)
        if info.returncode != UNFINISHED_EXIT_CODE:
            sys.exit(f"the write to table {table} ended before it could be killed")
