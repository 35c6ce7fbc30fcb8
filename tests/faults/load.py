"""A light, steady stream with the naive model of its result."""

import random
import threading

from confluent_kafka import Producer
from harness import PATIENCE_S, add, now_ms, series, window_of

WINDOW_MS = 1000


class Load:
    """Counters and histograms, some late, some of series that never return, and a few bad lines."""

    def __init__(self, brokers, topic, partitions, seed):
        self.topic, self.partitions = topic, partitions
        self.chance = random.Random(seed)
        self.settings = {"bootstrap.servers": brokers, "reconnect.backoff.max.ms": 500, "log_level": 2}
        # A new partition can refuse the first batch and take the second, and the first is then reported
        # as delivered although it never was.
        self.settings["max.in.flight"] = 1
        self.producer = Producer(self.settings | {"enable.idempotence": True})
        self.transactional = None
        self.model, self.bad_lines, self.ends, self.errors = {}, [], {}, []
        self.records = 0
        self.lock, self.done = threading.Lock(), threading.Event()
        self.thread = threading.Thread(target=self.send_steadily, daemon=True)

    def on_delivery(self, error, record):
        if error:
            self.errors.append(error)
        elif record.offset() is not None:  # unknown where a retry found the record already written
            self.ends[record.partition()] = max(self.ends.get(record.partition(), 0), record.offset() + 1)

    def send(self, producer, partition, counts=True):
        with self.lock:
            chance, time_ms = self.chance, now_ms()
            if chance.random() < 0.05:
                time_ms -= chance.randrange(5 * WINDOW_MS)
            key, amount = f"app{chance.randrange(2)}", chance.randrange(1, 1000)
            name, kind = chance.choice([("hits", "c"), ("latency", "h")])
            route = chance.choice(["a", "b", f"at{time_ms // WINDOW_MS}"])
            line = f"{name}:{amount}|{kind}|#route:{route}"
            if counts and chance.random() < 0.01:
                line = f"bad line {self.records}"
                self.bad_lines.append(line.encode())
            elif counts:
                add(self.model, series(window_of(time_ms, WINDOW_MS), key, name, route=route), amount)
            self.records += counts
        report = self.on_delivery if counts else None
        producer.produce(self.topic, line, key, partition, report, timestamp=time_ms)

    def send_steadily(self):
        while not self.done.wait(0.05):
            for partition in range(self.partitions):
                self.send(self.producer, partition)
            self.producer.poll(0)

    def open_transaction(self, commits):
        """Puts its records in every partition's log, and returns the call that ends it."""
        if self.transactional is None:
            self.transactional = Producer(self.settings | {"transactional.id": self.topic})
            self.transactional.init_transactions(PATIENCE_S)
        producer = self.transactional
        producer.list_topics(self.topic, PATIENCE_S)
        producer.begin_transaction()
        for partition in list(range(self.partitions)) * 5:
            self.send(producer, partition, counts=commits)
        assert producer.flush(PATIENCE_S) == 0
        return lambda: (producer.commit_transaction if commits else producer.abort_transaction)(PATIENCE_S)

    def grow(self, partitions):
        while (
            len(self.producer.list_topics(self.topic, PATIENCE_S).topics[self.topic].partitions) < partitions
        ):
            self.done.wait(0.1)
        self.partitions = partitions

    def stop(self):
        self.done.set()
        if self.thread.is_alive():
            self.thread.join()
        assert self.producer.flush(PATIENCE_S) == 0
        assert not self.errors
