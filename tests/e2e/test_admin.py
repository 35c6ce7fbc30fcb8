"""windrow-admin's commands that only look, and migrate."""

import json
import re
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from harness import BIN, LAST_WEEK, PATIENCE_S, PATIENT_START, ROOT, read_topic, series
from psycopg.conninfo import make_conninfo

HOSTILE = "a'b\"\\ \x1b[2J\u009b\u202eé"


def command(pipeline, name, *arguments):
    return [
        BIN / "windrow-admin",
        name,
        *PATIENT_START,
        *map(str, arguments),
        "--postgres",
        pipeline.postgres,
    ]


def run(words, status=0, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert not re.search("[\x00-\x09\x0b-\x1f\x80-\x9f\u202e]", done.stdout + done.stderr)
    return done.stderr if status else done.stdout


def admin(pipeline, *arguments, status=0):
    """Its output, or after a failure its message."""
    return run(command(pipeline, *arguments), status, stdin=subprocess.DEVNULL)


def status_of(pipeline, *options):
    return json.loads(admin(pipeline, "status", "--json", *options))["pipelines"]


def wait_until_stopped(pipeline):
    """A process may end a moment before Kafka and Postgres have noticed."""
    pipeline.wait_until(
        lambda: (
            not any(
                it["running"]
                for it in status_of(pipeline) + status_of(pipeline, "--brokers", pipeline.brokers)
            )
        )
    )


def moment(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC)


def test_status_names_the_owner_and_the_true_lag(pipeline):
    kafka = ("--brokers", pipeline.brokers)
    assert "no windrow schema" in admin(pipeline, "status", status=1)
    pipeline.create_topic(2)
    pipeline.send(["hits:1|c"] * 7 + ["bad"], partition=0)
    process = pipeline.start("--set", "checkpoint_interval=20ms")
    pipeline.wait_until(lambda: pipeline.progress() == 8)
    pipeline.wait_until(lambda: pipeline.value("select count(owner) from windrow.checkpoints") == 2)
    owner = f"windrow {process.popen.pid}@{socket.gethostname()}"[:63]
    for options in (), kafka:
        (shown,) = status_of(pipeline, *options)
        assert shown["running"] and [it["owner"] for it in shown["partitions"]] == [owner] * 2
    assert shown["lag"] == 0 and shown["dead_letters"] == 1 and shown["partitions"][0]["member"]

    process.stop()
    pipeline.send(["hits:1|c"] * 5, partition=0)
    pipeline.send(["hits:1|c"] * 3, partition=1)
    wait_until_stopped(pipeline)
    (shown,) = status_of(pipeline, *kafka)
    assert [(it["owner"], it["lag"]) for it in shown["partitions"]] == [(None, 5), (None, 3)]
    stored = pipeline.query("select watermark, committed_at from windrow.checkpoints where partition = 0")[0]
    for name, time in zip(("watermark", "last_flush"), stored, strict=True):
        assert abs(datetime.fromisoformat(shown["partitions"][0][name]) - time) < timedelta(milliseconds=1)
    text = admin(pipeline, "status", *kafka)
    assert "not running, lag 8" in text and re.search(rf"0 +none \(was {owner}\) +8 +13 +5 ", text)

    pipeline.database.execute("select windrow.register_pipeline(%s, '{gone}', '{1000}', '{0}')", [HOSTILE])
    assert {it["pipeline"] for it in status_of(pipeline)} == {HOSTILE, pipeline.name}
    assert len(status_of(pipeline, "--pipeline", pipeline.name)) == 1
    pipeline.delete_records_before(10)
    assert "windrow-admin resume" in admin(pipeline, "status", *kafka)
    assert pipeline.name in admin(pipeline, "status", "--pipeline", "other", status=1)
    wrong_protocol = ("-X", "security.protocol=ssl", "--set", "start_timeout=200ms")
    assert "cannot reach Kafka" in admin(pipeline, "status", *kafka, *wrong_protocol, status=1)


def test_query(pipeline):
    start = LAST_WEEK - LAST_WEEK % 86_400_000
    pipeline.create_topic()
    for minute in 0, 1, 3:
        lines = [
            f"hits:{minute + 1}|c|#route:a,zone:x",
            "hits:10|c|#route:b,zone:x,zone:y",
            f"level:-{minute}|g",
        ]
        lines += [f"delay:{n}|h" for n in range(1, 21)] + [f"users:{minute + n}|s" for n in range(5)]
        pipeline.send(lines, time_ms=start + minute * 60_000)
    pipeline.send(["hits:100|c"], key=HOSTILE, time_ms=start)
    pipeline.run_to_end()

    def rows(*arguments):
        return [line.split()[2:] for line in admin(pipeline, "query", *arguments).splitlines()[1:]]

    def sums(*arguments):
        return [int(row[0]) for row in rows("hits", *arguments)]

    assert rows("hits") == [["111", "3"], ["12", "2"], ["14", "2"]]
    assert sums("--key", HOSTILE) == [100]
    assert sums("--tag", "route=a", "--tag", "zone:x") == [1, 2, 4]
    assert sums("--tag", "zone=y") == [10, 10, 10]
    assert sums("--tag", "route", "--window", "2 minutes") == [23, 14]
    assert rows("hits", "--by", "route", "--key", "app", "--window", "1d", "--stat", "SUM") == [
        ["a", "7"],
        ["b", "30"],
    ]
    assert r"\x1b[2J" in admin(pipeline, "query", "hits", "--by", "key")
    assert rows("delay", "--window", "1h", "--stat", "p50,0.9", "--stat", "count,avg") == [
        ["10", "18", "60", "10.5"]
    ]
    assert rows("users", "--window", "1h") == [["8", "15"]]
    assert rows("hits", "--key", "app", "--tag", "route=a", "--chart") == [
        ["1", "#" * 10],
        ["2", "#" * 20],
        ["0"],
        ["4", "#" * 40],
    ]
    assert rows("level", "--chart")[-1] == ["-3", "-" * 40]

    second = moment(start + 60_000)
    spellings = [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M",
        "%d %B %Y %H:%M",
        "%Y/%m/%d 02:%M GMT+2",
        "%b %d, %Y 12:%M am",
    ]
    for spelling in [*map(second.strftime, spellings), start + 60_000, start // 1000 + 60]:
        assert sums("--since", spelling) == [12, 14], spelling
    assert sums("--until", second.isoformat()) == [111]
    for spelling in "9d", "2 weeks ago", "now-1w2d", "last 9 days":
        assert sums("--since", spelling, "--until", "yesterday") == [111, 12, 14]
    assert sums("--since", "1h") == sums("--since", "0:00") == []
    local = admin(pipeline, "query", "hits", "--time-zone", "asia/tokyo", "--since", f"{second:%F} 9:03")
    assert local.splitlines()[1].split() == [f"{second:%F}", "09:03:00+09", "14", "2"]

    for arguments, status, message in [
        (["user"], 1, "the nearest are: users (distinct)"),
        (["hits", "--tag", "route=c'"], 1, "no series of 'hits'"),
        (["hits", "--stat", "p95"], 2, "counter, which has no quantiles"),
        (["hits", "--stat", "total"], 2, "--stat takes"),
        (["hits", "--since", "03/04/2026"], 2, "day or its month"),
        (["hits", "--since", "soon"], 2, "not a time"),
        (["hits", "--since", "1h", "--until", "2h"], 2, "before --until"),
        (["hits", "--window", "1M"], 2, "minutes or months"),
        (["hits", "--window", "60"], 2, "with a unit"),
        (["hits", "--window", "90s"], 1, "Its window sizes: 00:01:00"),
        (["hits", "--time-zone", "+02"], 2, "takes a name"),
    ]:
        assert message in admin(pipeline, "query", *arguments, status=status)


def produce(pipeline, text, status=0):
    words = [BIN / "windrow-produce", "--brokers", pipeline.brokers, "--topic", pipeline.name]
    return run(words, status, input=text)


def test_dead_letters_go_the_whole_way_round(pipeline, metrics_message):
    """Protobuf reaches a pipeline that expects JSON, which is then put right."""
    pipeline.create_topic()
    message = metrics_message(series=b"chits", integers=[300]).SerializeToString()
    sent = [
        (b"app", message, LAST_WEEK + 1),
        (b"\xff\x00", bytes(range(14, 256)) + b"\0", LAST_WEEK + 2),
        (None, HOSTILE.encode(), LAST_WEEK + 3),
    ]
    for key, value, time_ms in sent:
        pipeline.send([value], key=key, time_ms=time_ms)
    pipeline.run_to_end("--set", "max_initial_rejects=0", format="json")
    assert len(admin(pipeline, "dead-letters", "list").splitlines()) == 4
    assert r"""a'b"\\ \x1b[2J\xc2\x9b\xe2\x80\xaeé""" in admin(
        pipeline, "dead-letters", "show", "--offset", 2
    )
    assert json.loads(admin(pipeline, "dead-letters", "show", "--offset", 2, "--json"))["value"] == HOSTILE
    assert "0 dead letters" in admin(pipeline, "dead-letters", "show", "--offset", 3, status=1)
    assert (
        admin(pipeline, "dead-letters", "--until", "1h")
        == admin(pipeline, "dead-letters", "--reason", "%_%")
        == ""
    )

    produce(pipeline, admin(pipeline, "dead-letters", "export"))
    again = read_topic(pipeline.brokers, pipeline.name)[3:]
    assert [(it.key(), it.value(), it.timestamp()[1]) for it in again] == sent
    pipeline.run_to_end(format="protobuf")
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (1, 300)}

    for record in (
        {"value_base64": "a!b"},
        {"value_base64": "YWJ"},
        {"key": "k"},
        {"value": "v", "time_ms": "1"},
    ):
        assert "exported" in produce(pipeline, json.dumps({"windrow_record": record}, indent=2), status=1)


def test_dead_letters_stream_and_leave_out_what_is_no_record(pipeline):
    admin(pipeline, "migrate")
    pipeline.database.execute(
        "insert into windrow.dead_letters select 'p', 't', 0, n, 'bad', repeat('x', 20000)::bytea, ''"
        " from generate_series(1, 1500) as n;"
        "select windrow.add_messages('p', 't', 0,"
        " array[('out', 'id', 'k', 'v', 0, 0, 0)::windrow.new_message]);"
        "select windrow.settle_outbox('p', 'out', '{1}', '{1}')"
    )
    assert len(admin(pipeline, "dead-letters").splitlines()) == 1502

    def peak_kib_at_first_line(count):
        words = command(pipeline, "dead-letters", "export", "--limit", count)
        with subprocess.Popen(words, stdout=subprocess.PIPE) as export:
            assert json.loads(export.stdout.readline())["windrow_record"]["offset"] == 1
            peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{export.pid}/status").read_text())[1]
            assert sum(1 for _ in export.stdout) == count - 1
        return int(peak)

    # All of them are 60 MB as Postgres sends them.
    assert peak_kib_at_first_line(1500) < peak_kib_at_first_line(100) + 30_000
    pipeline.database.execute("update windrow.dead_letters set topic = 'u' where \"offset\" = 1")
    assert "--topic" in admin(pipeline, "dead-letters", "export", status=2)
    assert admin(pipeline, "dead-letters", "export", "--topic", "t", "--limit", 2).count("\n") == 2


def test_migrate_is_repeatable_and_leaves_a_newer_schema_alone(pipeline):
    assert "Created" in admin(pipeline, "migrate")
    assert "up to date" in admin(pipeline, "migrate")
    assert "CREATE" not in admin(pipeline, "migrate", "--print")
    assert status_of(pipeline) == []
    pipeline.database.execute("update windrow.schema_version set version = 9999")
    for arguments in (
        ["migrate"],
        ["status"],
        ["drop", "--brokers", pipeline.brokers, "--pipeline", "p", "--yes"],
    ):
        assert "upgrade the program" in admin(pipeline, *arguments, status=1)


def test_migrate_upgrades_an_older_schema(pipeline):
    *older, newest = sorted((ROOT / "lib/postgres/sql").glob("*.sql"))
    version = older[-1].name.split("_")[0]
    pipeline.database.execute(
        f"create schema windrow; create table windrow.schema_version as select {version} as version;"
        + "".join(path.read_text() for path in older)
    )
    assert "run windrow-admin migrate" in admin(pipeline, "status", status=1)
    missing = admin(pipeline, "migrate", "--print")
    assert newest.read_text() in missing and older[-1].read_text() not in missing
    assert f"from version {version}" in admin(pipeline, "migrate")
    assert status_of(pipeline) == []


@pytest.fixture
def role(pipeline):
    pipeline.database.execute(f"create role {pipeline.name} login password 'secret'")
    yield pipeline.name
    pipeline.database.execute(f"drop owned by {pipeline.name}; drop role {pipeline.name}")


def test_printed_sql_and_the_documented_grants_suffice(pipeline, role):
    psql = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", pipeline.postgres]
    script = run([BIN / "windrow-admin", "migrate", "--print"])
    run(psql, input=script)
    upgrade = run([BIN / "windrow-admin", "migrate", "--print", "--from", "80"])
    assert "for a schema of version 80" in run(psql, 3, input=upgrade)
    manual = (ROOT / "docs/operating.md").read_text()
    grants = re.findall(r"^(GRANT .* SCHEMA windrow TO )engine\b", manual, re.MULTILINE)
    run(psql, input="".join(f"{grant}{role};" for grant in grants))

    pipeline.postgres = make_conninfo(pipeline.postgres, user=role, password="secret")
    pipeline.create_topic()
    pipeline.send(["hits:2|c"])
    pipeline.run_to_end()
    assert admin(pipeline, "query", "hits").split()[-2:] == ["2", "1"]
    pipeline.database.execute(
        "update windrow.window_sizes set retention = '30 days'; select windrow.add_shelf(pipeline, now())"
        " from windrow.window_sizes"
    )
    wait_until_stopped(pipeline)
    admin(pipeline, "drop", "--brokers", pipeline.brokers, "--pipeline", pipeline.name, "--yes")
    assert status_of(pipeline) == []
