"""How each contender is run, timed and checked. A rate spans first record to last commit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .check import PEER_ROWS, WINDROW_ROWS, check_rows
from .lab import THREADS, Lab, fresh_name, peers_classpath, program
from .process import Line, Process, run_to_end
from .results import CPU, RATE, RSS, START
from .workloads import JSON_FIELDS, Topic, filled_topic

READING = "reading from"
# Enough for the JIT compiler to finish. Where nearly every point makes a row, a tenth of it is.
WARM_UP_POINTS = 3_000_000
MANY_SERIES = 100_000

Figures = dict[str, float]


def figures(topic: Topic, process: Process, first: Line, last: Line) -> Figures:
    millions = topic.input.total_points / 1e6
    return {
        RATE: millions / (last.at - first.at),
        CPU: (last.cpu_seconds - first.cpu_seconds) / millions,
        RSS: process.peak_rss_bytes / 1e6,
        START: process.matching(READING)[0].at - process.started_at,
    }


def aggregate_command(lab: Lab, topic: Topic, pipeline: str) -> list[str]:
    options = [("brokers", lab.brokers), ("topic", topic.name), ("postgres", lab.postgres)]
    options += [("pipeline", pipeline), ("format", topic.input.format)]
    options += JSON_FIELDS if topic.input.format == "json" else []
    return [program("windrow-aggregate"), *(word for name, value in options for word in (f"--{name}", value))]


def run_windrow(lab: Lab, topic: Topic, system_malloc: bool = False) -> Figures:
    # Loaded first, the C library's malloc wins over that of the allocator the program links.
    environment = {"LD_PRELOAD": "libc.so.6"} if system_malloc else {}
    process = run_to_end([*aggregate_command(lab, topic, fresh_name("bench")), "--until-end"], environment)
    committed = lab.sql(
        "SELECT extract(epoch FROM max(pg_xact_commit_timestamp(xmin))) FROM windrow.checkpoints"
    )
    check_rows(lab, topic, WINDROW_ROWS)
    return figures(
        topic, process, process.matching(READING)[0], replace(process.lines[-1], at=float(committed))
    )


def run_peer(name: str, lab: Lab, topic: Topic) -> Figures:
    source = topic.input
    many_series = source.series > MANY_SERIES
    warm_up = filled_topic(lab, source.prefix(WARM_UP_POINTS // 10 if many_series else WARM_UP_POINTS))
    heap = "2g" if many_series else "512m"
    tuning = ["-XX:+UseParallelGC", "-XX:+UseCompactObjectHeaders", f"-Xmx{heap}"]
    java = ["java", *tuning, "-cp", peers_classpath(), "windrow.peers.Main"]
    job = [name, source.format, lab.brokers, lab.jdbc_url(), str(THREADS), warm_up.name, topic.name]
    process = run_to_end(java + job)
    check_rows(lab, topic, PEER_ROWS)
    first = process.matching(READING, after=process.matching("warmed up")[0].at)[0]
    return figures(topic, process, first, process.matching("committed")[-1])


def run_bare_consumer(lab: Lab, topic: Topic) -> Figures:
    settings = [f"brokers={lab.brokers}", f"topic={topic.name}", f"threads={THREADS}"]
    settings.append(f"pipeline={fresh_name('bare')}")
    process = run_to_end([program("bench-bare-consumer"), *settings])
    last = process.matching(f"read {topic.input.records} records")[0]
    return figures(topic, process, process.matching(READING)[0], last)


def run_bare_copy(lab: Lab, topic: Topic) -> Figures:
    """The expected rows, under 128-bit ids, into a table with no index, on one connection."""
    rows = "SELECT window_ms, md5(series)::uuid AS id, count, sum::numeric, min, max, last FROM expected"
    file = topic.expected_file.with_suffix(".copy")
    if not file.exists():
        lab.sql(*topic.load_expected(), f"\\copy ({rows}) TO '{file}' (FORMAT binary)")
    commands = [topic.load_expected()[0], f"CREATE TABLE copied_rows AS {rows}", f"\\echo {READING}"]
    commands += [f"\\copy copied_rows FROM '{file}' (FORMAT binary)", "\\echo committed"]
    process = run_to_end(lab.psql(*commands))
    return {
        RATE: figures(topic, process, process.matching(READING)[0], process.matching("committed")[0])[RATE]
    }


@dataclass(frozen=True)
class Contender:
    run: Callable[[Lab, Topic], Figures]
    workloads: str
    slow: bool = False
    max_points: int | None = None


def peer(
    name: str, workloads: str, slow: bool = False, max_points: int | None = None
) -> dict[str, Contender]:
    return {name: Contender(partial(run_peer, name), workloads, slow, max_points)}


CONTENDERS = {
    "windrow": Contender(run_windrow, "A B C D E P B-lz4 B-zstd"),
    **peer("java-consumer", "A B C D E"),
    **peer("flink-tuned", "A B C D E"),
    **peer("streams-tuned", "A B C"),
    **peer("flink-windowed", "A B C", slow=True),
    **peer("streams-store", "A B", slow=True),
    **peer("upsert-per-event", "A", slow=True, max_points=10_000),
    "windrow-system-malloc": Contender(partial(run_windrow, system_malloc=True), "A B"),
    "bare-librdkafka": Contender(run_bare_consumer, "A B P"),
    "bare-copy": Contender(run_bare_copy, "A C"),
}
