"""The figures that windrow aims for, worked out from the medians."""

import math
from collections.abc import Iterator

from . import applications
from .results import RATE, RSS, Results, Target

SPEED_RATIOS = {"A": 2, "B": 4, "C": 3, "D": 4, "E": 2}
MEMORY_RATIOS = {"A": 10, "B": 10, "C": 3}


def comparison_targets(results: Results, section: str) -> Iterator[Target]:
    def ratio(over: str, under: str, measure: str) -> float:
        return results.median(section, over, measure) / results.median(section, under, measure)

    workload, distribution = section.split()
    peer = results.fastest_peer(section)
    if workload in SPEED_RATIOS:
        yield Target(f"{section}: rate over {peer}'s", ratio("windrow", peer, RATE), SPEED_RATIOS[workload])
    if workload in MEMORY_RATIOS:
        yield Target(
            f"{section}: {peer}'s RSS over ours", ratio(peer, "windrow", RSS), MEMORY_RATIOS[workload]
        )
    if workload in ("A", "P"):
        yield Target(f"{section}: rate over the bare loop's", ratio("windrow", "bare-librdkafka", RATE), 0.7)
    if workload == "E":
        protobuf = results.median(f"P {distribution}", "windrow", RATE)
        yield Target(f"{section}: rate over P's", results.median(section, "windrow", RATE) / protobuf, 0.5)


def other_targets(results: Results) -> Iterator[Target]:
    def limit(section: str, subject: str, measure: str, at_most: float) -> Target:
        return Target(f"{subject}: {measure}", results.median(section, subject, measure), at_most=at_most)

    def ratio(section: str, over: str, under: str, measure: str) -> float:
        return results.median(section, over, measure) / results.median(section, under, measure)

    few, many = "wr_count, 1000 series", "wr_count, 1000000 series"
    yield limit("micro", few, "ns a call", 25)
    yield limit("micro", many, "ns a call", 60)
    yield limit("micro", many, "bytes a series beyond its text", 128)
    observe = ratio("micro", "wr_observe, 1000 series", few, "ns a call")
    yield Target("wr_observe's time over wr_count's", observe, at_most=2)
    for name, entry in results.sections.get("producer", {}).items():
        yield Target(f"{name}: {RATE}", entry.median(RATE), 5)
    store = ratio("store", "windrow's store", "pipelined row upserts", "k rows/s, known series")
    yield Target("the store's rate over pipelined upserts'", store, 8)
    records = 10 * ratio("scaling", "records x1", "records x10", RATE)
    yield Target("time for ten times the records", records, at_most=12)
    yield Target(
        "time for ten times the series", ratio("scaling", "series x1", "series x10", RATE), at_most=12
    )
    for name, entry in results.sections.get("queries", {}).items():
        yield limit("queries", name, "median ms", entry.median("target ms"))
    yield limit("live", "100,000 records a second", "p99 delay ms", 500)
    yield limit("live", "100,000 records a second", "longest seal ms", 10)
    yield limit("restart", "10,000 open series", "ready to read s", 1)
    yield limit("idle", "1,000 partitions", "% of a core", 1)
    yield limit("idle", "10 records a second", "% of a core", 1)


def measured_targets(results: Results) -> list[Target]:
    targets = [target for section in results.comparisons() for target in comparison_targets(results, section)]
    targets += [target for module in applications.MODULES for target in module.targets(results)]
    return [target for target in [*targets, *other_targets(results)] if not math.isnan(target.measured)]
