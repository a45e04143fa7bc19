"""A loopback TCP proxy that counts bytes, and can add latency without limiting bandwidth."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Proxy:
    address: str
    reply_sizes: list[int] = field(default_factory=list)

    @property
    def received_bytes(self) -> int:
        return sum(self.reply_sizes)


def forward_stream(
    source: socket.socket, sink: socket.socket, delay: float, sizes: list[int]
) -> None:
    """Copy one direction. Reading never waits for writing, so any amount can be in flight."""
    in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                sizes.append(len(data))
                in_flight.put((time.monotonic() + delay, data))
        in_flight.put((0, b""))

    def write() -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for due, data in iter(in_flight.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    for task in (read, write):
        threading.Thread(target=task, daemon=True).start()


@contextlib.contextmanager
def start_proxy(address: str, delay: float = 0) -> Iterator[Proxy]:
    """Yield a proxy for `address` that adds `delay` seconds in each direction."""
    host, port = address.rsplit(":", 1)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.create_connection((host, int(port)))
                forward_stream(client, server, delay, [])
                forward_stream(server, client, delay, proxy.reply_sizes)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = Proxy(f"127.0.0.1:{listener.getsockname()[1]}")
        threading.Thread(target=accept, daemon=True).start()
        yield proxy
        listener.shutdown(socket.SHUT_RDWR)
