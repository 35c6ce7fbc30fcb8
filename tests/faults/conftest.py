"""A test that crashes a server has its own; the others share those of tests/run."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("drill", "faults", "load")

from drill import Drill  # noqa: E402
from hosts import Postgres, give_to_owner  # noqa: E402


@pytest.fixture
def folder():
    """Unlike pytest's own, within the reach of the user that Postgres runs as."""
    path = Path(tempfile.mkdtemp(prefix="windrow-faults-"))
    give_to_owner(path)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def cleanup(folder):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def make_drill(brokers, postgres, cleanup, tmp_path):
    def show_logs(drill):
        for process in drill.processes:
            print(f"--- {process.log_path.name}\n{process.log[-4000:]}")

    def make(brokers=brokers, postgres=postgres):
        drill = Drill(brokers, postgres, tmp_path)
        cleanup.callback(show_logs, drill)
        cleanup.callback(drill.close)
        return drill

    return make


@pytest.fixture
def drill(make_drill):
    return make_drill()


@pytest.fixture
def own_postgres(folder, cleanup):
    server = Postgres(folder)
    cleanup.callback(server.kill)
    return server.start()


@pytest.fixture(scope="session")
def full_size():
    return os.environ.get("WINDROW_FULL_SIZE") == "true"
