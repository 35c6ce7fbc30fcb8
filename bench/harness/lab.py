"""The build and the servers that every benchmark shares."""

import contextlib
import functools
import os
import shlex
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .process import run_to_end

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-bench"
SERVERS = str(ROOT / "tests/servers")
# The default of windrow-aggregate, given to every other contender too.
THREADS = min(len(os.sched_getaffinity(0)), 4)
POSTGRES_SETTINGS = ["shared_buffers=1GB", "max_wal_size=16GB", "track_commit_timestamp=on"]
# Off, except for the connections of a benchmark that counts statements.
POSTGRES_SETTINGS += ["shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track=none"]
# Long enough for a process's threads to join their group together, as with the usual 3 s.
KAFKA_SETTING = "group.initial.rebalance.delay.ms=100"
COLUMNS = "window_ms bigint, series text, count bigint, sum float8, min float8, max float8, last float8"


@functools.cache
def configure() -> None:
    run_to_end(["cmake", "-S", str(ROOT), "-B", str(BUILD), "-G", "Ninja", "-DWINDROW_BENCH=ON"])


@functools.cache
def program(name: str) -> str:
    """Builds the program, once, and returns its path."""
    configure()
    run_to_end(["cmake", "--build", str(BUILD), "--target", name])
    return str(BUILD / "bin" / name)


@functools.cache
def peers_classpath() -> str:
    pom, jars, classes = ROOT / "bench/peers/pom.xml", BUILD / "peers/jars", BUILD / "peers/classes"
    sources = list(pom.parent.glob("src/**/*.java"))
    built = BUILD / "peers/built"
    built_at = built.stat().st_mtime if built.exists() else 0
    if pom.stat().st_mtime > built_at:
        shutil.rmtree(jars, ignore_errors=True)
        run_to_end(
            ["mvn", "-q", "-B", "-f", str(pom), "dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        )
    if max(path.stat().st_mtime for path in [pom, *sources]) > built_at:
        run_to_end(
            [
                "javac",
                "--release",
                "25",
                "-proc:none",
                "-d",
                str(classes),
                "-cp",
                f"{jars}/*",
                *map(str, sources),
            ]
        )
        built.touch()
    return f"{classes}:{jars}/*"


def fresh_name(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


@dataclass(frozen=True)
class Lab:
    folder: Path
    brokers: str
    postgres: str

    def psql(self, *commands: str) -> list[str]:
        options = ["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", "SET client_min_messages = warning"]
        return ["psql", self.postgres, *options, *(f"--command={command}" for command in commands)]

    def sql(self, *commands: str) -> str:
        return "\n".join(line.text for line in run_to_end(self.psql(*commands)).lines).strip()

    def jdbc_url(self) -> str:
        fields = dict(field.split("=", 1) for field in self.postgres.split())
        return "jdbc:postgresql://{host}:{port}/{dbname}?user={user}&password={password}".format(**fields)

    def empty_database(self) -> None:
        """Every run starts from no rows and a fresh checkpoint, so none pays for the one before."""
        self.sql(
            "DROP SCHEMA IF EXISTS windrow CASCADE",
            "DROP TABLE IF EXISTS peer_rows, warm_up_rows, copied_rows",
            f"CREATE TABLE peer_rows ({COLUMNS}, sketch bytea, PRIMARY KEY (window_ms, series))",
            'ALTER TABLE peer_rows ALTER series TYPE text COLLATE "C"',
            "CREATE TABLE warm_up_rows (LIKE peer_rows INCLUDING ALL)",
            "CHECKPOINT",
        )


@contextlib.contextmanager
def open_lab(kept: Path | None) -> Iterator[Lab]:
    """Starts the servers. Those in `kept` may already run, and are left running."""
    folder = kept.resolve() if kept else Path(tempfile.mkdtemp(prefix="windrow-bench-"))
    try:
        settings = [word for setting in POSTGRES_SETTINGS for word in ("--postgres-set", setting)]
        settings += ["--kafka-set", KAFKA_SETTING]
        printed = subprocess.check_output([SERVERS, "start", str(folder), *settings], text=True)
        exports = dict(word.split("=", 1) for word in shlex.split(printed) if word != "export")
        yield Lab(folder, exports["WINDROW_BROKERS"], exports["WINDROW_POSTGRES"])
    finally:
        if not kept:
            subprocess.run([SERVERS, "kill", str(folder)], check=True)
            shutil.rmtree(folder)
