"""The servers and programs of one run of a demo. None outlives it, even if it is killed."""

import contextlib
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import psycopg
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from psycopg.conninfo import make_conninfo

from .story import Failure, say, step

SERVERS = Path(__file__).resolve().parents[2] / "tests/servers"
PATIENCE_S = 120
# A killed member's partitions move on only when its session expires.
SHORT_SESSION = ("-X", "session.timeout.ms=2000", "-X", "heartbeat.interval.ms=200")


def free_port() -> int:
    """Below the ephemeral range, so that no client takes it while its program restarts."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Program:
    def __init__(self, command: list[str], log_path: Path, environment: dict[str, str]) -> None:
        self.name, self.log_path = Path(command[0]).name, log_path
        self.expected_to_run = True
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=log_path.parent,
                env=os.environ | environment,
                start_new_session=True,
            )

    @property
    def log(self) -> str:
        """Its standard output and error so far."""
        return self.log_path.read_text(errors="replace")

    def failure(self) -> Failure:
        return Failure(f"{self.name} exited with {self.popen.returncode}:\n{self.log[-2000:]}")

    def wait(self) -> str:
        """Waits for it to exit with 0, and returns its log."""
        self.expected_to_run = False
        if self.popen.wait(PATIENCE_S) != 0:
            raise self.failure()
        return self.log

    def stop(self) -> str:
        self.popen.terminate()
        return self.wait()

    def kill(self) -> None:
        self.expected_to_run = False
        self.popen.kill()
        self.popen.wait()


class Stage:
    """`name` is the database's. It is unique, so start the names of topics and pipelines with it."""

    def __init__(self, name: str, folder: Path, brokers: str, postgres: str) -> None:
        self.name, self.folder, self.brokers, self.postgres = name, folder, brokers, postgres
        self.database = psycopg.connect(postgres, autocommit=True)
        self._admin = AdminClient({"bootstrap.servers": brokers, "log_level": 0})
        self._programs: list[Program] = []

    def close(self) -> None:
        for program in self._programs:
            program.kill()
        self.database.close()

    def topics(self) -> list[str]:
        return [name for name in self._admin.list_topics(timeout=PATIENCE_S).topics if self.name in name]

    def create_topic(self, topic: str, partitions: int = 1) -> str:
        self._admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        self.wait_until(
            f"the topic {topic}", lambda: topic in self._admin.list_topics(timeout=PATIENCE_S).topics
        )
        return topic

    def delete_topics(self) -> None:
        for topic in self.topics():
            self._admin.delete_topics([topic])[topic].result()

    def start(self, program: str, *arguments: object, **environment: str) -> Program:
        """Starts one of windrow's programs, or else one on the PATH. Call it on the main thread."""
        if program.startswith("windrow-"):
            program = os.path.abspath(Path(os.environ["WINDROW_BIN"], program))
        log_path = self.folder / f"{len(self._programs)}.log"
        self._programs.append(Program([program, *map(str, arguments)], log_path, environment))
        return self._programs[-1]

    def wait_until(self, what: str, condition: Callable[[], object], poll_s: float = 0.1) -> None:
        """Fails early if a program ends that was not waited for, stopped or killed."""
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            running = [program for program in self._programs if program.expected_to_run]
            for program in running:
                if program.popen.poll() is not None:
                    raise program.failure()
            if time.monotonic() > deadline:
                logs = (f"--- {program.name}\n{program.log[-1000:]}" for program in running)
                raise Failure("\n".join([f"waited in vain for {what}", *logs]))
            time.sleep(poll_s)

    def wait_for_port(self, port: int) -> None:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_until(f"a server on port {port}", listens, 0.02)

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Gives no rows for a statement that has none, or while its tables do not exist."""
        try:
            cursor = self.database.execute(sql, parameters or None)
        except psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName:
            if not sql.lstrip().lower().startswith(("select", "with")):
                raise
            return []
        return cursor.fetchall() if cursor.description else []

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A janitor removes it and its servers when its input closes, which even kill -9 brings about."""
    folder = tempfile.mkdtemp(prefix="windrow-demo-")
    janitor = ["sh", "-c", 'read -r _; flock "$1" "$0" kill "$1"; rm -rf "$1"', str(SERVERS), folder]
    with subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(folder)


def start_servers(folder: Path) -> dict[str, str]:
    step("Starting a throwaway Kafka and Postgres")
    # Ctrl-C does not reach it, and its lock holds the janitor off, so no half-started server is missed.
    command = ["flock", "--close", str(folder), str(SERVERS), "start", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as starter:
        assert starter.stdout
        printed = starter.stdout.read()
    if starter.returncode != 0:
        raise Failure("the servers did not start")
    return dict(word.split("=", 1) for word in shlex.split(printed) if word != "export")


@contextlib.contextmanager
def open_stage() -> Iterator[Stage]:
    name = f"demo_{uuid.uuid4().hex[:8]}"
    with scratch_folder() as folder, contextlib.ExitStack() as cleanup:
        existing = "WINDROW_BROKERS" in os.environ
        servers = dict(os.environ) if existing else start_servers(folder)
        postgres = servers["WINDROW_POSTGRES"]
        admin = cleanup.enter_context(psycopg.connect(postgres, autocommit=True))
        admin.execute(f"create database {name}")
        cleanup.callback(admin.execute, f"drop database {name} with (force)")
        stage = Stage(name, folder, servers["WINDROW_BROKERS"], make_conninfo(postgres, dbname=name))
        if existing:
            cleanup.callback(stage.delete_topics)
        cleanup.callback(stage.close)
        yield stage


def perform(story: Callable[[Stage], None]) -> NoReturn:
    """Runs a demo, and exits 0 if it returns."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        with open_stage() as stage:
            story(stage)
    except Failure as failure:
        sys.exit(f"\nFAILED: {failure}")
    print()
    say("All is as it should be.")
    sys.exit(0)
