"""windrow-apm alone, between its two topics."""

import json
import random
import re
import signal
import subprocess

import psycopg
import pytest
from apm.model import (
    HOUR_MS,
    MINUTE_MS,
    STORED_ACTIONS,
    STORED_INCIDENTS,
    Model,
    Payload,
    Settings,
    Transaction,
    by_key,
    encode,
    field,
)
from harness import ROOT, now_ms, read_topic, window_of

START = window_of(now_ms() - 48 * HOUR_MS, HOUR_MS)


class Apm:
    def __init__(self, pipeline):
        self.pipeline, self.jobs_topic = pipeline, f"{pipeline.name}.jobs"
        self.sent = []

    def start(self, *options, **overrides):
        own = ["--alert-topic", self.jobs_topic, "--threads", 1, "-X", "heartbeat.interval.ms=200"]
        return self.pipeline.launch("windrow-apm", *self.pipeline.address(**overrides), *own, *options)

    def run_to_end(self, *options):
        return self.start("--until-end", *options).wait()

    def create(self, partitions=1):
        self.pipeline.create_topic(partitions)
        self.pipeline.create_topic(name=self.jobs_topic)
        self.run_to_end("--grace", "7d")  # makes the tables, and closes no window that a test uses

    def send(self, app, transactions, partition=-1, flush=True):
        self.sent.append(Payload(app, transactions))
        self.pipeline.send([encode(transactions)], app, partition=partition, flush=flush)

    def add_rule(self, app, name, measure, above, **more):
        row = {"app": app, "name": name, "measure": measure, "above": above} | more
        marks = ", ".join(["%s"] * len(row))
        self.pipeline.database.execute(
            f"insert into apm.rules ({', '.join(row)}) values ({marks})", [*row.values()]
        )

    def alerts(self):
        rows = self.pipeline.query("select app, rule, windrow.to_ms(window_start), value from apm.alerts")
        return {row[:3]: row[3] for row in rows}

    def assert_exact(self, settings=None, sizes_ms=(MINUTE_MS, HOUR_MS)):
        model = Model(self.sent, settings or {})
        assert by_key(self.pipeline.query(STORED_ACTIONS), 4) == model.actions(sizes_ms)
        assert by_key(self.pipeline.query(STORED_INCIDENTS), 3) == model.incidents()


@pytest.fixture
def apm(pipeline):
    return Apm(pipeline)


def mix(time_ms, good, failed, action="pay"):
    return [Transaction(action, time_ms, error_class="Boom")] * failed + [Transaction(action, time_ms)] * good


def protoc(*arguments, given):
    return subprocess.run(["protoc", *arguments], input=given, capture_output=True, check=True).stdout


def test_the_demo_is_right(run_demo):
    assert "Ruby ran the alert exactly once" in run_demo("apm")


def test_the_models_encoding_is_the_proto_files():
    text = b"""transactions { action: "a" time_ms: 1700000000000 duration_ms: 2.5 user: "u"
                              error_class: "E" error_message: "m" }"""
    made = protoc(f"-I{ROOT}/examples/apm", "--encode=windrow.apm.Payload", "apm.proto", given=text)
    assert made == encode([Transaction("a", 1_700_000_000_000, 2.5, "u", "E", "m")])


