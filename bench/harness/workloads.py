"""The inputs: what each workload is, and the topics that hold them."""

import json
import os
import subprocess
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from .lab import COLUMNS, Lab, fresh_name, program
from .process import Void

JSON_FIELDS = [("time", "time"), ("tag", "route"), ("tag", "status")]
JSON_FIELDS += [("sum", "bytes"), ("histogram", "duration_ms")]


@dataclass(frozen=True)
class Input:
    """The options of bench-generate."""

    format: str
    records: int
    points: int = 1
    series: int = 10_000
    windows: int = 10
    distribution: str = "uniform"
    compression: str = "none"
    partitions: int = 8
    span_records: int = 0
    rate: int = 0
    window_ms: int = 60_000

    @property
    def total_points(self) -> int:
        return self.records * self.points

    def prefix(self, points: int) -> Input:
        """The same stream, cut short."""
        if points >= self.total_points:
            return self
        records = max(points // self.points, 1)
        return replace(self, records=records, span_records=self.span_records or self.records)

    def describe(self) -> str:
        if self.span_records:
            return f"first {self.records:,} of {self.span_records:,} records"
        return f"{self.records:,} records, {self.series:,} series"


WORKLOADS = {
    "A": Input("dogstatsd", 20_000_000),
    "B": Input("dogstatsd", 1_000_000, points=50),
    "C": Input("dogstatsd", 400_000, points=50, series=1_000_000, windows=3),
    "D": Input("protobuf", 1_000_000, points=50),
    "E": Input("json", 10_000_000),
    "P": Input("protobuf", 20_000_000),
    "B-lz4": Input("dogstatsd", 1_000_000, points=50, compression="lz4"),
    "B-zstd": Input("dogstatsd", 1_000_000, points=50, compression="zstd"),
}


@dataclass(frozen=True)
class Topic:
    name: str
    input: Input
    expected_file: Path

    def load_expected(self) -> list[str]:
        """The psql commands that make the temporary table `expected`."""
        return [f"CREATE TEMP TABLE expected ({COLUMNS})", f"\\copy expected FROM '{self.expected_file}'"]


def generate(lab: Lab, name: str, source: Input) -> Topic:
    """Sends the records to the topic, creating it if need be."""
    options = asdict(source) | {"span_records": source.span_records or source.records}
    options |= {"brokers": lab.brokers, "topic": name}
    topic = Topic(name, source, lab.folder / f"{fresh_name(name)}.tsv")
    with topic.expected_file.open("w") as expected:
        command = [program("bench-generate"), *(f"--{key}={value}" for key, value in options.items())]
        if subprocess.run(command, stdout=expected).returncode != 0:
            raise Void(f"could not fill {name}")
    return topic


def empty_topic(lab: Lab, partitions: int = 8) -> Topic:
    return generate(lab, fresh_name("live"), Input("dogstatsd", 0, partitions=partitions))


def filled_topic(lab: Lab, source: Input) -> Topic:
    """Fills a topic, unless these servers already have one with this input."""
    index_file = lab.folder / "topics.json"
    index: dict[str, list[str]] = json.loads(index_file.read_text()) if index_file.exists() else {}
    if repr(source) not in index:
        topic = generate(lab, fresh_name(f"{source.format}-{source.records}x{source.points}"), source)
        # Otherwise the kernel would write the log out during the first contender's run.
        os.sync()
        index[repr(source)] = [topic.name, str(topic.expected_file)]
        index_file.write_text(json.dumps(index, indent=1))
    name, expected_file = index[repr(source)]
    return Topic(name, source, Path(expected_file))
