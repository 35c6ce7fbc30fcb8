"""windrow-ingest as its clients see it, and what it leaves in Kafka."""

import http.client
import re
import socket
from collections import namedtuple

from harness import PATIENCE_S, read_topic

SHOP_KEY, BANK_KEY = "shop-key-7f3a", "bank-key-91c4"
KEYS = f"{SHOP_KEY} shop\n{BANK_KEY} bank\n"
PATIENT = [f"--set={name}=45s" for name in ("start_timeout", "ingest.ack_timeout", "http.request_timeout")]

Answer = namedtuple("Answer", "status headers text")


def launch_ingest(pipeline, *options, keys=KEYS, **overrides):
    flags = {"brokers": pipeline.brokers, "topic": pipeline.name, "format": "statsd", "listen": 0}
    if keys is not None:
        flags["keys"] = pipeline.log_folder / "keys"
        flags["keys"].write_bytes(keys.encode() if isinstance(keys, str) else keys)
    words = [word for flag, value in (flags | overrides).items() for word in (f"--{flag}", value)]
    return pipeline.launch("windrow-ingest", *words, *PATIENT, *options)


class Intake:
    def __init__(self, pipeline, *options, **overrides):
        self.process = launch_ingest(pipeline, *options, **overrides)
        self.keys_file = pipeline.log_folder / "keys"
        pipeline.wait_until(lambda: "listening on" in self.process.log)
        self.port = int(re.search(r"listening on http://127\.0\.0\.1:(\d+)", self.process.log)[1])

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)

    def begin(self, body, key=SHOP_KEY, path="/", method="POST", **headers):
        """Sends a request and returns its connection, for `finish`."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection = self.connect()
        connection.request(method, path, body, headers | ({"Authorization": f"Bearer {key}"} if key else {}))
        return connection

    def post(self, body, *arguments, **options):
        return finish(self.begin(body, *arguments, **options))

    def open_socket(self, first_bytes=b""):
        client = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        client.sendall(first_bytes)
        return client


def finish(connection):
    response = connection.getresponse()
    answer = Answer(response.status, response.headers, response.read().decode())
    connection.close()
    return answer


def head(size, key=SHOP_KEY, more=""):
    lines = f"POST / HTTP/1.1\r\nHost: a\r\nX-Api-Key: {key}\r\nContent-Length: {size}\r\n{more}\r\n"
    return lines.encode()


def keys_and_values(pipeline, topic=None):
    return [
        (record.key().decode(), record.value())
        for record in read_topic(pipeline.brokers, topic or pipeline.name)
    ]
