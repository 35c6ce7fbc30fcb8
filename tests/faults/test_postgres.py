"""Postgres crashes, goes back in time, refuses, falls silent, or stands behind something."""

import re
import shutil

import faults
import pytest
from demo.stage import free_port
from harness import ROOT
from hosts import PgBouncer, Postgres, give_to_owner, is_listening, make_certificate
from proxy import Moment
from psycopg.conninfo import make_conninfo


def test_immediate_shutdown_that_loses_confirmed_commits(make_drill, own_postgres):
    own_postgres.set("synchronous_commit", "off")
    own_postgres.set("wal_writer_delay", "10s")
    drill = make_drill(postgres=own_postgres.address)
    drill.begin(processes=2)
    for down_s in (0, 1):
        faults.crash_postgres(drill, own_postgres, down_s)
        drill.catch_up()
    drill.finish()
    assert "reconnected to Postgres" in drill.log()


def test_crash_just_after_the_first_start_keeps_the_schema(make_drill, own_postgres):
    drill = make_drill(postgres=own_postgres.address)
    own_postgres.set("synchronous_commit", "off")
    own_postgres.set("wal_writer_delay", "10s")
    drill.create_topic()
    drill.join()
    faults.crash_postgres(drill, own_postgres, 0)
    assert drill.query("select pipeline from windrow.window_sizes") == [(drill.name,)]


def test_promotion_of_a_replica_that_is_behind(make_drill, own_postgres, folder, cleanup):
    replica, port = Postgres(folder / "replica"), free_port()
    cleanup.callback(replica.kill)
    drill = make_drill(postgres=own_postgres.address)
    drill.route_to(faults.port_of(own_postgres), port)
    drill.begin(processes=2)
    faults.fail_over(drill, own_postgres, replica, port)
    drill.finish()
    assert "went back in time" in drill.log()


def test_server_turns_read_only_with_connections_open(make_drill, own_postgres):
    drill = make_drill(postgres=own_postgres.address)
    drill.begin()
    faults.refuse_writes(drill, own_postgres)
    drill.finish()
    assert "reconnected to Postgres" in drill.log()


def test_server_stops_answering_without_closing(drill):
    def replaces_an_open_connection():
        """The first to give up may be one that was only being made."""
        faults.fall_silent(drill)
        drill.catch_up()
        return "reconnected to Postgres" in drill.log()

    drill.use_proxies()
    drill.settings += ["store_timeout=3s"]
    drill.begin()
    drill.wait_until(replaces_an_open_connection)
    drill.finish()


def test_connection_is_cut_at_each_step_of_a_flush(drill):
    drill.use_proxies()
    drill.begin()
    for moment in Moment:
        faults.cut_at(drill, moment)
        drill.catch_up()
    drill.finish()
    assert "lost_partitions=0" in drill.log()


def test_commit_answers_rollback(drill):
    drill.use_proxies()
    drill.begin()
    drill.trap(Moment.BEFORE_COMMIT).roll_back()
    drill.wait_for_log("cannot store")
    drill.finish()
    assert "lost_partitions=0" in drill.log()


