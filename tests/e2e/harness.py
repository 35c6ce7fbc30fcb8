"""A pipeline on real servers, driven through the programs' command lines."""

import json
import os
import signal
import subprocess
import time
from collections import namedtuple
from pathlib import Path

import psycopg
from confluent_kafka import Consumer, ConsumerGroupState, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from google.protobuf import descriptor_pb2, message_factory

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("WINDROW_BIN", ROOT / "build/bin"))
PATIENCE_S = 60

# The default gives up on a server after five seconds, which a busy machine can take.
PATIENT_START = ("--set", f"start_timeout={PATIENCE_S}s")

# A killed member's partitions move on only when its session expires.
SHORT_SESSION = ("-X", "session.timeout.ms=2000", "-X", "heartbeat.interval.ms=200")
if os.environ.get("WINDROW_GROUP_PROTOCOL") == "consumer":
    SHORT_SESSION = ("-X", "group.protocol=consumer")  # the broker sets the session

# Upkeep runs statements of its own, and its compaction would hide a row written twice.
NO_UPKEEP = ("--set", "maintenance_interval=1h")

Series = namedtuple("Series", "window_ms key name tags")


def series(window_ms, key, name, **tags):
    return Series(window_ms, key, name, json.dumps(tags, sort_keys=True))


def now_ms():
    return int(time.time() * 1000)


def window_of(time_ms, size_ms=60_000):
    return time_ms - time_ms % size_ms


LAST_WEEK = window_of(now_ms() - 7 * 86_400_000)


def sleep_until(time_ms):
    time.sleep(max(0, time_ms - now_ms()) / 1000)


def add(model, identity, amount, count=1):
    """The naive model: a dictionary from series to (count, sum)."""
    old_count, old_sum = model.get(identity, (0, 0))
    model[identity] = (old_count + count, old_sum + amount)


def message_class(proto, name):
    """The class that Google's Protobuf library makes of a message."""
    described = subprocess.check_output(["protoc", f"-I{proto.parent}", "-o/dev/stdout", proto.name])
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(described).file)[name]


def read_topic(brokers, topic):
    """All the messages that it holds now."""
    settings = {"group.id": "unused", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": brokers, "enable.auto.commit": False, **settings})
    unread = set(consumer.list_topics(topic, PATIENCE_S).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, number, 0) for number in unread])
    messages = []
    while unread:
        message = consumer.poll(PATIENCE_S)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF
            unread.discard(message.partition())
        else:
            messages.append(message)
    consumer.close()
    return messages


class Process:
    def __init__(self, arguments, log_path):
        self.log_path = log_path
        self.expected_to_run = True
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait(self, status=0, timeout_s=PATIENCE_S):
        """Waits for that exit status, and returns what the process printed."""
        self.expected_to_run = False
        assert self.popen.wait(timeout_s) == status, self.log
        return self.log

    def signal(self, number):
        self.popen.send_signal(number)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait(-signal.SIGKILL)


