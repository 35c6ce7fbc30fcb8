"""The commands of windrow-admin that remove something."""

import os
import pty
import subprocess

import psycopg
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from harness import LAST_WEEK, PATIENCE_S, series
from ledger import start_ledger
from test_admin import admin, command, wait_until_stopped

HITS = series(LAST_WEEK, "app", "hits")


def drop_options(pipeline, name=None):
    return "drop", "--brokers", pipeline.brokers, "--pipeline", name or pipeline.name


def drop(pipeline, *options, name=None, status=0):
    return admin(pipeline, *drop_options(pipeline, name), *options, status=status)


def launch_drop(pipeline):
    return pipeline.launch("windrow-admin", *drop_options(pipeline), "--yes", "--postgres", pipeline.postgres)


def contents(pipeline):
    """Every row of every table in the schema, so that a new table cannot be forgotten."""
    tables = pipeline.query("select tablename from pg_tables where schemaname = 'windrow'")
    return {name: sorted(pipeline.query(f"select t::text from windrow.{name} t")) for (name,) in tables}


def group_offsets(pipeline, name):
    request = pipeline.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(name)])[name]
    return [it.offset for it in request.result().topic_partitions]


def waiters(pipeline):
    return pipeline.value(
        "select count(*) from pg_stat_activity"
        " where datname = current_database() and wait_event_type = 'Lock'"
    )


def fill(pipeline, name):
    """Rows on a shelf and off it, and something in each other table."""
    pipeline.run_to_end("--set", "write_budget=1000000", pipeline=name)
    pipeline.database.execute(
        f"""update windrow.window_sizes set retention = '30 days' where pipeline = '{name}';
        select windrow.add_shelf('{name}', now()) from generate_series(1, 12);
        select windrow.add_messages('{name}', 't', 0,
                                    array[('out', '', 'k', 'v', 0, 0, 0)::windrow.new_message]);
        select windrow.lease_outbox('{name}', '{{}}');
        insert into windrow.gaps values ('{name}', 't', 0, 1, 2, '');
        insert into windrow.window_rows (window_id, series_id, count)
        select windrow.add_windows('{name}', '{{{LAST_WEEK + 60_000}}}', '{{60000}}'), id, 1
        from windrow.series where pipeline = '{name}';
        create table public."{name}'s" ();
        select windrow.note_output('{name}', 'table', format('public.%I', '{name}''s'), '{{}}'),
               windrow.note_output('{name}', 'table', 'public.shared', '{{}}');
        insert into windrow.tombstones values ('"{name}''s"', 'k', gen_random_uuid(), now())"""
    )


def test_drop_removes_all_of_one_pipeline_and_nothing_of_another(pipeline):
    other = f"{pipeline.name}_other"
    pipeline.create_topic()
    pipeline.send(["hits:1|c", "bad"])
    fill(pipeline, other)
    pipeline.database.execute(
        "create table public.shared ();"
        "insert into windrow.tombstones values ('shared', 'k', gen_random_uuid(), now())"
    )
    before, offsets = contents(pipeline), group_offsets(pipeline, other)
    fill(pipeline, pipeline.name)
    wait_until_stopped(pipeline)
    both = contents(pipeline)
    assert {name for name in before if before[name] == both[name] and "window_rows_" not in name} == {
        "schema_version"
    }

    assert "--yes" in drop(pipeline, status=1)
    assert contents(pipeline) == both and group_offsets(pipeline, pipeline.name) == offsets == [2]
    with psycopg.connect(pipeline.postgres) as reader:
        reader.execute("select from windrow.window_rows")
        dropping = launch_drop(pipeline)
        pipeline.wait_until(lambda: waiters(pipeline) == 1)
        assert pipeline.updates() == 4, "others go on while it waits for the shelves, and see no half of it"
    plan = dropping.wait()
    assert "rows of metrics: 2\n" in plan and "never sent: 1\n" in plan and "tombstones: 1\n" in plan
    assert contents(pipeline) == before
    assert group_offsets(pipeline, pipeline.name) == [] and group_offsets(pipeline, other) == offsets
    assert "no pipeline" in drop(pipeline, "--yes", status=1)


def test_a_running_pipeline_is_refused_and_a_replay_is_explained(pipeline):
    out = f"{pipeline.name}_out"
    pipeline.create_topic()
    pipeline.create_topic(name=out)
    pipeline.send([f"{out} message"])
    process = start_ledger(pipeline)
    pipeline.wait_until(
        lambda: pipeline.progress() == 1 and not pipeline.value("select count(*) from windrow.outbox")
    )
    assert f"is running (windrow {process.popen.pid}@" in drop(pipeline, "--yes", status=1)
    assert "seems to be running" in drop(pipeline, "--yes", "-X", f"group.id={out}", status=1)
    process.stop()
    wait_until_stopped(pipeline)
    for plan in pipeline.resume("--partition", "all").wait(1), drop(pipeline, "--yes"):
        assert ".ledger again; these columns would count twice: records\n" in plan
        assert f"to the topic {out} again" in plan and "transaction hook" in plan
    assert pipeline.value("select records from ledger") == 1


