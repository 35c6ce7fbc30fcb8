"""Running as a service: secrets, the systemd unit, and the daemon example."""

import re
import shlex
import shutil
import signal
import subprocess

import pytest
from harness import BIN, LAST_WEEK, ROOT, series
from monitoring import parse

UNIT = ROOT / "docs/windrow-aggregate@.service"


def settings(pipeline, *more):
    lines = [f"brokers={pipeline.brokers}", f"topic={pipeline.name}", f"pipeline={pipeline.name}"]
    return "\n".join([*lines, "start_timeout=60s", *more])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    copy = tmp_path / "windrow-aggregate@web.service"
    copy.write_text(UNIT.read_text().replace("ExecStart=", f"ExecStart={BIN.resolve()}/"))
    done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "windrow" not in done.stderr


def test_the_command_of_the_unit_reads_its_credentials(pipeline, tmp_path):
    pipeline.create_topic()
    pipeline.send(["hits:2|c"])
    (tmp_path / "settings").write_text(settings(pipeline, "format=statsd", "until_end=true"))
    (tmp_path / "postgres").write_bytes(f"\ufeff{pipeline.postgres}\r\n".encode())
    command = re.search("^ExecStart=(.*)", UNIT.read_text(), re.MULTILINE)[1]
    pipeline.launch(*(word.replace("%d", str(tmp_path)) for word in shlex.split(command))).wait()
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (1, 2)}


def test_the_daemon_reloads_reports_and_stops(pipeline, tmp_path, monkeypatch):
    def write_settings(*more):
        path.write_text(settings(pipeline, "postgres_env=DATABASE", "checkpoint_interval=50ms", *more))

    path = tmp_path / "settings"
    monkeypatch.setenv("DATABASE", pipeline.postgres)
    write_settings()
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 5)
    daemon = pipeline.launch("windrow-daemon", path)
    pipeline.wait_until(lambda: "<6>ready" in daemon.log and pipeline.progress() == 5)

    write_settings("window=soon")
    daemon.signal(signal.SIGHUP)
    pipeline.wait_until(lambda: f"<3>{path}:7: window" in daemon.log)
    write_settings("window=10s")
    daemon.signal(signal.SIGHUP)
    pipeline.wait_until(lambda: "<6>reloaded" in daemon.log)
    pipeline.send(["hits:1|c"] * 3, time_ms=LAST_WEEK + 70_000)
    hits = {series(LAST_WEEK, "app", "hits"): (5, 5), series(LAST_WEEK + 70_000, "app", "hits"): (3, 3)}
    pipeline.wait_for_totals(hits)

    def reports_the_new_pipeline():
        daemon.signal(signal.SIGUSR1)
        pages = daemon.log.split("# HELP windrow_build_info")
        return ("windrow_records_total", {"pipeline": pipeline.name}, 3) in parse(pages[-1])

    pipeline.wait_until(reports_the_new_pipeline, 0.2)
    assert "<6>stopped" in daemon.stop()


def test_the_daemon_exits_when_its_pipeline_fails(pipeline, tmp_path):
    (tmp_path / "settings").write_text(settings(pipeline, f"postgres={pipeline.postgres}"))
    log = pipeline.launch("windrow-daemon", tmp_path / "settings").wait(1)
    assert re.search("^<3>.*does not exist", log, re.MULTILINE)