class Pipeline:
    """`name` is that of the pipeline, its topic and its database."""

    def __init__(self, name, brokers, postgres, log_folder):
        self.name, self.brokers, self.postgres, self.log_folder = name, brokers, postgres, log_folder
        self.processes, self.other_topics = [], []
        self.database = psycopg.connect(postgres, autocommit=True)
        self.admin = AdminClient({"bootstrap.servers": brokers})
        self.producer = Producer({"bootstrap.servers": brokers, "partitioner": "murmur2_random"})
        self.delivery_errors = []

    def close(self):
        for process in self.processes:
            process.popen.kill()
            process.popen.wait()
            print(f"--- {process.log_path.name}\n{process.log[-4000:]}")
        self.processes.clear()
        self.database.close()
        if self.has_topic():
            self.delete_topic()
        for topic in self.other_topics:
            self.admin.delete_topics([topic])[topic].result()

    def wait_until(self, condition, poll_s=0.05):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            for process in self.processes:
                assert not process.expected_to_run or process.popen.poll() is None, process.log
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(poll_s)

    # Kafka

    def has_topic(self, name=None):
        return (name or self.name) in self.admin.list_topics(timeout=PATIENCE_S).topics

    def create_topic(self, partitions=1, config=None, name=None):
        topic = name or self.name
        self.admin.create_topics([NewTopic(topic, partitions, config=config or {})])[topic].result()
        self.other_topics += [name] if name else []
        self.wait_until(lambda: self.has_topic(topic))

    def delete_topic(self):
        self.admin.delete_topics([self.name])[self.name].result()
        self.wait_until(lambda: not self.has_topic())

    def delete_records_before(self, offset, partition=0):
        for request in self.admin.delete_records([TopicPartition(self.name, partition, offset)]).values():
            request.result()

    def send(self, values, key="app", time_ms=LAST_WEEK, partition=-1, flush=True):
        def on_delivery(error, _):
            if error:
                self.delivery_errors.append(error)

        for value in values:
            self.producer.produce(self.name, value, key, partition, on_delivery, timestamp=time_ms)
        if flush:
            self.flush()

    def flush(self):
        assert self.producer.flush(PATIENCE_S) == 0
        assert not self.delivery_errors

    def wait_for_members(self, count, partitions_each=1):
        """Waits until the group has settled on that many members, each with at least that many partitions."""

        def settled():
            request = self.admin.describe_consumer_groups([self.name], request_timeout=3)[self.name]
            if request.exception():
                return False
            group = request.result()
            owners = [it for it in group.members if len(it.assignment.topic_partitions) >= partitions_each]
            return group.state == ConsumerGroupState.STABLE and len(owners) == len(group.members) == count

        self.wait_until(settled, 0.1)

    # Programs

    def launch(self, program, *arguments):
        log_path = self.log_folder / f"{program}-{len(self.processes)}.log"
        self.processes.append(Process([BIN / program, *map(str, arguments)], log_path))
        return self.processes[-1]

    def address(self, **overrides):
        flags = {
            "brokers": self.brokers,
            "topic": self.name,
            "postgres": self.postgres,
            "pipeline": self.name,
        }
        return [word for flag, value in (flags | overrides).items() for word in (f"--{flag}", value)]

    def start(self, *options, format="dogstatsd", threads=1, session=SHORT_SESSION, **overrides):
        address = self.address(format=format, threads=threads, **overrides)
        return self.launch("windrow-aggregate", *address, *PATIENT_START, *session, *options)

    def run_to_end(self, *options, status=0, **overrides):
        return self.start("--until-end", *options, **overrides).wait(status)

    def resume(self, *options):
        return self.launch("windrow-admin", "resume", *self.address(), *PATIENT_START, *options)

    # Postgres

    def query(self, sql, *parameters):
        """Gives no rows until the schema exists."""
        try:
            return self.database.execute(sql, parameters or None).fetchall()
        except psycopg.errors.UndefinedTable:
            if self.database.execute("select to_regclass('windrow.metrics')").fetchone()[0]:
                return self.database.execute(sql, parameters or None).fetchall()
            return []

    def value(self, sql, *parameters):
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else 0

    def totals(self):
        """The view, in the shape of the naive model."""
        rows = self.query(
            "select (extract(epoch from window_start) * 1000)::bigint, key, name, tags, count, sum"
            " from windrow.metrics"
        )
        totals = {series(*row[:3], **row[3]): row[4:] for row in rows}
        assert len(totals) == len(rows), "the view holds a series and window twice"
        return totals

    def updates(self):
        return self.value("select coalesce(sum(count), 0) from windrow.metrics")

    def stored_rows(self):
        return self.value("select count(*) from windrow.window_rows")

    def progress(self):
        """How many offsets the checkpoints cover."""
        return self.value(
            "select coalesce(sum(greatest(next_offset, 0)), 0)::bigint from windrow.checkpoints"
        )

    def dead_letters(self):
        return self.query('select "offset", reason, payload from windrow.dead_letters order by 1, 3')

    def wait_for_totals(self, model):
        self.wait_until(lambda: self.updates() >= sum(count for count, _ in model.values()), 0.2)
        assert self.totals() == model
