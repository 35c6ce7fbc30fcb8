"""From HTTP to Ruby with live traffic, while each of windrow's programs is killed."""

import itertools
import os
import random
import threading
import time
from collections import Counter

import pytest
from apm.model import (
    HOUR_MS,
    STORED_ACTIONS,
    STORED_INCIDENTS,
    Model,
    Payload,
    Settings,
    Transaction,
    by_key,
    encode,
)
from apm.system import System
from demo.stage import open_stage
from harness import BIN, now_ms, read_topic, window_of

APPS = ["shop", "blog", "chat"]
SETTINGS = {"shop": Settings(slow_ms=50, ignored_actions=["ping"])}
WINDOW_MS = 1000
WINDOWS = ("--window", "1s", "--window", "1h", "--grace", "500ms")


@pytest.fixture
def system(brokers, postgres, monkeypatch):
    monkeypatch.setenv("WINDROW_BIN", os.fspath(BIN))
    with open_stage() as stage:
        yield System(stage, APPS, partitions=3)


class Agents:
    """Posts steady traffic without errors, and tries each payload until it is acknowledged."""

    def __init__(self, system):
        self.system, self.tried, self.acknowledged = system, {}, set()
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.thread.start()

    def post(self, payload):
        record = (payload.app.encode(), encode(payload.transactions))
        self.tried[record] = payload
        if self.system.try_post(payload):
            self.acknowledged.add(record)
        return record in self.acknowledged

    def run(self):
        dice = random.Random(3)
        for app in itertools.cycle(APPS):
            actions = dice.choices(["pay", "ping", "browse"], k=5)
            payload = Payload(
                app,
                [Transaction(it, now_ms(), dice.uniform(1, 99), f"u{dice.randrange(50)}") for it in actions],
            )
            while not self.post(payload) and not self.done.is_set():
                time.sleep(0.02)
            if self.done.wait(0.01):
                return

    def post_spike(self, time_ms):
        """So many errors that the rate is over the limit, whatever else the window has."""
        failure = Transaction(
            "pay", time_ms, 5000, error_class="Timeout", error_message=f"at {time.time_ns()}"
        )
        self.system.stage.wait_until("the intake", lambda: self.post(Payload("shop", [failure] * 1000)))


def test_each_error_spike_alerts_ruby_once_though_every_program_is_killed(system):
    stage = system.stage
    system.start_sidekiq()
    starters = {
        "ingest": system.start_ingest,
        "apm": lambda: system.start_apm(*WINDOWS),
        "bridge": system.start_bridge,
    }
    system.create_tables(SETTINGS)
    for app in APPS:
        stage.query("insert into apm.rules values (%s, 'failing', 'error_rate', 0.2, null, '1 second')", app)
    running = {name: start() for name, start in starters.items()}
    agents = Agents(system)
    spikes = []

    def spike():
        spikes.append(max([window_of(now_ms(), WINDOW_MS), *(start + WINDOW_MS for start in spikes)]))
        agents.post_spike(spikes[-1])

    def crash(*names):
        for name in names:
            running[name].kill()
            running[name] = starters[name]()

    try:
        spike()
        stage.wait_until("the first alert to run", system.alerts_run)
        spike()
        crash("ingest", "apm")  # with the spike's window open
        stage.wait_until(
            "the second alert to fire", lambda: stage.value("select count(*) from apm.alerts") == 2, 0.005
        )
        crash("apm", "bridge")  # with its job on the way
        agents.post_spike(spikes[0])
        spike()
        stage.wait_until("all alerts to run", lambda: len(system.alerts_run()) >= len(spikes))
    finally:
        agents.done.set()
        agents.thread.join()
    for program in running.values():
        program.stop()
    system.start_apm(*WINDOWS, "--until-end").wait()
    system.work_off_jobs()

    # A payload whose answer was lost is sent again, so Kafka says how often each one counts.
    records = [
        (message.key(), message.value()) for message in read_topic(stage.brokers, system.payloads_topic)
    ]
    assert agents.acknowledged <= set(records)
    model = Model([agents.tried[record] for record in records], SETTINGS)
    assert by_key(stage.query(STORED_ACTIONS), 4) == model.actions([WINDOW_MS, HOUR_MS])
    assert by_key(stage.query(STORED_INCIDENTS), 3) == model.incidents()
    ran = Counter((alert["app"], alert["rule"], alert["window_start_ms"]) for alert in system.alerts_run())
    assert ran == {("shop", "failing", start): 1 for start in spikes}
