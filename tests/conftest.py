"""Each test gets its own database, topic name and consumer group, so that tests can run side by side."""

import os
import subprocess
import sys
import uuid

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

pytest.register_assert_rewrite("harness")

from harness import BIN, ROOT, Pipeline, message_class  # noqa: E402


def server(variable):
    if variable not in os.environ:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{variable} is not set; see tests/run")
    return os.environ[variable]


@pytest.fixture(scope="session")
def brokers():
    return server("WINDROW_BROKERS")


@pytest.fixture(scope="session")
def postgres():
    return server("WINDROW_POSTGRES")


@pytest.fixture
def pipeline(brokers, postgres, tmp_path):
    name = f"e2e_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"create database {name}")
        pipeline = Pipeline(name, brokers, make_conninfo(postgres, dbname=name), tmp_path)
        yield pipeline
        pipeline.close()
        admin.execute(f"drop database {name} with (force)")


@pytest.fixture(scope="session")
def metrics_message():
    return message_class(ROOT / "lib/codec/metrics.proto", "windrow.Metrics")


@pytest.fixture
def run_demo(brokers, postgres, tmp_path):
    """Runs examples/NAME/demo on the tests' servers and programs, and returns what it printed."""

    def run(name):
        environment = os.environ | {
            "WINDROW_BIN": str(BIN.resolve()),
            "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        }
        command = [ROOT / "examples" / name / "demo", "--existing"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
