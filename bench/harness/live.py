"""The suites with traffic dated now: delay, restart and idle cost."""

import math
import time

from .check import WINDROW_ROWS, check_rows
from .contenders import READING, aggregate_command
from .lab import THREADS, Lab, fresh_name, program
from .plan import Plan
from .process import Process, running
from .results import RSS, Results
from .workloads import Input, empty_topic, generate

LIVE_RATE = 100_000
SETTLE_SECONDS = 4


def wait_until_settled(process: Process, partitions: int) -> None:
    """Until every partition is read, and the threads have had time to share them out."""
    process.wait_for(READING, partitions)
    time.sleep(SETTLE_SECONDS)


def live(lab: Lab, plan: Plan, results: Results) -> None:
    """Windows of one second, so that a short run closes enough of them for a 99th percentile."""
    source = Input("dogstatsd", LIVE_RATE * plan.seconds, rate=LIVE_RATE, window_ms=1000)
    name = empty_topic(lab).name
    lab.empty_database()
    settings = [f"brokers={lab.brokers}", f"topic={name}", f"postgres={lab.postgres}", f"threads={THREADS}"]
    settings += [f"pipeline={fresh_name('live')}", "window=1s", "grace=1s"]
    with running([program("bench-live"), *settings]) as engine:
        wait_until_settled(engine, source.partitions)
        topic = generate(lab, name, source)
        time.sleep(3)
        engine.finish()
    check_rows(lab, topic, WINDROW_ROWS)
    delays = sorted(value for subject, _, value in engine.samples() if subject == "flush")
    entry = results.entry("live", f"{LIVE_RATE:,} records a second", f"{len(delays)} flushes")
    for percent in (50, 99):
        entry.add({f"p{percent} delay ms": delays[math.ceil(len(delays) * percent / 100) - 1]})
    entry.add({measure: value for subject, measure, value in engine.samples() if subject == "engine"})


def restart(lab: Lab, plan: Plan, results: Results) -> None:
    """From the program's start to its first partition, with an open window to restore."""
    topic = generate(lab, fresh_name("restart"), Input("dogstatsd", LIVE_RATE, rate=LIVE_RATE))
    lab.empty_database()
    command = [*aggregate_command(lab, topic, fresh_name("restart")), "--grace", "30m"]
    entry = results.entry("restart", "10,000 open series", "group join included")
    for turn in range(plan.repeats + 1):
        with running(command) as process:
            process.wait_for(READING)
            time.sleep(SETTLE_SECONDS if turn == 0 else 0)
            process.terminate()
        if turn > 0:
            entry.add({"ready to read s": process.matching(READING)[0].at - process.started_at})


def idle(lab: Lab, plan: Plan, results: Results) -> None:
    for subject, partitions, rate in (("10 records a second", 8, 10), ("1,000 partitions", 1000, 0)):
        topic = empty_topic(lab, partitions)
        lab.empty_database()
        with running(aggregate_command(lab, topic, fresh_name("idle"))) as process:
            wait_until_settled(process, partitions)
            began, cpu_before = time.monotonic(), process.cpu_seconds()
            if rate:
                generate(lab, topic.name, Input("dogstatsd", rate * plan.seconds, rate=rate))
            else:
                time.sleep(plan.seconds)
            share = (process.cpu_seconds() - cpu_before) / (time.monotonic() - began)
            process.terminate()
        entry = results.entry("idle", subject, f"{plan.seconds} s")
        entry.add({"% of a core": share * 100, RSS: process.peak_rss_bytes / 1e6})
