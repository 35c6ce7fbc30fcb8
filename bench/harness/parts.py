"""The suites that time one part of windrow, each through a program of its own."""

import re
import subprocess
import sys

from .lab import ROOT, Lab, program
from .plan import Plan
from .process import Void, run_to_end
from .results import Results
from .workloads import JSON_FIELDS, empty_topic

PRODUCER_KEYS = (40, 10_000)


def collect(results: Results, section: str, source: str, command: list[str]) -> None:
    for subject, measure, value in run_to_end(command).samples():
        results.entry(section, subject, source).add({measure: value})


def micro(_: Lab, plan: Plan, results: Results) -> None:
    updates = plan.sized(5_000_000)
    settings = ["memory=4GiB", *(f"json.{name}={field}" for name, field in JSON_FIELDS)]
    for _turn in range(plan.repeats):
        command = [program("bench-micro"), str(updates), str(plan.max_series), *settings]
        collect(results, "micro", f"{updates:,} updates", command)


def producer(lab: Lab, plan: Plan, results: Results) -> None:
    points = plan.sized(10_000_000)
    settings = [f"brokers={lab.brokers}", f"topic={empty_topic(lab).name}"]
    for keys in PRODUCER_KEYS * plan.repeats:
        command = [program("bench-producer"), str(points), str(keys), *settings]
        collect(results, "producer", f"{points:,} points", command)


def store(lab: Lab, plan: Plan, results: Results) -> None:
    rows, windows = plan.sized(200_000), 1 + plan.repeats
    settings = [f"postgres={lab.postgres}", "pipeline=store", "topic=none"]
    lab.empty_database()
    command = [program("bench-store"), str(rows), str(windows), *settings]
    collect(results, "store", f"{rows:,} rows a window", command)
    for table in ("windrow.metrics", "peer_rows"):
        stored = lab.sql(f"SELECT count(*) FROM {table} WHERE count = 3 AND sum = 12")
        if int(stored) != rows * windows:
            raise Void(f"{table} has {stored} right rows, not {rows * windows}")


def queries(lab: Lab, plan: Plan, results: Results) -> None:
    command = [sys.executable, str(ROOT / "bench/queries.py"), lab.postgres, f"--scale={plan.scale}"]
    # Its exit status also tells of a missed target, which is a figure like any other here.
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    figures = re.findall(r"(.*?) +median +(\S+) ms, first +(\S+) ms, target (\S+) ms", printed)
    if not figures:
        raise Void("queries.py gave no figures")
    for name, *values in figures:
        entry = results.entry("queries", name, printed.splitlines()[0])
        entry.add(dict(zip(("median ms", "first ms", "target ms"), map(float, values), strict=True)))
