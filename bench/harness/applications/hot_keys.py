"""One key at 80% of the traffic on 20 partitions, with and without spreading."""

import random
from collections.abc import Iterator
from pathlib import Path

from ..lab import Lab, fresh_name, program
from ..plan import Plan
from ..process import Void, run_to_end
from ..results import Results, Target
from ..workloads import empty_topic

PARTITIONS, HOT_SHARE, COLD_KEYS = 20, 0.8, 1000
EVENTS, LEAST_EVENTS = 2_000_000, 50_000
FIRST_TIME_MS = 1_700_000_000_000
FIELDS = ["--format=json", "--time=time", "--sum=ms", "--gauge=ms", "--histogram=ms", "--distinct=user"]
SKEW = "busiest partition over the mean"

VIEW = """SELECT window_start, key, name, kind, count, sum, min, max, last, CASE kind
    WHEN 'histogram' THEN ARRAY[windrow.quantile(sketch, 0.5), windrow.quantile(sketch, 0.99)]
    WHEN 'distinct' THEN ARRAY[windrow.distinct_count(sketch)::float8] END
    FROM windrow.metrics WHERE pipeline = '{}'"""


def write_events(path: Path, count: int) -> None:
    """No two share a time, so that no `last` is a tie."""
    rng = random.Random(1)
    with path.open("w") as file:
        for number in range(count):
            page = "home" if rng.random() < HOT_SHARE else f"page{rng.randrange(COLD_KEYS)}"
            values = f'"ms":{rng.randrange(1, 5000)},"user":{rng.randrange(1_000_000)}'
            file.write(f'{{"page":"{page}","time":{FIRST_TIME_MS * 1000 + number * 100},{values}}}\n')


def send_and_store(lab: Lab, path: Path, count: int, spreads: bool) -> tuple[str, float]:
    """Returns the pipeline's name and the skew of its topic."""
    address = [f"--brokers={lab.brokers}", f"--topic={empty_topic(lab, PARTITIONS).name}"]
    run_to_end(
        [program("windrow-produce"), *address, "--key=page", f"--set=spread_hot_keys={spreads}", str(path)]
    )
    pipeline = fresh_name("hot")
    address += [f"--postgres={lab.postgres}", f"--pipeline={pipeline}"]
    run_to_end([program("windrow-aggregate"), *address, *FIELDS, "--until-end"])
    stored = lab.sql(
        f"SELECT sum(sum) FROM windrow.metrics WHERE pipeline = '{pipeline}' AND name = 'events'"
    )
    if stored != str(count):
        raise Void(f"{stored} of {count} events were stored")
    busiest = lab.sql(f"SELECT max(next_offset) FROM windrow.checkpoints WHERE pipeline = '{pipeline}'")
    return pipeline, int(busiest) * PARTITIONS / count


def hot_keys(lab: Lab, plan: Plan, results: Results) -> None:
    count, path = max(plan.sized(EVENTS), LEAST_EVENTS), lab.folder / "hot-keys.json"
    write_events(path, count)
    lab.empty_database()
    views = []
    for subject, spreads in (("unspread", False), ("spread", True)):
        pipeline, skew = send_and_store(lab, path, count, spreads)
        results.entry("hot_keys", subject, f"{count:,} events, {PARTITIONS} partitions").add({SKEW: skew})
        views.append(VIEW.format(pipeline))
    path.unlink()
    plain, spread = views
    differences = lab.sql(
        f"SELECT count(*) FROM (({plain} EXCEPT {spread}) UNION ({spread} EXCEPT {plain})) d"
    )
    if differences != "0":
        raise Void(f"{differences} rows differ between the spread and the unspread view")


def targets(results: Results) -> Iterator[Target]:
    yield Target(f"hot keys: {SKEW}", results.median("hot_keys", "spread", SKEW), at_most=1.5)


SUITES = {"hot_keys": hot_keys}
