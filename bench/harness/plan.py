"""What one invocation runs, and at what size."""

from dataclasses import dataclass, replace

from .contenders import CONTENDERS
from .workloads import WORKLOADS, Input


@dataclass(frozen=True)
class Plan:
    name: str
    suites: tuple[str, ...]
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    distributions: tuple[str, ...] = ("uniform", "zipf")
    contenders: tuple[str, ...] = tuple(CONTENDERS)
    repeats: int = 3
    slow_repeats: int = 1
    whole_input: bool = False
    scale: float = 1
    max_series: int = 1_000_000
    seconds: int = 20

    def sized(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    def input(self, workload: str, distribution: str = "uniform") -> Input:
        full = WORKLOADS[workload]
        series = min(full.series, self.max_series)
        return replace(full, records=self.sized(full.records), series=series, distribution=distribution)


FULL = Plan(
    "full", ("compare", "micro", "producer", "store", "scaling", "live", "restart", "queries", "idle")
)
QUICK = Plan(
    "quick",
    ("compare", "micro", "producer", "store"),
    workloads=("A", "B", "C", "D", "E", "P"),
    distributions=("uniform",),
    contenders=("windrow", "java-consumer", "flink-tuned", "bare-librdkafka"),
    repeats=1,
    scale=0.1,
    max_series=100_000,
    seconds=5,
)
SMOKE = Plan(
    "smoke",
    ("compare", "check", "micro", "producer", "store"),
    workloads=("A", "D", "E"),
    distributions=("zipf",),
    contenders=("windrow", "java-consumer", "bare-librdkafka", "bare-copy"),
    repeats=1,
    scale=0.001,
    max_series=2_000,
    seconds=2,
)
