"""The Sidekiq bridge: its rate beside `push_bulk`, and a backlog of a million jobs."""

import contextlib
import json
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ..contenders import READING
from ..lab import ROOT, Lab, fresh_name, program
from ..plan import Plan
from ..process import DEADLINE_SECONDS, Process, Void, run_to_end, running
from ..results import RSS, Results, Target
from ..workloads import empty_topic

JOBS = 1_000_000
JOBS_RB = str(ROOT / "tests/e2e/sidekiq/jobs.rb")
PUSH_BULK_RB = str(Path(__file__).with_name("push_bulk.rb"))
RATE, PEAK = "jobs/s", "Redis's peak, % of the limit"
BRIDGE = "windrow-sidekiq"


class Redis:
    def __init__(self, port: int) -> None:
        self.port, self.url = port, f"redis://127.0.0.1:{port}"

    def call(self, *words: str) -> str:
        return subprocess.check_output(["redis-cli", "-e", "-p", str(self.port), *words], text=True)

    def length(self) -> int:
        return int(self.call("LLEN", "queue:default"))

    def memory(self, field: str) -> int:
        return int(re.findall(rf"\b{field}:(\d+)", self.call("INFO", "memory"))[0])

    def check_queue(self, count: int) -> None:
        """By the number of jobs, and the sum of the numbers that they carry."""
        total = """local sum = 0
            for _, job in ipairs(redis.call('LRANGE', 'queue:default', 0, -1)) do
              sum = sum + cjson.decode(job).args[1]
            end
            return sum"""
        if (self.length(), int(self.call("EVAL", total, "0"))) != (count, sum(range(count))):
            raise Void(f"Redis holds {self.length()} jobs, which are not the {count} sent")


@contextlib.contextmanager
def fresh_redis(lab: Lab) -> Iterator[Redis]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(lab.folder)]
    with running(["redis-server", *options]) as server:
        server.wait_for("Ready to accept")
        yield Redis(port)


def send_jobs(brokers: str, topic: str, count: int) -> None:
    """Jobs as in push_bulk.rb, each with an id. Fields 1 to 3 of job.proto are short strings."""
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": brokers, "queue.buffering.max.messages": 50_000})
    for number in range(count):
        fields = (f"job-{number}", "PlainJob", f'[{number},"alert",{{"app":{number % 1000}}}]')
        value = "".join(f"{tag << 3 | 2:c}{len(text):c}{text}" for tag, text in enumerate(fields, 1))
        producer.produce(topic, value.encode())
        if number % 40_000 == 0:
            producer.flush(DEADLINE_SECONDS)
    producer.flush(DEADLINE_SECONDS)


def fill(lab: Lab, count: int) -> str:
    """In a process of its own, or the Kafka client's memory would count in every later peak."""
    topic = empty_topic(lab).name
    with ProcessPoolExecutor(1) as pool:
        pool.submit(send_jobs, lab.brokers, topic, count).result()
    return topic


def bridge_command(lab: Lab, topic: str, redis: Redis) -> list[str]:
    servers = ["--brokers", lab.brokers, "--postgres", lab.postgres, "--redis", redis.url]
    return [program(BRIDGE), *servers, "--topic", topic, "--pipeline", fresh_name("sidekiq")]


def rates(lab: Lab, plan: Plan, results: Results) -> None:
    """The bridge is timed from its first partition to its last job, and `push_bulk` around its calls."""
    count = plan.sized(JOBS)
    topic = fill(lab, count)
    for _ in range(plan.repeats):
        with fresh_redis(lab) as redis:
            ruby = run_to_end(["ruby", PUSH_BULK_RB, str(count)], {"REDIS_URL": redis.url})
            redis.check_queue(count)
        results.entry("sidekiq", "push_bulk", f"{count:,} jobs").add({RATE: next(ruby.samples())[2]})
        with fresh_redis(lab) as redis:
            bridge = run_to_end([*bridge_command(lab, topic, redis), "--until-end"])
            redis.check_queue(count)
            last_at = json.loads(redis.call("LINDEX", "queue:default", "0"))["enqueued_at"]
        figures = {RATE: count / (last_at - bridge.matching(READING)[0].at), RSS: bridge.peak_rss_bytes / 1e6}
        results.entry("sidekiq", BRIDGE, f"{count:,} jobs with ids").add(figures)


def wait_until(bridge: Process, what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise bridge.failure(f"did not get {what}")
        time.sleep(0.5)


def backlog(lab: Lab, plan: Plan, results: Results) -> None:
    """Workers are stopped until Redis is full. Then all jobs must run, each once."""
    count = max(plan.sized(JOBS), 20_000)
    topic = fill(lab, count)
    limit = 3_000_000 + 20 * count  # about a tenth of the jobs fit
    runs = lab.folder / fresh_name("runs")
    with fresh_redis(lab) as redis, contextlib.ExitStack() as processes:
        command = [*bridge_command(lab, topic, redis), "--max-memory", str(limit), "--until-end"]
        bridge = processes.enter_context(running(command))
        bridge.wait_for("paused")
        time.sleep(min(plan.seconds, 3))
        waiting, peak, began = redis.length(), redis.memory("used_memory_peak"), time.monotonic()
        environment = {"REDIS_URL": redis.url, "RUNS": str(runs)}
        workers = [
            processes.enter_context(running(["sidekiq", "-r", JOBS_RB], environment)) for _ in range(2)
        ]
        bridge.finish()
        wait_until(bridge, "its jobs run", lambda: redis.length() == 0)
        seconds = time.monotonic() - began
        for worker in workers:
            worker.terminate()
    times_run = bytearray(count)
    with runs.open() as lines:
        for line in lines:
            times_run[json.loads(line)[0]] += 1
    runs.unlink()
    if times_run.count(1) != count:
        raise Void(f"of {count} jobs, {times_run.count(1)} ran exactly once")
    entry = results.entry("sidekiq-backlog", BRIDGE, f"{count:,} jobs, a limit of {limit / 1e6:.0f} MB")
    entry.add(
        {PEAK: 100 * peak / limit, "jobs in Redis while paused": waiting, "jobs run/s": count / seconds}
    )


SUITES = {"sidekiq": rates, "sidekiq-backlog": backlog}


def targets(results: Results) -> Iterator[Target]:
    ratio = results.median("sidekiq", BRIDGE, RATE) / results.median("sidekiq", "push_bulk", RATE)
    yield Target("Sidekiq bridge: jobs a second over push_bulk's", ratio, at_least=2)
    yield Target(f"Sidekiq bridge: {PEAK}", results.median("sidekiq-backlog", BRIDGE, PEAK), at_most=110)
