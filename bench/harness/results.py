"""Samples by section, subject and measure, kept in a JSON file that later invocations add to."""

import json
import math
import os
import platform
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

RATE = "M points/s"
CPU = "CPU s per M points"
RSS = "peak RSS MB"
START = "start s"
PEERS = ["java-consumer", "flink-tuned", "streams-tuned", "flink-windowed", "streams-store"]


class Target(NamedTuple):
    what: str
    measured: float
    at_least: float = -math.inf
    at_most: float = math.inf


@dataclass
class Entry:
    input: str = ""
    samples: dict[str, list[float]] = field(default_factory=dict)
    void: str = ""

    def add(self, figures: dict[str, float]) -> None:
        for measure, value in figures.items():
            self.samples.setdefault(measure, []).append(value)

    def median(self, measure: str) -> float:
        """NaN where there is no sample, which carries through any ratio."""
        return statistics.median(self.samples.get(measure, [float("nan")]))


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB"


class Results:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.machine = describe_machine()
        self.sections: dict[str, dict[str, Entry]] = {}
        self.renewed: dict[tuple[str, str], Entry] = {}
        if file.exists():
            saved = json.loads(file.read_text())
            self.machine = saved["machine"]
            for section, entries in saved["sections"].items():
                self.sections[section] = {subject: Entry(**entry) for subject, entry in entries.items()}

    def entry(self, section: str, subject: str, source: str = "") -> Entry:
        """This invocation's entry, which takes the place of an earlier invocation's."""
        entry = self.renewed.setdefault((section, subject), Entry(source))
        self.sections.setdefault(section, {})[subject] = entry
        return entry

    def median(self, section: str, subject: str, measure: str) -> float:
        return self.sections.get(section, {}).get(subject, Entry()).median(measure)

    def comparisons(self) -> list[str]:
        return sorted(name for name in self.sections if name.endswith((" uniform", " zipf")))

    def fastest_peer(self, section: str) -> str:
        """Empty if a peer's run was void, since that one may be the fastest."""
        entries = self.sections[section]
        if any(entries[name].void for name in PEERS if name in entries):
            return ""
        timed = [name for name in PEERS if name in entries and entries[name].samples]
        return max(timed, key=lambda name: entries[name].median(RATE), default="")

    def save(self) -> None:
        sections = {
            section: {subject: asdict(entry) for subject, entry in entries.items()}
            for section, entries in self.sections.items()
        }
        self.file.write_text(json.dumps({"machine": self.machine, "sections": sections}, indent=1) + "\n")
