"""windrow-apm beside a program that runs queries for each payload, on a prefix of the same stream."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..contenders import READING
from ..lab import Lab, fresh_name, program
from ..plan import Plan
from ..process import Void, run_to_end
from ..results import RSS, Results, Target
from ..workloads import empty_topic

APPS, PARTITIONS = 1000, 8
PAYLOADS, PAYLOADS_A_MINUTE, PREFIX_PAYLOADS = 2_000_000, 1_000_000, 30_000
OURS, THEIRS = "windrow-apm", "queries for each payload"
RATE, STATEMENTS = "payloads/s", "statements per 1,000 payloads"
THIS_DATABASE = "(SELECT oid FROM pg_database WHERE datname = current_database())"

WINDOW = "app text, size int, start bigint, action text"
WINDOW_KEY = "app, size, start, action"
THEIR_TABLES = [
    "CREATE SCHEMA per_payload",
    "SET search_path = per_payload",
    f"""CREATE TABLE totals ({WINDOW}, transactions bigint, errors bigint, slow bigint, total_ms float8,
        PRIMARY KEY ({WINDOW_KEY})) WITH (fillfactor = 70)""",
    f"CREATE TABLE buckets ({WINDOW}, bucket int, count bigint, PRIMARY KEY ({WINDOW_KEY}, bucket))",
    f"CREATE TABLE users ({WINDOW}, who text, PRIMARY KEY ({WINDOW_KEY}, who))",
    """CREATE TABLE incidents (app text, action text, class text, count bigint, first_ms bigint,
        last_ms bigint, message text, PRIMARY KEY (app, action, class))""",
    "CREATE TABLE alerts (app text, start bigint, rule text, PRIMARY KEY (app, start, rule))",
    "CREATE TABLE offsets (partition int PRIMARY KEY, last bigint)",
]


@dataclass(frozen=True)
class Stored:
    """Queries for what a contender stored, in the columns of `differences`."""

    actions: str
    incidents: str
    alerts: str


OUR_ROWS = Stored(
    """SELECT app, extract(epoch FROM window_size)::int * 1000, windrow.to_ms(window_start), action,
              transactions, errors, slow, round(mean_ms * transactions), users, p95_ms FROM apm.actions""",
    "SELECT app, action, count, windrow.to_ms(first_seen), windrow.to_ms(last_seen) FROM apm.incidents",
    "SELECT app, windrow.to_ms(window_start) FROM apm.alerts",
)
THEIR_ROWS = Stored(
    f"""SELECT * FROM per_payload.totals
        JOIN (SELECT {WINDOW_KEY}, count(*) FROM per_payload.users GROUP BY {WINDOW_KEY}) u
            USING ({WINDOW_KEY})
        JOIN (SELECT {WINDOW_KEY}, 1.02 ^ min(bucket) FROM (
                  SELECT *, sum(count) OVER (whole ORDER BY bucket) / sum(count) OVER whole AS rank
                  FROM per_payload.buckets WINDOW whole AS (PARTITION BY {WINDOW_KEY})) ranked
              WHERE rank >= 0.95 GROUP BY {WINDOW_KEY}) b USING ({WINDOW_KEY})""",
    "SELECT app, action, count, first_ms, last_ms FROM per_payload.incidents",
    "SELECT app, start FROM per_payload.alerts",
)
ERROR_RATE, MIN_TRANSACTIONS = 0.2, 100


@dataclass(frozen=True)
class Stream:
    topic: str
    payloads: int
    expected_file: Path


def fill(lab: Lab, apps: int, payloads: int, a_minute: int) -> Stream:
    topic = empty_topic(lab, PARTITIONS).name
    stream = Stream(topic, payloads, lab.folder / f"{topic}.csv")
    sizes = map(str, (apps, payloads, a_minute))
    with stream.expected_file.open("w") as expected:
        command = [program("bench-apm-generate"), *sizes, f"brokers={lab.brokers}", f"topic={topic}"]
        if subprocess.run(command, stdout=expected).returncode != 0:
            raise Void(f"could not fill {topic}")
    os.sync()
    return stream


def check(lab: Lab, stream: Stream, stored: Stored) -> None:
    def unlike(one: str, other: str) -> str:
        return f"SELECT count(*) FROM (({one} EXCEPT {other}) UNION ALL ({other} EXCEPT {one})) AS rows"

    columns = "transactions, errors, slow, total_ms"
    differences = lab.sql(
        """CREATE TEMP TABLE expected (start bigint, size int, app text, action text, transactions bigint,
           errors bigint, slow bigint, total_ms bigint, users int, p95 int,
           first_ms bigint, last_ms bigint)""",
        f"\\copy expected FROM '{stream.expected_file}' (FORMAT csv)",
        f"""SELECT count(*) FROM expected e
            FULL JOIN ({stored.actions}) s ({WINDOW_KEY}, {columns}, users, p95)
            USING ({WINDOW_KEY}, {columns})
            WHERE (abs(s.users - e.users) <= 0.05 * e.users
                   AND abs(s.p95 - e.p95) <= 0.01 * e.p95) IS NOT TRUE""",
        unlike(
            stored.incidents,
            "SELECT app, action, errors, first_ms, last_ms FROM expected WHERE size > 60000 AND errors > 0",
        ),
        unlike(
            stored.alerts,
            f"""SELECT app, start FROM expected WHERE size = 60000 GROUP BY 1, 2 HAVING
                sum(transactions) >= {MIN_TRANSACTIONS} AND sum(errors) / sum(transactions) > {ERROR_RATE}""",
        ),
    ).split()
    if differences != ["0"] * 3:
        raise Void("{} rows of actions, {} incidents and {} alerts are wrong".format(*differences))


def apm_command(lab: Lab, topic: str, jobs_topic: str) -> list[str]:
    # Also counts the statements that run inside functions, such as those that judge each app's rules.
    counted = f"{lab.postgres} options=-cpg_stat_statements.track=all"
    options = ["--brokers", lab.brokers, "--postgres", counted, "--pipeline", fresh_name("apm")]
    return [program("windrow-apm"), *options, "--topic", topic, "--alert-topic", jobs_topic, "--until-end"]


def prepare(lab: Lab, apps: int, jobs_topic: str) -> None:
    """Every app has a rule, and every other one the settings that bench-apm-generate assumes."""
    lab.sql("DROP SCHEMA IF EXISTS apm, per_payload CASCADE", *THEIR_TABLES)
    lab.empty_database()
    run_to_end(apm_command(lab, empty_topic(lab, 1).name, jobs_topic))
    lab.sql(
        f"""INSERT INTO apm.settings SELECT 'app-' || n, 200, '{{Controller0#show}}'
            FROM generate_series(0, {apps - 1}, 2) n""",
        f"""INSERT INTO apm.rules (app, name, measure, above, min_transactions)
            SELECT 'app-' || n, 'failing', 'error_rate', {ERROR_RATE}, {MIN_TRANSACTIONS}
            FROM generate_series(0, {apps - 1}) n""",
        "CREATE EXTENSION IF NOT EXISTS pg_stat_statements",
        f"SELECT pg_stat_statements_reset(0, {THIS_DATABASE}, 0)",
    )


def figures(stream: Stream, seconds: float, statements: float) -> dict[str, float]:
    return {RATE: stream.payloads / seconds, STATEMENTS: statements * 1000 / stream.payloads}


def run_ours(lab: Lab, stream: Stream, jobs_topic: str) -> dict[str, float]:
    process = run_to_end(apm_command(lab, stream.topic, jobs_topic))
    committed, statements = lab.sql(
        "SELECT extract(epoch FROM max(pg_xact_commit_timestamp(xmin))) FROM windrow.checkpoints",
        f"SELECT sum(calls) FROM pg_stat_statements WHERE dbid = {THIS_DATABASE}",
    ).split()
    check(lab, stream, OUR_ROWS)
    seconds = float(committed) - process.matching(READING)[0].at
    return figures(stream, seconds, int(statements)) | {RSS: process.peak_rss_bytes / 1e6}


def run_theirs(lab: Lab, stream: Stream) -> dict[str, float]:
    arguments = [lab.brokers, stream.topic, str(PARTITIONS), lab.postgres]
    process = run_to_end([program("bench-apm-per-payload"), *arguments])
    check(lab, stream, THEIR_ROWS)
    seconds = process.matching("committed")[0].at - process.matching(READING)[0].at
    return figures(stream, seconds, next(process.samples())[2])


def apm(lab: Lab, plan: Plan, results: Results) -> None:
    apps = max(plan.sized(APPS), PARTITIONS)
    a_minute = PAYLOADS_A_MINUTE * apps // APPS
    whole = fill(lab, apps, PAYLOADS * apps // APPS, a_minute)
    prefix = fill(lab, apps, PREFIX_PAYLOADS * apps // APPS, a_minute)
    jobs_topic = empty_topic(lab, 1).name
    ours = results.entry("apm", OURS, f"{whole.payloads:,} payloads of 5 transactions, {apps:,} apps")
    for _ in range(plan.repeats):
        prepare(lab, apps, jobs_topic)
        ours.add(run_ours(lab, whole, jobs_topic))
    theirs = results.entry("apm", THEIRS, f"the first {prefix.payloads:,}")
    for _ in range(plan.slow_repeats):
        prepare(lab, apps, jobs_topic)
        theirs.add(run_theirs(lab, prefix))


SUITES = {"apm": apm}


def targets(results: Results) -> Iterator[Target]:
    def ratio(over: str, under: str, measure: str) -> float:
        return results.median("apm", over, measure) / results.median("apm", under, measure)

    yield Target(f"{OURS}'s rate over that of {THEIRS}", ratio(OURS, THEIRS, RATE), 50)
    yield Target(f"statements of {THEIRS} over {OURS}'s", ratio(THEIRS, OURS, STATEMENTS), 1000)
