"""Child processes whose output is stamped, line by line, with the time and their CPU use."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

DEADLINE_SECONDS = 240


class Void(Exception):
    """A run failed or stored a wrong result, so it has no figure."""


@dataclass(frozen=True)
class Line:
    text: str
    at: float
    cpu_seconds: float


class Process:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name = os.path.basename(command[0])
        self.lines: list[Line] = []
        self.peak_rss_bytes = 0
        self.started_at = time.time()
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **environment},
            text=True,
            errors="replace",
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def cpu_seconds(self) -> float:
        """Of all its threads. The clock's id is what clock_getcpuclockid(3) would return."""
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def _read(self) -> None:
        assert self.child.stdout
        for text in self.child.stdout:
            self.lines.append(Line(text.rstrip("\n"), time.time(), self.cpu_seconds()))
        self.lines.append(Line("", time.time(), self.cpu_seconds()))

    def failure(self, what: str) -> Void:
        return Void("\n".join([f"{self.name} {what}", *(line.text for line in self.lines[-25:])]))

    def matching(self, text: str, after: float = 0) -> list[Line]:
        found = [line for line in self.lines if text in line.text and line.at >= after]
        if not found:
            raise self.failure(f"never printed '{text}'")
        return found

    def wait_for(self, text: str, times: int = 1) -> None:
        while sum(text in line.text for line in self.lines) < times:
            if not self._reader.is_alive() or time.time() > self.started_at + DEADLINE_SECONDS:
                raise self.failure(f"did not print '{text}' {times} times")
            time.sleep(0.05)

    def finish(self) -> None:
        """Ends its input and waits for it to exit with 0."""
        assert self.child.stdin
        self.child.stdin.close()
        self._reader.join(DEADLINE_SECONDS)
        if self._reader.is_alive():
            raise self.failure(f"took over {DEADLINE_SECONDS} s")
        _, status, usage = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        # Never below the harness's own peak, which a child inherits: so the harness holds no data.
        self.peak_rss_bytes = usage.ru_maxrss * 1024
        if self.child.returncode != 0:
            raise self.failure(f"exited with {self.child.returncode}")

    def terminate(self) -> None:
        # Popen's own methods may reap the child, and with it its CPU clock and peak memory.
        os.kill(self.child.pid, signal.SIGTERM)
        self.finish()

    def abandon(self) -> None:
        if self.child.returncode is None:
            os.kill(self.child.pid, signal.SIGKILL)
            self._reader.join()
            self.child.wait()

    def samples(self) -> Iterator[tuple[str, str, float]]:
        """What the C programs print through report()."""
        for line in self.lines:
            if line.text.count("\t") == 2:
                subject, measure, value = line.text.split("\t")
                yield subject, measure, float(value)


@contextlib.contextmanager
def running(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Iterator[Process]:
    process = Process(command, environment or {})
    try:
        yield process
    finally:
        process.abandon()


def run_to_end(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Process:
    with running(command, environment) as process:
        process.finish()
    return process
