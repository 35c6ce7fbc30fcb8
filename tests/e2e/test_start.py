"""A start that cannot succeed gives one clear message, soon."""

import socket

import pytest
from harness import LAST_WEEK, series
from psycopg.conninfo import conninfo_to_dict, make_conninfo


@pytest.fixture(params=["refusing", "silent"])
def dead_port(request):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if request.param == "silent":
            holder.listen()
        yield holder.getsockname()[1]


def failure_message(pipeline, **overrides):
    """With the default `start_timeout`, unlike `pipeline.start`."""
    log = pipeline.launch("windrow-aggregate", *pipeline.address(format="statsd", **overrides)).wait(1, 30)
    assert len(log.splitlines()) == 1, log
    assert conninfo_to_dict(overrides.get("postgres", pipeline.postgres))["password"] not in log
    return log


def test_unreachable_broker(pipeline, dead_port):
    assert f"127.0.0.1:{dead_port}" in failure_message(pipeline, brokers=f"127.0.0.1:{dead_port}")


def test_unreachable_database(pipeline, dead_port):
    pipeline.create_topic()
    assert str(dead_port) in failure_message(
        pipeline, postgres=make_conninfo(pipeline.postgres, port=dead_port)
    )


def test_missing_database(pipeline):
    pipeline.create_topic()
    assert "absent" in failure_message(pipeline, postgres=make_conninfo(pipeline.postgres, dbname="absent"))


def test_wrong_password(pipeline):
    pipeline.create_topic()
    postgres = make_conninfo(pipeline.postgres, password="not-the-secret")
    assert "password" in failure_message(pipeline, postgres=postgres)


def test_missing_topic(pipeline):
    message = failure_message(pipeline)
    assert pipeline.name in message and "topic" in message
    assert not pipeline.has_topic()


def test_processes_create_the_schema_at_once(pipeline):
    names = [f"{pipeline.name}_{n}" for n in range(6)]
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 7)
    for process in [pipeline.start("--until-end", pipeline=name) for name in names]:
        process.wait()
    rows = pipeline.query("select pipeline, count from windrow.metrics order by 1")
    assert rows == [(name, 7) for name in names]


def test_settings_come_from_a_file_as_editors_save_it(pipeline, tmp_path):
    path = tmp_path / "windrow.conf"
    path.write_bytes(b"\xef\xbb\xbf# Hourly\r\n\r\nwindow = 1h\r\n")
    pipeline.create_topic()
    pipeline.send(["hits:1|c"])
    pipeline.run_to_end("--config", path)
    assert pipeline.totals() == {series(LAST_WEEK - LAST_WEEK % 3_600_000, "app", "hits"): (1, 1)}
