"""Times dashboard queries through windrow.metrics over a day of stored rows, and checks their answers.

Works in a database of its own, which it creates and drops. Scale 1 is 10 million rows, about 1.5 GB.
"""

import argparse
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psycopg
from stored_sketches import bitmap_of, bucket_of, dense_distinct_count, paged_histogram

Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]

SCHEMA = Path(__file__).resolve().parent.parent / "lib/postgres/sql"
DAY = datetime(2026, 3, 1, tzinfo=UTC)
MINUTES = 1440
KEYS_AT_FULL_SCALE = 70
METRICS = 5
ROUTES = 20
# Each minute's sketches hold its own pair of groups, so that 1,440 different ones are quick to make.
GROUPS = 40
VALUES_IN_GROUP = 5_000
MEMBERS_IN_GROUP = 10_000
REPEATS = 7


@dataclass(frozen=True)
class Figure:
    name: str
    stored_rows: int
    target_ms: float
    first_ms: float  # on a new connection
    median_ms: float


@dataclass(frozen=True)
class Query:
    name: str
    target_ms: float
    sql: str
    is_right: Callable[[list[Row]], bool]


class Samples:
    """The values and members behind the day's sketches."""

    def __init__(self) -> None:
        draw = random.Random(1)
        self.values = [[draw.lognormvariate(3, 1) for _ in range(VALUES_IN_GROUP)] for _ in range(GROUPS)]
        self.members = [[draw.getrandbits(64) for _ in range(MEMBERS_IN_GROUP)] for _ in range(GROUPS)]
        self.pairs = draw.sample([(a, b) for a in range(GROUPS) for b in range(GROUPS) if a != b], MINUTES)

    def sketches(self) -> Iterator[tuple[bytes, bytes]]:
        counts = [Counter(map(bucket_of, values)) for values in self.values]
        bitmaps = [bitmap_of(members) for members in self.members]
        for a, b in self.pairs:
            yield paged_histogram(counts[a] + counts[b]), dense_distinct_count(bitmaps[a] | bitmaps[b])

    def exact_quantile(self, q: float) -> float:
        uses = Counter(group for pair in self.pairs for group in pair)
        to_pass = q * uses.total() * VALUES_IN_GROUP
        for value, weight in sorted((value, uses[group]) for group in uses for value in self.values[group]):
            to_pass -= weight
            if to_pass <= 0:
                return value
        raise ValueError(f"no value has rank {q}")

    def exact_distinct_count(self) -> int:
        return len({member for members in self.members for member in members})


