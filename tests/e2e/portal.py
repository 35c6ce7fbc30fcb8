"""windrow-targeting with the sample loaded."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlencode

from harness import PATIENCE_S, PATIENT_START, ROOT


class Portal:
    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.load(**json.loads((ROOT / "examples/targeting/sample.json").read_text()))

    def load(self, **lists):
        path = self.pipeline.log_folder / "portal.json"
        path.write_text(json.dumps(lists))
        self.pipeline.launch("windrow-targeting", "load", "--postgres", self.pipeline.postgres, path).wait()

    def serve(self, *options, max_wait_ms=600_000, topic_config=None, **servers):
        pipeline = self.pipeline
        pipeline.create_topic(4, topic_config)
        servers = {
            "postgres": pipeline.postgres,
            "brokers": pipeline.brokers,
            "topic": pipeline.name,
        } | servers
        address = [f"--{name}={value}" for name, value in servers.items()]
        patience = ["--max-wait-ms", max_wait_ms, *PATIENT_START]
        self.server = pipeline.launch(
            "windrow-targeting", "serve", *address, *patience, "--listen", 0, *options
        )
        pipeline.wait_until(
            lambda: ("listening" if "--no-preload" in options else "preloaded") in self.server.log
        )
        self.address = re.search(r"listening on http://(\S+)", self.server.log)[1]

    def ask(self, path, method="GET", **parameters):
        connection = HTTPConnection(self.address, timeout=PATIENCE_S)
        try:
            connection.request(method, f"{path}?{urlencode(parameters)}")
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def decide(self, page, user=""):
        return json.loads(self.ask("/decide", page=page, user=user).body)["content_id"]

    def flood(self, path, count):
        """Sends the requests without waiting for answers in between, and returns how many got a 200."""
        host, port = self.address.split(":")
        request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\n"
        with socket.create_connection((host, port), PATIENCE_S) as client, ThreadPoolExecutor(1) as pool:
            pool.submit(
                client.sendall,
                (f"{request}\r\n" * (count - 1) + f"{request}Connection: close\r\n\r\n").encode(),
            )
            return b"".join(iter(lambda: client.recv(1 << 16), b"")).count(b"HTTP/1.1 200")

    def stats(self):
        return json.loads(self.ask("/stats").body)
