"""A program's monitor, as Prometheus sees it."""

import json
import os
import re
import shutil
import subprocess
import sys
from http.client import HTTPConnection

from harness import PATIENCE_S

MONITOR = ("--monitor", 0)


def promtool(*arguments, text=None):
    program = shutil.which("promtool", path=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    assert program, "no promtool: run tests/install test"
    done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def parse(page):
    """(name, labels, value) for each sample."""
    samples = re.findall(r"^(\w+)(\{.*\})? (\S+)$", page, re.MULTILINE)
    assert len({sample[:2] for sample in samples}) == len(samples), "a series is there twice"
    pair = r'(\w+)=("(?:[^"\\]|\\.)*")'
    return [
        (name, {label: json.loads(text) for label, text in re.findall(pair, labels)}, float(value))
        for name, labels, value in samples
    ]


class Monitor:
    def __init__(self, pipeline, process):
        self.pipeline, self.process = pipeline, process
        pipeline.wait_until(lambda: "monitoring on" in process.log)
        self.address = re.search(r"monitoring on http://(127\.0\.0\.1:\d+)", process.log)[1]

    def get(self, path):
        connection = HTTPConnection(self.address, timeout=PATIENCE_S)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def await_answer(self, status, reason=""):
        def has_come():
            answer = self.get("/ready")
            return answer[0] == status and reason in answer[1]

        self.pipeline.wait_until(has_come)
        assert self.get("/health") == (200, "ok\n")

    def values(self, name, **labels):
        samples = parse(self.get("/metrics")[1])
        return [value for its, has, value in samples if its == name and labels.items() <= has.items()]

    def await_values(self, name, values, **labels):
        self.pipeline.wait_until(lambda: self.values(name, **labels) == values)

    def check_page(self):
        status, page = self.get("/metrics")
        assert status == 200
        promtool("check", "metrics", text=page)
        return page
