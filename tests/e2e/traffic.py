"""Streams of counters, each with the naive model of its result."""

import subprocess
import threading

from harness import BIN, add, now_ms, series, sleep_until, window_of


def fill(pipeline, model, first, count, late_percent=0):
    """Sends a slice of the seeded stream of fill.c, to a topic of 8 partitions."""
    arguments = [BIN / "e2e_fill", pipeline.brokers, pipeline.name, *map(str, (first, count, late_percent))]
    for line in subprocess.check_output(arguments, text=True).splitlines():
        window_ms, key, route, updates, total = line.split()
        add(model, series(int(window_ms), key, "hits", route=route), int(total), int(updates))


class LiveTraffic:
    """Sends ordered records to every partition, 10 a second and series, during a `with` block.

    They are dated a little ahead, so that none is late even when a busy machine delays the sender.
    """

    LEAD_MS = 2000

    def __init__(self, pipeline, partitions, window_ms):
        self.pipeline, self.partitions, self.window_ms = pipeline, partitions, window_ms
        self.model = {}
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.send_all)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()
        self.pipeline.flush()

    def send_all(self):
        tick = 0
        while not self.done.is_set():
            tick += 1
            time_ms = now_ms() + self.LEAD_MS
            for partition in range(self.partitions):
                key = f"app{partition}"
                lines = [f"hits:{tick}|c|#route:{route}" for route in "abc"]
                self.pipeline.send(lines, key, time_ms, partition, flush=False)
                for route in "abc":
                    add(
                        self.model, series(window_of(time_ms, self.window_ms), key, "hits", route=route), tick
                    )
            sleep_until(time_ms - self.LEAD_MS + 100)