def test_settings_shape_the_rows_and_every_measure_is_judged(apm, pipeline):
    apm.create(partitions=2)
    odd = 'it\'s "odd", {é} \\'
    settings = {"shop": Settings(100, ["ping", odd, "a"]), "blog": Settings(20.5)}
    pipeline.database.execute("insert into apm.settings values ('shop', 100, %s)", [["ping", None, odd, "a"]])
    pipeline.database.execute("insert into apm.settings (app, slow_ms) values ('blog', 20.5)")
    dice = random.Random(1)
    for minute in (0, 1, 61):
        for app in ("shop", "blog", "unknown"):
            transactions = [
                Transaction(
                    dice.choice(["ping", odd, "pay"]),
                    START + minute * MINUTE_MS + dice.randrange(MINUTE_MS),
                    dice.choice([0, 100, 500, dice.uniform(0, 1000)]),
                    dice.choice(["", f"user {dice.randrange(500)}"]),
                    dice.choice(["", "", "Boom", odd]),
                )
                for _ in range(900)
            ]
            apm.send(app, transactions)

    # 100 transactions of 10 to 1,000 ms by 7 users; 25 failed, of which the 20 fastest were `pay`.
    known = [
        Transaction("pay" if n <= 20 else "browse", START, 10 * n, f"u{n % 7}", "Boom" * (n <= 25))
        for n in range(1, 101)
    ]
    apm.send("known", known)
    values = {"transactions": 100, "errors": 25, "slow": 50, "users": 7, "error_rate": 0.25, "slow_rate": 0.5}
    ranks = {"p50_ms": 500, "p95_ms": 950, "p99_ms": 990}
    for measure, value in (values | ranks).items():
        apm.add_rule("known", measure, measure, value * 0.98)
        apm.add_rule("known", f"quiet {measure}", measure, value * (1.02 if measure in ranks else 1))
    apm.add_rule("known", "too few", "error_rate", 0.1, min_transactions=101)
    apm.add_rule("known", odd, "error_rate", 0.9, action="pay", window_size="1 hour")
    apm.run_to_end("--alert-class", "Ops::Page", "--alert-queue", "urgent")

    apm.assert_exact(settings)
    expected = {("known", rule, START): value for rule, value in (values | ranks | {odd: 1}).items()}
    assert apm.alerts() == pytest.approx(expected, rel=0.01)
    jobs = [
        protoc(
            f"-I{ROOT}/examples/sidekiq", "--decode=windrow.sidekiq.Job", "job.proto", given=job.value()
        ).decode()
        for job in read_topic(pipeline.brokers, apm.jobs_topic)
    ]
    assert len({job.split("\n")[0] for job in jobs}) == len(expected)
    assert all('class_name: "Ops::Page"' in job and 'queue: "urgent"' in job for job in jobs)
    escaped = re.search(r'args_json: "(.*pay.*)"', "".join(jobs))[1]
    assert json.loads(escaped.encode().decode("unicode_escape").encode("latin-1")) == [
        {"app": "known", "rule": odd, "measure": "error_rate", "action": "pay", "above": 0.9, "value": 1}
        | {"window_start_ms": START, "window_size_ms": HOUR_MS}
    ]