REFUSALS = {
    "missing_table": (
        "alter table windrow.window_rows rename to hidden",
        "alter table windrow.hidden rename to window_rows",
        'window_rows" does not exist',
    ),
    "row_fails_in_mid_copy": (
        "alter table windrow.window_rows add constraint no_sketches check (sketch is null) not valid",
        "alter table windrow.window_rows drop constraint no_sketches",
        "no_sketches",
    ),
    "disk_full_at_commit": (
        "create function refuse() returns trigger language plpgsql"
        " as $$ begin raise disk_full using message = 'No space left on device'; end $$;"
        "create constraint trigger refuse after update of sequence on windrow.checkpoints"
        " initially deferred for each row execute function refuse()",
        "drop function refuse cascade",
        "No space left on device",
    ),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_refused_flush_is_reported_and_lands_once_the_cause_is_gone(drill, refusal):
    cause, remedy, message = REFUSALS[refusal]
    drill.begin(partitions=1)
    drill.database.execute(cause)
    drill.wait_until(lambda: re.search(f"cannot store.*{message}", drill.log()))
    stored = drill.progress()
    drill.wait_until(lambda: drill.load.ends[0] > stored + 60)
    assert drill.progress() == stored
    drill.database.execute(remedy)
    drill.finish()


def test_pgbouncer_in_transaction_mode(drill, folder, cleanup):
    pooler = PgBouncer(folder, drill.postgres)
    cleanup.callback(pooler.kill)
    drill.wait_until(lambda: is_listening(pooler.port))
    drill.route_to(pooler.port)
    drill.begin(processes=2, partitions=8)
    drill.database.execute(
        "create table public.backends (pid int);"
        "create function note() returns trigger language plpgsql"
        " as $$ begin insert into public.backends values (pg_backend_pid()); return new; end $$;"
        "create trigger note after update of sequence on windrow.checkpoints"
        " for each row execute function note()"
    )
    drill.wait_until(lambda: drill.value("select count(*) from public.backends") >= 50)
    drill.finish()
    assert drill.value("select count(distinct pid) from public.backends") > 2
    assert "cannot store" not in drill.log()
    assert "upkeep failed" not in drill.log()


def test_roles_with_only_the_documented_grants(drill):
    drill.begin()
    drill.fleet.pop("process0").stop()
    grants = "\n".join(re.findall("^GRANT .*", (ROOT / "docs/operating.md").read_text(), re.MULTILINE))
    logins = {}
    for role in ("engine", "dashboard"):
        drill.database.execute(f"create role {drill.name}_{role} login password 'secret'")
        grants = re.sub(rf"\b{role}\b", f"{drill.name}_{role}", grants)
        logins[role] = make_conninfo(drill.postgres, user=f"{drill.name}_{role}", password="secret")
    drill.database.execute(grants)

    # With a new retention, upkeep must make tables as that role too.
    shelves = drill.value("select count(*) from windrow.shelves")
    drill.route = logins["engine"]
    drill.settings += ["retention=1h"]
    drill.use_proxies()
    drill.join()
    drill.join()
    drill.wait_for_members(2)
    faults.freeze_at(drill, Moment.BEFORE_COMMIT)
    drill.wait_until(lambda: drill.value("select count(*) from windrow.shelves") > shelves)
    drill.finish()
    assert "SQLSTATE 42" not in drill.log()

    totals = drill.totals()
    drill.reconnect(logins["dashboard"])
    assert drill.totals() == totals
    assert drill.value("select windrow.complete_through(%s)", drill.name)


def test_tls(make_drill, own_postgres, folder):
    certificate, key = make_certificate(folder / "right")
    for source, name in ((certificate, "server.crt"), (key, "server.key")):
        give_to_owner(shutil.copy(source, own_postgres.home / "data" / name))
    own_postgres.set("ssl", "on")
    drill = make_drill(postgres=own_postgres.address)
    drill.route = make_conninfo(drill.route, sslmode="verify-full", sslrootcert=str(certificate))
    drill.begin()
    sessions = "from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'process0'"
    assert drill.value(f"select bool_and(ssl) {sessions}")
    faults.end_sessions(drill)
    drill.finish()

    stranger = make_conninfo(drill.route, sslrootcert=str(make_certificate(folder / "wrong")[0]))
    assert "certificate verify failed" in drill.run_to_end(status=1, postgres=stranger)


def stored_state(drill):
    checkpoints = "select partition, sequence, next_offset, snapshot from windrow.checkpoints order by 1"
    return drill.query(checkpoints), drill.totals()


@pytest.mark.parametrize(
    "damage",
    [
        "set_byte(snapshot, length(snapshot) / 2, get_byte(snapshot, length(snapshot) / 2) # 1)",
        "substring(snapshot for length(snapshot) - 1)",
    ],
    ids=["one_bit", "cut_short"],
)
def test_damaged_snapshot_is_refused_and_left_as_it_is(drill, damage):
    drill.begin(partitions=1)
    drill.fleet.pop("process0").stop()
    snapshot = drill.value("select snapshot from windrow.checkpoints")
    drill.database.execute(f"update windrow.checkpoints set snapshot = {damage}")
    before = stored_state(drill)
    assert re.search("snapshot .* is damaged", drill.run_to_end("--window", "1s", status=1))
    assert stored_state(drill) == before

    drill.database.execute("update windrow.checkpoints set snapshot = %s", [snapshot])
    drill.join()
    drill.finish()


def test_newer_schema_is_refused_and_left_as_it_is(drill):
    drill.begin(partitions=1)
    drill.fleet.pop("process0").stop()
    drill.database.execute("update windrow.schema_version set version = version + 1000")

    def state():
        tables = ("schema_version", "checkpoints", "window_sizes")
        return stored_state(drill), [drill.query(f"select * from windrow.{table}") for table in tables]

    before = state()
    assert "upgrade the program" in drill.run_to_end(status=1)
    assert state() == before

    drill.database.execute("update windrow.schema_version set version = version - 1000")
    drill.join()
    drill.finish()
