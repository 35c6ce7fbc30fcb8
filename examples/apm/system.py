"""The whole pipeline on a stage: intake, Kafka, windrow-apm, the bridge, Redis and a Ruby worker."""

import http.client
import json
import secrets
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from demo.stage import PATIENCE_S, SHORT_SESSION, Program, Stage, free_port

from apm.model import Payload, Settings, encode

WORKER = Path(__file__).with_name("worker.rb")


class System:
    def __init__(self, stage: Stage, apps: Iterable[str], partitions: int) -> None:
        self.stage = stage
        self.payloads_topic = stage.create_topic(f"{stage.name}.payloads", partitions)
        self.jobs_topic = stage.create_topic(f"{stage.name}.sidekiq_out")
        self.api_keys = {app: secrets.token_hex(12) for app in apps}
        self.keys_file, self.alert_log = stage.folder / "keys", stage.folder / "alerts.jsonl"
        self.keys_file.write_text("".join(f"{key} {app}\n" for app, key in self.api_keys.items()))
        self.alert_log.touch()
        self.http_port, self.redis_port = free_port(), free_port()
        self.redis_password = secrets.token_hex(12)
        self.redis_url = f"redis://:{self.redis_password}@127.0.0.1:{self.redis_port}/0"

    def start_sidekiq(self) -> None:
        options = ["--bind", "127.0.0.1", "--port", self.redis_port, "--requirepass", self.redis_password]
        self.stage.start("redis-server", *options, "--save", "")
        self.stage.wait_for_port(self.redis_port)
        environment = {"REDIS_URL": self.redis_url, "ALERT_LOG": str(self.alert_log)}
        # With one thread, jobs run in the order of their queue.
        self.stage.start("sidekiq", "--require", WORKER, "--concurrency", 1, **environment)

    def start_ingest(self) -> Program:
        options = ["--topic", self.payloads_topic, "--format", "protobuf", "--keys", self.keys_file]
        address = ["--brokers", self.stage.brokers, "--listen", self.http_port]
        program = self.stage.start("windrow-ingest", *address, *options)
        self.stage.wait_for_port(self.http_port)
        return program

    def _start_consumer(self, name: str, topic: str, *options: object) -> Program:
        servers = ["--brokers", self.stage.brokers, "--postgres", self.stage.postgres, *SHORT_SESSION]
        pipeline = ["--topic", topic, "--pipeline", f"{self.stage.name}.{name}"]
        return self.stage.start(f"windrow-{name}", *servers, *pipeline, *options)

    def start_apm(self, *options: object) -> Program:
        own = ["--alert-topic", self.jobs_topic, "--threads", 1, "--set", "checkpoint_interval=200ms"]
        return self._start_consumer("apm", self.payloads_topic, *own, *options)

    def start_bridge(self, *options: object) -> Program:
        return self._start_consumer("sidekiq", self.jobs_topic, "--redis", self.redis_url, *options)

    def create_tables(self, settings: Mapping[str, Settings]) -> None:
        """With the usual grace, this run would close all past windows, and what follows would be late."""
        self.start_apm("--until-end", "--grace", "7d").wait()
        for app, its in settings.items():
            sql = "insert into apm.settings (app, slow_ms, ignored_actions) values (%s, %s, %s)"
            self.stage.query(sql, app, its.slow_ms, list(its.ignored_actions))

    def try_post(self, payload: Payload) -> bool:
        """Whether the intake acknowledged it."""
        connection = http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=PATIENCE_S)
        try:
            headers = {"Authorization": f"Bearer {self.api_keys[payload.app]}"}
            connection.request("POST", "/", encode(payload.transactions), headers)
            return connection.getresponse().status == 202
        except OSError, http.client.HTTPException:
            return False
        finally:
            connection.close()

    def alerts_run(self) -> list[dict[str, Any]]:
        """The argument of each run of the Ruby job."""
        return [json.loads(line) for line in self.alert_log.read_text().split("\n")[:-1]]

    def work_off_jobs(self) -> None:
        """Has Ruby run all that is in Kafka, so that a repeat would show. Stop the bridge first."""
        self.start_bridge("--until-end").wait()
        last = {
            "class": "AlertJob",
            "args": [{"last": True}],
            "jid": secrets.token_hex(12),
            "queue": "default",
        }
        command = ["redis-cli", "-p", str(self.redis_port), "--no-auth-warning", "-a", self.redis_password]
        subprocess.run(
            [*command, "lpush", "queue:default", json.dumps(last)], check=True, capture_output=True
        )
        self.stage.wait_until("Sidekiq's queue to empty", lambda: {"last": True} in self.alerts_run())
        kept = [alert for alert in self.alerts_run() if "last" not in alert]
        self.alert_log.write_text("".join(f"{json.dumps(alert)}\n" for alert in kept))