def test_bad_input_becomes_dead_letters_and_spares_the_rest(apm, pipeline):
    apm.create()
    good = Transaction("pay", START, error_class="Boom", error_message="x" + "é" * 600)
    bad = {
        "action must have": good._replace(action=""),
        "1 to 1024 bytes": good._replace(action="a" * 1025),
        "error class is over": good._replace(error_class="E" * 257),
        "no error class": good._replace(error_class=""),
        "duration -1": good._replace(duration_ms=-1),
        "duration nan": good._replace(duration_ms=float("nan")),
        "seconds": good._replace(time_ms=START // 1000),
        "NUL": good._replace(action="a\0b"),
        "UTF-8": good._replace(error_class="\udcff"),
    }
    pipeline.send([encode([good, *bad.values(), good]) + field(2, "another app")], "shop")
    pipeline.send([encode([Transaction("untimed", 0)])], "shop", time_ms=START + 5)
    apm.sent += [Payload("shop", [good, good, Transaction("untimed", START + 5)])]
    binary = good._replace(action="upload", error_message="bad byte \udcff\0")
    for key in (None, "", b"\xff", "a" * 101):
        pipeline.send([encode([good])], key)
    pipeline.send([b"\xff\xff", field(9, "not a payload"), b""], "shop")
    apm.send("shop", [binary])
    apm.run_to_end()

    apm.assert_exact()
    messages = dict(pipeline.query("select action, last_message from apm.incidents"))
    assert messages == {"pay": "x" + "é" * 499, "upload": "bad byte "}
    letters = pipeline.dead_letters()
    reasons = {payload: reason for offset, reason, payload in letters if offset == 0}
    assert len(reasons) == len(bad)
    for words, transaction in bad.items():
        assert words in reasons[encode([transaction])]
    assert [offset for offset, _, _ in letters if offset > 0] == [2, 3, 4, 5, 6, 7]


def test_a_spilt_window_is_judged_only_when_it_closes_and_late_data_fires_nothing_twice(apm, pipeline):
    still_open = ("--grace", "1h")
    apm.create()
    for app in ("recovers", "worsens", "late"):
        apm.add_rule(app, "rate", "error_rate", 0.5)
    apm.add_rule("recovers", "count", "errors", 5)
    minute = window_of(now_ms()) - 10 * MINUTE_MS
    apm.send("recovers", mix(minute, good=0, failed=10))
    apm.send("worsens", mix(minute, good=10, failed=0))
    apm.run_to_end(*still_open)
    apm.send("recovers", mix(minute, good=30, failed=2))
    apm.send("worsens", mix(minute, good=0, failed=30))
    apm.send("late", mix(minute, good=10, failed=10))
    apm.run_to_end(*still_open)
    apm.assert_exact()
    assert apm.alerts() == {}

    apm.run_to_end()  # reads nothing, and only closes the window
    fired = {("recovers", "count", minute): 12, ("worsens", "rate", minute): 0.75}
    assert apm.alerts() == fired

    for app in ("worsens", "late"):
        apm.send(app, mix(minute, good=0, failed=5))
    apm.run_to_end()
    assert apm.alerts() == fired | {("late", "rate", minute): 0.6}
    assert len(read_topic(pipeline.brokers, apm.jobs_topic)) == 3
    assert pipeline.query("select * from apm.unjudged") == []


def test_a_rate_waits_for_the_partition_that_is_behind_and_a_count_does_not(apm, pipeline):
    apm.create(partitions=2)
    for app in ("recovers", "worsens"):
        apm.add_rule(app, "rate", "error_rate", 0.5)
    apm.add_rule("recovers", "count", "errors", 5)
    minute = window_of(now_ms()) - 10 * MINUTE_MS
    apm.send("recovers", mix(minute, good=0, failed=10), partition=0)
    apm.send("worsens", mix(minute, good=10, failed=0), partition=0)
    apm.send("recovers", mix(minute, good=30, failed=0), partition=1)
    apm.send("worsens", mix(minute, good=0, failed=30), partition=1)

    with psycopg.connect(pipeline.postgres) as blocker:
        blocker.execute("select from windrow.checkpoints where partition = 1 for update")
        apm.start()
        pipeline.wait_until(apm.alerts)
        assert apm.alerts() == {("recovers", "count", minute): 10}
    pipeline.wait_until(lambda: len(apm.alerts()) > 1)
    assert apm.alerts() == {("recovers", "count", minute): 10, ("worsens", "rate", minute): 0.75}


def test_a_bounded_run_judges_all_however_slowly_and_names_rules_that_cannot_fire(apm, pipeline):
    apm.create()
    pipeline.database.execute(
        "create function slow() returns trigger language plpgsql"
        " as $$ begin perform pg_sleep(2.1); return new; end $$;"
        "create trigger slow before insert on apm.alerts"
        " for each row when (new.app = 'first') execute function slow()"
    )
    for minute, app in enumerate(("first", "second")):
        apm.add_rule(app, "rate", "error_rate", 0.5)
        apm.send(app, mix(START + minute * MINUTE_MS, good=0, failed=1))
    apm.add_rule("first", "odd size", "errors", 0, window_size="5 minutes")
    process = apm.start("--until-end")
    process.wait()
    assert apm.alerts() == {("first", "rate", START): 1, ("second", "rate", START + MINUTE_MS): 1}
    assert "no --window has their size, such as 00:05:00" in process.log


def cache_figures(pipeline, process):
    """Apps, hits and queries."""

    def shown():
        return re.findall(r"settings cache: (\d+) apps, (\d+) hits, (\d+) queries", process.log)

    before = len(shown())
    process.signal(signal.SIGUSR1)
    pipeline.wait_until(lambda: len(shown()) > before)
    return tuple(map(int, shown()[-1]))


def test_two_processors_each_cache_half_the_apps_and_records_cause_no_query(apm, pipeline):
    apm.create(partitions=8)
    apps, rounds = [f"app-{n}" for n in range(400)], 100
    settings = dict.fromkeys(apps[::2], Settings(slow_ms=5))
    pipeline.database.execute("insert into apm.settings select unnest(%s::text[]), 5", [list(settings)])
    options = ("--window", "1m", "--set", "checkpoint_interval=1s")
    processors = [apm.start(*options) for _ in range(2)]
    pipeline.wait_for_members(2, partitions_each=4)

    def send_rounds(count):
        for app in apps * count:
            apm.send(app, [Transaction("pay", START)], flush=False)
        pipeline.flush()
        pipeline.wait_until(lambda: pipeline.progress() == len(apm.sent), 0.2)

    send_rounds(1)
    warm = [cache_figures(pipeline, process) for process in processors]
    assert sum(cached for cached, _, _ in warm) == len(apps)
    assert all(0.4 * len(apps) <= cached <= 0.6 * len(apps) for cached, _, _ in warm)

    # A record that needed the table would now wait for ever.
    with psycopg.connect(pipeline.postgres) as blocker:
        blocker.execute("lock table apm.settings")
        send_rounds(rounds)
    steady = [cache_figures(pipeline, process) for process in processors]
    assert [(cached, queries) for cached, _, queries in steady] == [
        (cached, queries) for cached, _, queries in warm
    ]
    for process in processors:
        process.stop()
    apm.run_to_end("--window", "1m")
    apm.assert_exact(settings, [MINUTE_MS])

    # Postgres's own count, which a connection adds to at the latest as it ends.
    others = (
        "select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
    )
    pipeline.wait_until(lambda: pipeline.value(others) == 0)
    transactions = (
        "select xact_commit + xact_rollback from pg_stat_database where datname = current_database()"
    )
    assert 0 < pipeline.value(transactions) < len(apm.sent) / 10


def test_a_changed_setting_applies_without_a_restart(apm, pipeline):
    apm.create()
    pipeline.database.execute("insert into apm.settings (app) values ('known')")
    apm.start("--set", "checkpoint_interval=100ms")

    def slow_apps():
        for app in ("known", "new"):
            apm.send(app, [Transaction("pay", START - 1000 * HOUR_MS, 10)])  # late, so each flush stores it
        pipeline.wait_until(lambda: pipeline.progress() == len(apm.sent))
        return pipeline.value("select count(distinct app) from apm.actions where slow > 0")

    assert slow_apps() == 0
    pipeline.database.execute(
        "update apm.settings set slow_ms = 1; insert into apm.settings values ('new', 1)"
    )
    pipeline.wait_until(lambda: slow_apps() == 2)


def test_processes_that_start_together_share_one_schema_which_a_restart_does_not_lock(apm, pipeline):
    pipeline.create_topic()
    pipeline.create_topic(name=apm.jobs_topic)
    for process in [apm.start("--until-end", pipeline=f"{pipeline.name}-{n}") for n in range(3)]:
        process.wait()
    apm.add_rule("shop", "kept", "errors", 0)
    apm.send("shop", mix(START, good=0, failed=1))
    with psycopg.connect(pipeline.postgres) as dashboard:
        dashboard.execute("select from apm.actions, apm.incidents, apm.settings, apm.rules")
        apm.run_to_end()
    assert apm.alerts() == {("shop", "kept", START): 1}
    with pytest.raises(psycopg.errors.CheckViolation, match="a_rate_is_a_fraction"):
        apm.add_rule("shop", "five percent", "error_rate", 5)