@contextmanager
def own_database(conninfo: str) -> Iterator[str]:
    name = f"windrow_queries_{time.time_ns()}"
    with psycopg.connect(conninfo, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield psycopg.conninfo.make_conninfo(conninfo, dbname=name)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def add_series(db: Connection, keys: int) -> None:
    db.execute(
        """CREATE TEMPORARY TABLE planned AS
           SELECT md5(concat_ws('/', key, name, route))::uuid AS id, * FROM (
               SELECT 'counter' AS kind, 'key' || k AS key, 'metric' || m AS name, route
               FROM generate_series(1, %s::int) k, generate_series(1, %s::int) m,
                    generate_series(1, %s::int) route
               UNION ALL VALUES ('histogram', 'key1', 'duration_ms', 0), ('distinct', 'key1', 'users', 0)) s
           ORDER BY id""",
        (keys, METRICS, ROUTES),
    )
    db.execute(
        """INSERT INTO windrow.series (id, pipeline, kind, key, name, tags)
           SELECT id, 'bench', kind, key, name, jsonb_build_object('route', route::text) FROM planned"""
    )


def load(db: Connection, keys: int, samples: Samples) -> int:
    """Lays the rows out as flushes do, window by window in series order. Returns how many there are."""
    db.execute("CREATE SCHEMA windrow")
    for script in sorted(SCHEMA.glob("*.sql")):
        db.execute(script.read_bytes())
    add_series(db, keys)
    stored_rows = 0
    for minute, (histogram, distinct) in enumerate(samples.sketches()):
        stored_rows += db.execute(
            """INSERT INTO windrow.window_rows
                   (window_id, series_id, count, whole, min, max, last, last_time_ns, last_offset, sketch)
               SELECT w, id, route + 1, %(minute)s::bigint * route, 0, 1, 1, %(start)s::bigint * 1000000, 0,
                      CASE kind WHEN 'histogram' THEN %(histogram)b WHEN 'distinct' THEN %(distinct)b END
               FROM windrow.add_windows('bench', ARRAY[%(start)s::bigint], '{60000}') AS w, planned""",
            {
                "minute": minute,
                "start": int(DAY.timestamp() + 60 * minute) * 1000,
                "histogram": histogram,
                "distinct": distinct,
            },
        ).rowcount
    # As autovacuum would: it never analyses a partitioned table itself.
    db.execute("VACUUM ANALYZE windrow.series, windrow.windows, windrow.window_rows_0")
    return stored_rows


def metrics_between(first_minute: int, end_minute: int, name: str) -> str:
    start, end = (DAY + timedelta(minutes=minute) for minute in (first_minute, end_minute))
    return f"""FROM windrow.metrics
               WHERE pipeline = 'bench' AND window_size = '1 minute' AND key = 'key1' AND name = '{name}'
                 AND window_start >= '{start}' AND window_start < '{end}'"""


def counter_row(minute: int, route: int) -> Row:
    return DAY + timedelta(minutes=minute), route, route + 1, minute * route


def queries(samples: Samples) -> list[Query]:
    counters = "SELECT window_start, (tags->>'route')::int, count, sum"
    p95, members = samples.exact_quantile(0.95), samples.exact_distinct_count()
    return [
        Query(
            "one series over a day",
            50,
            f"""{counters} {metrics_between(0, MINUTES, "metric2")} AND tags = '{{"route": "7"}}'
                ORDER BY 1""",
            lambda rows: rows == [counter_row(minute, 7) for minute in range(MINUTES)],
        ),
        Query(
            "one key's metric over an hour",
            50,
            f"{counters} {metrics_between(600, 660, 'metric3')} ORDER BY 1, 2",
            lambda rows: rows == [counter_row(m, r + 1) for m in range(600, 660) for r in range(ROUTES)],
        ),
        Query(
            "p95 of 1,440 merged histograms",
            150,
            f"""SELECT count(*), windrow.quantile(windrow.merge(sketch), 0.95)
                {metrics_between(0, MINUTES, "duration_ms")}""",
            lambda rows: rows[0][0] == MINUTES and math.isclose(rows[0][1], p95, rel_tol=0.01),
        ),
        Query(
            "distinct count of 1,440 merged sketches",
            300,
            f"""SELECT count(*), windrow.distinct_count(windrow.merge(sketch))
                {metrics_between(0, MINUTES, "users")}""",
            lambda rows: rows[0][0] == MINUTES and math.isclose(rows[0][1], members, rel_tol=0.03),
        ),
    ]


def time_query(conninfo: str, query: Query, stored_rows: int) -> Figure:
    times_ms = []
    with psycopg.connect(conninfo, autocommit=True, prepare_threshold=None) as db:
        for _ in range(REPEATS):
            started = time.perf_counter()
            rows = db.execute(query.sql).fetchall()
            times_ms.append(1000 * (time.perf_counter() - started))
            if not query.is_right(rows):
                raise RuntimeError(f"{query.name}: a wrong answer of {len(rows)} rows, from {rows[:3]}")
    return Figure(query.name, stored_rows, query.target_ms, times_ms[0], statistics.median(times_ms))


def measure_queries(conninfo: str, scale: float = 1) -> list[Figure]:
    """Raises RuntimeError on a wrong answer. The role needs the right to create a database."""
    samples = Samples()
    with own_database(conninfo) as database:
        with psycopg.connect(database, autocommit=True, options="-c synchronous_commit=off") as db:
            stored_rows = load(db, max(1, round(KEYS_AT_FULL_SCALE * scale)), samples)
        return [time_query(database, query, stored_rows) for query in queries(samples)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conninfo")
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    figures = measure_queries(arguments.conninfo, arguments.scale)
    print(f"{figures[0].stored_rows:,} stored rows")
    for figure in figures:
        print(
            f"{figure.name:40} median {figure.median_ms:6.1f} ms, first {figure.first_ms:6.1f} ms, "
            f"target {figure.target_ms:.0f} ms"
        )
    return int(any(figure.median_ms >= figure.target_ms for figure in figures))


if __name__ == "__main__":
    raise SystemExit(main())
