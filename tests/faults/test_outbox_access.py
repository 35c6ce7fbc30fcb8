"""Keyed rows, the hook and the outbox with the least access: through a pooler, as a restricted role."""

import psycopg
from harness import read_topic
from hosts import PgBouncer, is_listening
from ledger import start_ledger
from psycopg.conninfo import make_conninfo

GRANTS = """
    grant usage on schema windrow, public to {role};
    grant select, insert, update, delete on all tables in schema windrow to {role};
    grant execute on all functions in schema windrow to {role};
    grant select, insert, update, delete on ledger to {role};
    grant insert on flushes to {role};
    alter table ledger enable row level security;
    create policy known on ledger using (true) with check (name <> 'stranger')"""


def test_the_documented_grants_suffice_through_pgbouncer(pipeline, folder, cleanup):
    role, out = pipeline.name, f"{pipeline.name}_out"
    pipeline.create_topic(2)
    pipeline.create_topic(name=out)
    pipeline.database.execute(f"alter database {pipeline.name} set search_path = public")
    start_ledger(pipeline, until_end="true").wait()
    pipeline.database.execute(f"create role {role} login password 'x'")
    cleanup.callback(pipeline.database.execute, f"drop owned by {role}; drop role {role}")
    pipeline.database.execute(GRANTS.format(role=role))
    direct = make_conninfo(pipeline.postgres, user=role, password="x")
    pooler = PgBouncer(folder, direct)
    cleanup.callback(pooler.kill)
    pipeline.wait_until(lambda: is_listening(pooler.port))
    pooled = make_conninfo(direct, host="127.0.0.1", port=pooler.port)
    with psycopg.connect(pooled) as one, psycopg.connect(pooled) as two:  # so that it has backends to rotate
        one.execute("select"), two.execute("select")

    process = start_ledger(pipeline, postgres=pooled, maintenance_interval="100ms")
    keys, rounds = ("a", "b", "c", "stranger"), 5
    for turn in range(1, rounds + 1):
        for key in keys:
            pipeline.send([f"{out} {turn}"], key=key, flush=False)
        pipeline.flush()
        pipeline.wait_until(lambda turn=turn: pipeline.progress() == turn * len(keys))
    process.stop()

    assert dict(pipeline.query("select name, records from ledger")) == dict.fromkeys("abc", rounds)
    assert ["row-level security" in reason for _, reason, _ in pipeline.dead_letters()] == [True] * rounds
    assert pipeline.value("select sum(records) from flushes") == rounds * len(keys)
    ids = {dict(message.headers())["windrow-id"] for message in read_topic(pipeline.brokers, out)}
    assert len(ids) == rounds * len(keys)
    assert "permission denied" not in process.log
