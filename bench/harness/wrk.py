"""HTTP load from wrk."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from .process import Void, run_to_end

# Appended to every script, because wrk's own report is rounded. A script may define report(latency), to print
# lines of its own as the run ends.
SUMMARY = """
function done(summary, latency)
  local errors = summary.errors
  if report then report(latency) end
  print(string.format("summary %d %d %d %d %d %d", summary.requests, summary.duration, latency:percentile(50),
    latency:percentile(99), errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    """As wrk stops, each connection may have one more request under way, which is not counted here."""

    answers: int
    seconds: float
    p50_ms: float
    p99_ms: float
    refused: int  # answers with a status of 400 or more
    socket_errors: int  # timeouts included
    connections: int
    printed: list[str]

    @property
    def rate(self) -> float:
        return self.answers / self.seconds

    def all_accepted(self) -> Load:
        if self.refused or self.socket_errors or not self.answers:
            raise Void(f"wrk: {self.answers} answers, {self.refused} refusals, {self.socket_errors} errors")
        return self


def run_wrk(
    url: str,
    script: str,
    seconds: int,
    connections: int = 64,
    threads: int = 1,
    arguments: Sequence[str] = (),
) -> Load:
    """`script` is Lua text without a done(); its init() gets `arguments`, from args[1] on."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(script + SUMMARY)
        file.flush()
        options = [f"-t{threads}", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", f"-s{file.name}"]
        process = run_to_end(["wrk", *options, url, "--", *arguments])
    summary = process.matching("summary ")[-1].text.split()[1:]
    answers, duration_us, p50_us, p99_us, refused, errors = map(int, summary)
    printed = [line.text for line in process.lines]
    return Load(answers, duration_us / 1e6, p50_us / 1e3, p99_us / 1e3, refused, errors, connections, printed)
