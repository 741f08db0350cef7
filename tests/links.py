"""A link of a given delay and rate in front of a virtual device's sshd, on loopback. It counts what it carries."""

import contextlib
import queue
import socket
import threading
import time

import yaml


def _spawn(target, *arguments):
    threading.Thread(target=target, args=arguments, daemon=True).start()


class Link:
    def __init__(self, port, round_trip=0.0, rate=float("inf")):
        self.sent, self.cut_at = 0, float("inf")  # bytes towards the device; after `cut_at` the link is dead
        self.received = 0
        self.times = []  # at which each MB had passed
        self._target, self._delay, self.rate, self._free_at = port, round_trip / 2, rate, 0.0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _spawn(self._accept)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _spawn(self._connect, self._listener.accept()[0])

    def _connect(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", self._target)) as far:
            ended = threading.Event()
            for source, target in ((near, far), (far, near)):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                under_way = queue.SimpleQueue()
                _spawn(self._read, source, under_way, source is near)
                _spawn(self._deliver, under_way, target, ended)
            ended.wait()
            for each in (near, far):
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def _read(self, source, under_way, is_uplink):
        with contextlib.suppress(OSError):
            while self.sent < self.cut_at and (block := source.recv(1 << 18)):
                now = time.monotonic()
                if is_uplink:
                    self.sent += len(block)
                    self.times += [time.time()] * (self.sent // 1_000_000 - len(self.times))
                    now = self._free_at = max(self._free_at, now) + len(block) / self.rate
                else:
                    self.received += len(block)
                under_way.put((now + self._delay, block))
        under_way.put(None)

    def _deliver(self, under_way, target, ended):
        with contextlib.suppress(OSError):
            while item := under_way.get():
                time.sleep(max(0, item[0] - time.monotonic()))
                target.sendall(item[1])
        ended.set()


def connection_of(site, host):
    return yaml.safe_load((site.inventory / "00-hosts.yml").read_text())["orin_fleet"]["hosts"][host]


@contextlib.contextmanager
def linked(site, host, **shape):
    """Meanwhile the inventory reaches that host through a Link."""
    port, known = connection_of(site, host)["ansible_port"], site.fleet.directory / "ssh" / "known_hosts"
    with contextlib.closing(Link(port, **shape)) as link:
        keys = known.read_text()
        known.write_text(f"{keys}[127.0.0.1]:{link.port} {keys.splitlines()[0].partition(' ')[2]}\n")
        site.declare(host, ansible_port=link.port)
        yield link
        site.declare(host, ansible_port=port)
