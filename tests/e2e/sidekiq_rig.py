"""A Redis of the test's own, Sidekiq workers and bridges."""

import json
import os
import re
import subprocess

from demo.stage import free_port
from harness import BIN, PATIENT_START, ROOT, SHORT_SESSION, Process, now_ms

JOBS_RB = ROOT / "tests/e2e/sidekiq/jobs.rb"
PASSWORD, DATABASE = "s3cret p@ss/word", 3


class Rig:
    def __init__(self, pipeline, job_class):
        self.pipeline, self.job_class = pipeline, job_class
        self.port = free_port()
        self.url = f"redis://:s3cret%20p%40ss%2Fword@127.0.0.1:{self.port}/{DATABASE}"
        self.runs_path = pipeline.log_folder / "runs"
        self.runs_path.touch()
        self.wait_until = pipeline.wait_until
        self.start_redis()

    def launch(self, *command, **environment):
        processes = self.pipeline.processes
        log_path = self.pipeline.log_folder / f"{os.path.basename(command[0])}-{len(processes)}.log"
        variables = [f"{name}={value}" for name, value in environment.items()]
        processes.append(Process(["env", *variables, *map(str, command)], log_path))
        return processes[-1]

    def start_redis(self):
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--requirepass", PASSWORD]
        self.server = self.launch("redis-server", *options, "--dir", self.pipeline.log_folder)
        self.wait_until(lambda: "Ready to accept" in self.server.log)

    def empty_redis(self):
        self.server.kill()
        self.start_redis()

    def redis(self, *words):
        """The reply's lines."""
        command = ["redis-cli", "-p", self.port, "-n", DATABASE, "-e", *words]
        environment = os.environ | {"REDISCLI_AUTH": PASSWORD}
        return subprocess.check_output(map(str, command), env=environment, text=True).strip().splitlines()

    def memory(self, field="used_memory"):
        return int(re.search(rf"\b{field}:(\d+)", " ".join(self.redis("INFO", "memory")))[1])

    def queued(self, queue="default"):
        """Oldest first."""
        return [json.loads(job) for job in reversed(self.redis("LRANGE", f"queue:{queue}", 0, -1))]

    def scheduled(self):
        lines = self.redis("ZRANGE", "schedule", 0, -1, "WITHSCORES")
        return [(json.loads(job), float(score)) for job, score in zip(lines[::2], lines[1::2], strict=True)]

    def length(self, queue="default"):
        return int(self.redis("LLEN", f"queue:{queue}")[0])

    def job(self, *arguments, **fields):
        fields = {"class_name": "PlainJob", "args_json": json.dumps(arguments)} | fields
        return self.job_class(**fields).SerializeToString()

    def send(self, values, partition=-1, time_ms=None):
        self.pipeline.send(values, None, time_ms or now_ms(), partition)

    def bridge(self, *options, url=None, **environment):
        address = [*self.pipeline.address(), *(("--redis", url or self.url) if url != "" else ())]
        quick = [*SHORT_SESSION, "--set", "maintenance_interval=100ms", "--set", "window=200ms"]
        return self.launch(BIN / "windrow-sidekiq", *address, *PATIENT_START, *quick, *options, **environment)

    def push_all(self, *options):
        return self.bridge("--until-end", *options).wait()

    def worker(self, *queues, **environment):
        options = [word for queue in queues or ["default"] for word in ("-q", queue)]
        environment |= {"REDIS_URL": self.url, "RUNS": self.runs_path}
        return self.launch("sidekiq", "-r", JOBS_RB, "-c", 4, *options, **environment)

    def ruby(self, code):
        self.launch("ruby", "-r", JOBS_RB, "-e", code, REDIS_URL=self.url, ACTIVE_JOB=1).wait()

    def runs(self):
        return [json.loads(line) for line in self.runs_path.read_text().split("\n")[:-1]]

    def wait_for_runs(self, count):
        self.wait_until(lambda: self.runs_path.read_bytes().count(b"\n") >= count)

    def pushed(self):
        """How many offsets Redis's checkpoints cover."""
        name = self.pipeline.name
        keys = [key for key in self.redis("KEYS", f"windrow:{name}:{name}:*") if key.count(":") == 3]
        return sum(max(int(offset), 0) for key in keys for offset in self.redis("HGET", key, "next_offset"))

    def wait_for_notes(self, offsets, holds=lambda queues: True):
        """Until the notes cover that many offsets, and each one's `queues` is as wanted."""

        def are_taken():
            notes = self.pipeline.query("select greatest(next_offset, 0), queues from windrow_sidekiq.notes")
            return sum(note[0] for note in notes) == offsets and all(holds(note[1]) for note in notes)

        self.wait_until(are_taken)
