"""What real StatsD clients put on the wire, one datagram to a record."""

import random
import socket
from datetime import timedelta

import pytest
from datadog.dogstatsd import DogStatsd
from harness import LAST_WEEK
from statsd import StatsClient


@pytest.fixture
def agent():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        yield listener


@pytest.fixture(autouse=True)
def every_sample_is_sent(monkeypatch):
    monkeypatch.setattr(random, "random", lambda: 0.0)
    monkeypatch.setattr("datadog.dogstatsd.base.random", lambda: 0.0)


def aggregate(pipeline, agent, format):
    pipeline.create_topic()
    with pytest.raises(BlockingIOError):
        while True:
            pipeline.send([agent.recv(65536)], flush=False)
    pipeline.flush()
    pipeline.run_to_end(format=format)
    assert pipeline.dead_letters() == []


def row(pipeline, name, columns):
    [values] = pipeline.query(f"select kind, {columns} from windrow.metrics where name = %s", name)
    return values


@pytest.mark.parametrize("buffered", [False, True])
def test_datadog_client(pipeline, agent, buffered):
    host, port = agent.getsockname()
    client = DogStatsd(
        host,
        port,
        constant_tags=["env:test"],
        container_id="abc123",
        disable_buffering=not buffered,
        disable_telemetry=True,
    )
    client.increment("hits", 5, tags=["peer:db1:5432", "canary", "role:b", "role:a"])
    client.decrement("hits", 2, tags=["role:a", "canary", "role:b", "peer:db1:5432"])
    client.increment("sampled", 2, sample_rate=0.25)
    client.count_with_timestamp("dated", 7, timestamp=LAST_WEEK // 1000 - 3600)
    for value in 2.5e9, -4:
        client.gauge("level", value)
    for value in range(1, 21):
        client.histogram("size", value)
        client.distribution("spread", value / 8, sample_rate=0.5)
        client.set("users", f"user{value % 7}")
    client.timing("latency", 12.5)
    client.event("Deploy", "two\nlines | and a bar", tags=["a:b"])
    client.service_check("database", DogStatsd.OK, message="fine")
    client.flush()
    client.close_socket()
    aggregate(pipeline, agent, "dogstatsd")

    tags = {"env": "test", "peer": "db1:5432", "canary": "", "role": ["a", "b"]}
    assert row(pipeline, "hits", "tags, count, sum") == ("counter", tags, 2, 3)
    assert row(pipeline, "sampled", "sum") == ("counter", 8)
    assert row(pipeline, "dated", "extract(epoch from window_start)") == ("counter", LAST_WEEK // 1000 - 3600)
    assert row(pipeline, "level", "min, max, last") == ("gauge", -4, 2.5e9, -4)
    assert row(pipeline, "size", "count, sum, min, max") == ("histogram", 20, 210, 1, 20)
    assert row(pipeline, "size", "windrow.quantile(sketch, 0.48)")[1] == pytest.approx(10, rel=0.01)
    assert row(pipeline, "spread", "count, sum") == ("histogram", 40, 52.5)
    assert row(pipeline, "users", "windrow.distinct_count(sketch)") == ("distinct", 7)
    assert row(pipeline, "latency", "sum") == ("histogram", 12.5)
    assert pipeline.value("select count(*) from windrow.metrics") == 8


def test_statsd_client(pipeline, agent):
    client = StatsClient(*agent.getsockname(), prefix="shop")
    client.incr("hits", 5)
    client.decr("hits", 2)
    client.incr("sampled", 2, rate=0.25)
    client.gauge("queue", 10)
    client.gauge("queue", 5, delta=True)
    client.gauge("queue", -3, delta=True)
    client.gauge("cold", 3)
    client.gauge("cold", -8)
    with client.pipeline() as batch:
        for value in range(1, 101):
            batch.timing("latency", timedelta(milliseconds=value))
            batch.set("users", value % 30)
    client.close()
    aggregate(pipeline, agent, "statsd")

    assert row(pipeline, "shop.hits", "count, sum") == ("counter", 2, 3)
    assert row(pipeline, "shop.sampled", "sum") == ("counter", 8)
    assert row(pipeline, "shop.queue", "min, max, last") == ("gauge", 10, 15, 12)
    assert row(pipeline, "shop.cold", "last") == ("gauge", -8)
    assert row(pipeline, "shop.latency", "count, sum") == ("histogram", 100, 5050)
    assert row(pipeline, "shop.latency", "windrow.quantile(sketch, 0.895)")[1] == pytest.approx(90, rel=0.01)
    assert row(pipeline, "shop.users", "windrow.distinct_count(sketch)") == ("distinct", 30)


def test_gauge_deltas_continue_after_a_restart(pipeline):
    pipeline.create_topic()
    for line in "queue:10|g", "queue:+5|g":
        pipeline.send([line])
        pipeline.run_to_end(format="statsd")
    assert row(pipeline, "queue", "last") == ("gauge", 15)