def test_a_run_during_the_question_stops_the_drop(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"])
    pipeline.run_to_end()
    wait_until_stopped(pipeline)
    ours, theirs = pty.openpty()
    words = command(pipeline, *drop_options(pipeline))
    with subprocess.Popen(words, stdin=theirs, stderr=subprocess.PIPE) as asking:
        try:
            assert asking.stderr.read(9) == b"Go ahead?"
            pipeline.run_to_end()
        finally:
            os.write(ours, b"y\n")
        assert asking.wait(PATIENCE_S) == 1 and b"meanwhile" in asking.stderr.read()
    os.close(ours)
    os.close(theirs)
    seen = pipeline.value("select windrow.activity(%s)", pipeline.name)
    pipeline.database.execute("update windrow.checkpoints set watermark = now()")  # as an idle owner does
    for stale in seen, None:
        assert pipeline.value("select windrow.drop_pipeline(%s, %s)", pipeline.name, stale) is False
    assert pipeline.totals() == {HITS: (1, 1)}


@pytest.mark.parametrize("action", ["drop", "prune"])
def test_an_interrupted_command_removes_nothing(pipeline, action):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"])
    pipeline.run_to_end()
    wait_until_stopped(pipeline)
    pipeline.database.execute("delete from windrow.window_rows")
    before = contents(pipeline)
    words = drop_options(pipeline) if action == "drop" else ("prune", "--pipeline", pipeline.name)
    with psycopg.connect(pipeline.postgres) as obstacle:
        obstacle.execute("lock windrow.series in share mode")
        process = pipeline.launch("windrow-admin", *words, "--yes", "--postgres", pipeline.postgres)
        pipeline.wait_until(lambda: waiters(pipeline) == 1)
        process.kill()
    sessions = (
        "select count(*) from pg_stat_activity"
        " where (datname, application_name) = (current_database(), 'windrow-admin')"
    )
    pipeline.wait_until(lambda: pipeline.value(sessions) == 0)
    assert contents(pipeline) == before


def test_a_start_during_the_drop_waits_and_begins_anew(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 3)
    pipeline.run_to_end()
    wait_until_stopped(pipeline)
    with psycopg.connect(pipeline.postgres) as obstacle:
        obstacle.execute("lock windrow.gaps in share mode")
        dropping = launch_drop(pipeline)
        pipeline.wait_until(lambda: waiters(pipeline) == 1)
        starting = pipeline.start("--until-end")
        pipeline.wait_until(lambda: waiters(pipeline) >= 2)
    dropping.wait()
    assert " records=3 " in starting.wait()
    assert pipeline.totals() == {HITS: (3, 3)}


def test_a_process_that_outlives_the_drop_cannot_bring_the_pipeline_back(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"])
    process = pipeline.start("--set", "checkpoint_interval=20ms")
    pipeline.wait_until(lambda: pipeline.progress() == 1)
    dropped = "select windrow.drop_pipeline(%s, windrow.activity(%s))"
    pipeline.wait_until(lambda: pipeline.value(dropped, pipeline.name, pipeline.name))
    process.expected_to_run = False
    pipeline.send(["hits:1|c"])
    pipeline.wait_until(lambda: "was dropped" in process.log)
    assert pipeline.value("select count(*) from windrow.checkpoints") == pipeline.stored_rows() == 0


def test_prune_beside_a_writer_that_remembers_the_series(pipeline):
    prune = ("prune", "--pipeline", pipeline.name)
    pipeline.create_topic()
    pipeline.send(["hits:1|c\nkept:1|c"])
    pipeline.start("--set", "checkpoint_interval=20ms")
    pipeline.wait_until(lambda: pipeline.updates() == 2)
    assert "nothing was changed" in admin(pipeline, *prune)
    pipeline.database.execute(
        "delete from windrow.window_rows using windrow.series s where s.id = series_id and name = 'hits'"
    )
    assert "--yes" in admin(pipeline, *prune, status=1)
    assert "Removed 1 series" in admin(pipeline, *prune, "--yes")
    assert pipeline.query("select name from windrow.series") == [("kept",)]
    pipeline.send(["hits:5|c"])
    pipeline.wait_for_totals({HITS: (1, 5), series(LAST_WEEK, "app", "kept"): (1, 1)})
