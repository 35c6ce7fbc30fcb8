"""windrow-ingest with clients that are slow or many, and with a broker that stops answering."""

import contextlib
import gzip
import os
import select
import signal
import subprocess
import sys

import pytest
from intake import BANK_KEY, Intake, finish, head, launch_ingest

LINE = b"hits:1|c"
MOCK_BROKER = """
import sys, confluent_kafka
client = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
[broker] = client.list_topics(sys.argv[1]).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def own_broker(pipeline):
    """librdkafka's mock, in a process that can be frozen."""
    command = [sys.executable, "-c", MOCK_BROKER, pipeline.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as broker:
        broker.address = broker.stdout.readline().strip()
        yield broker
        broker.kill()


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def readable(clients, wait_s=0):
    return select.select(clients, [], [], wait_s)[0]


def refuses_connections(intake):
    try:
        intake.open_socket().close()
    except ConnectionError:
        return True
    return False


def test_no_answer_comes_before_kafkas_and_a_stop_waits_for_it(pipeline, own_broker):
    options = ("--set", "ingest.ack_timeout=5m", "-X", "queue.buffering.max.messages=2")
    intake = Intake(pipeline, *options, brokers=own_broker.address)
    assert intake.post(LINE).status == 202
    freeze(own_broker)
    requests = {request.sock: request for request in [intake.begin(LINE) for _ in range(3)]}
    pipeline.wait_until(lambda: readable(requests))
    refusal = finish(requests.pop(readable(requests)[0]))
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1") and "full" in refusal.text

    idle = intake.open_socket()
    intake.process.signal(signal.SIGTERM)
    pipeline.wait_until(lambda: refuses_connections(intake))
    assert not readable(requests, 0.2)
    own_broker.send_signal(signal.SIGCONT)
    assert [finish(request).status for request in requests.values()] == [202, 202]
    assert "acknowledged=3 failed=0 refused=1" in intake.process.wait()
    idle.close()


def test_one_app_leaves_room_for_the_others(pipeline, own_broker):
    options = ("--set", "ingest.ack_timeout=5m", "--set", "http.body_memory=1MB")
    intake = Intake(pipeline, *options, brokers=own_broker.address)
    assert intake.post(LINE).status == 202
    freeze(own_broker)
    body = gzip.compress(LINE.ljust(90_000, b"\n"))
    requests = {
        request.sock: request for request in [intake.begin(body, Content_Encoding="gzip") for _ in range(20)]
    }
    pipeline.wait_until(lambda: len(readable(requests)) >= 15)
    others = [intake.begin(body, BANK_KEY, Content_Encoding="gzip") for _ in range(3)]
    assert not readable([request.sock for request in others], 0.2)
    own_broker.send_signal(signal.SIGCONT)
    assert sorted(finish(request).status for request in requests.values()) == [202] * 5 + [503] * 15
    assert [finish(request).status for request in others] == [202] * 3


def test_it_exits_when_kafka_takes_nothing_more_from_it(pipeline):
    """With this property, a record that the broker refuses is fatal to librdkafka."""
    pipeline.create_topic(config={"max.message.bytes": "1000"})
    intake = Intake(pipeline, "-X", "enable.gapless.guarantee=true", "-X", "compression.codec=none")
    assert intake.post(LINE).status == 202
    assert intake.post(LINE * 1000).status in (413, 503)
    log = intake.process.wait(1)
    assert "acknowledged=1 failed=1" in log and "start it again" in log


def test_a_silent_kafka_gives_503_until_it_is_back(pipeline, own_broker):
    intake = Intake(pipeline, "--set", "ingest.ack_timeout=1s", brokers=own_broker.address)
    pipeline.wait_until(lambda: intake.post(LINE).status == 202)
    freeze(own_broker)
    intake.begin(LINE).close()
    answer = intake.post(LINE)
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
    own_broker.send_signal(signal.SIGCONT)
    pipeline.wait_until(lambda: intake.post(LINE).status == 202)
    intake.process.stop()


def test_clients_that_drip_or_idle_are_cut_off(pipeline):
    pipeline.create_topic()
    intake = Intake(pipeline, "--set", "http.request_timeout=300ms", "--set", "http.idle_timeout=600ms")
    whole = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"
    beginnings = [
        b"POST /",
        b"POST / HTTP/1.1\r\nHost: ",
        head(9999),
        head(9999, "wrong-key"),
        whole + b"GET /",
    ]
    dripping = [intake.open_socket(beginning) for beginning in beginnings]
    clients = [*dripping, intake.open_socket(), intake.open_socket(whole)]

    def all_are_closed():
        for client in list(clients):
            with contextlib.suppress(ConnectionError):
                if client in dripping:
                    client.send(b"a")
                if not readable([client]) or client.recv(1000):
                    continue
            clients.remove(client)
            client.close()
        return not clients

    pipeline.wait_until(all_are_closed)
    assert "acknowledged=0" in intake.process.stop()


def test_many_large_bodies_share_a_bounded_memory(pipeline):
    pipeline.create_topic()
    intake = Intake(pipeline, "--set", "http.body_memory=4MiB", "--set", "http.request_timeout=5m")
    body = LINE.ljust(900_000, b"\n")
    clients = [intake.open_socket(head(len(body)) + body[:-1]) for _ in range(150)]
    statuses = []
    for client in clients:
        with client:
            client.sendall(body[-1:])
            statuses.append(int(client.recv(100).split()[1]))
    assert set(statuses) <= {202, 503} and statuses.count(503) > 50
    assert [intake.post(body).status for _ in range(6)] == [202] * 6


def test_connections_past_the_limit_are_closed_and_a_taken_port_is_named(pipeline):
    pipeline.create_topic()
    intake = Intake(pipeline, "--set", "http.max_connections=3", "--set", "http.idle_timeout=5m")
    held = [intake.connect() for _ in range(3)]
    for connection in held:
        connection.request("GET", "/health")
        assert connection.getresponse().read() == b"ok\n"
    with pytest.raises(ConnectionError):
        intake.post(LINE)
    assert "cannot listen on" in launch_ingest(pipeline, listen=intake.port).wait(1)
    held.pop().close()

    def is_served():
        with contextlib.suppress(ConnectionError):
            return intake.post(LINE).status == 202

    pipeline.wait_until(is_served)
