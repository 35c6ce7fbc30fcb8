"""Every record counts once, whoever crashes, joins or leaves."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import LAST_WEEK, NO_UPKEEP, SHORT_SESSION, Process, add, now_ms, series, sleep_until, window_of
from traffic import LiveTraffic, fill

EAGER = pytest.param(
    ("-X", "partition.assignment.strategy=range"),
    marks=pytest.mark.skipif("group.protocol=consumer" in SHORT_SESSION, reason="for classic groups"),
)


def test_ten_million_records_survive_kills_and_a_second_process(pipeline):
    """The log grows by slices, so that each fault finds unread records however fast the engine is."""
    chance = random.Random(1)
    slice_size, model = 1_000_000, {}
    options = ("--set", "checkpoint_interval=100ms")
    pipeline.create_topic(8)

    def wait_for_progress(step, share):
        pipeline.wait_until(lambda: pipeline.progress() > (step + share) * slice_size, 0.005)

    def join_and_leave_under_load(step, leave):
        pipeline.wait_for_members(1)
        with ThreadPoolExecutor() as pool:
            filling = pool.submit(fill, pipeline, model, step * slice_size, slice_size, late_percent=1)
            wait_for_progress(step, 0)
            second = pipeline.start(*options)
            pipeline.wait_for_members(2)
            wait_for_progress(step, chance.uniform(0.5, 0.8))
            leave(second)
            filling.result()

    interrupted = 0
    for step in range(10):
        leave = {2: Process.stop, 6: Process.kill}.get(step)
        if leave:
            first = pipeline.start(*options)
            join_and_leave_under_load(step, leave)
        else:
            fill(pipeline, model, step * slice_size, slice_size, late_percent=1)
            first = pipeline.start(*options, threads=1 + step % 2)
            wait_for_progress(step, chance.uniform(0, 0.5))
        time.sleep(chance.uniform(0, 0.02))
        first.kill()
        interrupted += pipeline.progress() < (step + 1) * slice_size
    pipeline.run_to_end()

    assert interrupted >= 3
    assert pipeline.progress() == 10 * slice_size
    assert pipeline.totals() == model
    assert pipeline.dead_letters() == []


def test_series_fed_by_two_partitions_survives_a_join_and_a_kill(pipeline):
    options = ("--window", "2s", "--grace", "1s", "--set", "checkpoint_interval=500ms")
    pipeline.create_topic(2)
    first = pipeline.start(*options)
    pipeline.wait_for_members(1)
    start_ms = window_of(now_ms(), 2000) + 2000
    for tick in range(40):
        time_ms = start_ms + tick * 200
        sleep_until(time_ms)
        for partition in range(2):
            pipeline.send(["hits:1|c"] * 50, time_ms=time_ms, partition=partition)
        if tick == 5:
            pipeline.start(*options)
        if tick == 25:
            first.kill()
    pipeline.wait_for_totals({series(start_ms + n * 2000, "app", "hits"): (1000, 1000) for n in range(4)})


@pytest.mark.parametrize("assignor", [(), EAGER], ids=["cooperative", "eager"])
def test_live_stream_gets_one_row_a_window_across_restarts_and_rebalances(pipeline, assignor):
    options = ("--window", "2s", "--grace", "2s", *NO_UPKEEP, *assignor)
    pipeline.create_topic(4)
    with LiveTraffic(pipeline, 4, 2000) as traffic:
        first = pipeline.start(*options)
        pipeline.wait_until(pipeline.stored_rows)
        first.stop()
        first = pipeline.start(*options)
        pipeline.wait_for_members(1)
        time.sleep(1)
        pipeline.start(*options, threads=2)
        pipeline.wait_for_members(3)
        time.sleep(1)
        first.stop()
        pipeline.wait_for_members(2)
    pipeline.wait_for_totals(traffic.model)
    assert pipeline.stored_rows() == len(traffic.model)


def test_backlog_gets_one_row_a_window_across_restarts(pipeline):
    model, records = {}, 2_000_000
    pipeline.create_topic(8)
    fill(pipeline, model, 0, records)
    stops = [0]
    while stops[-1] < records:
        process = pipeline.start("-X", "max.partition.fetch.bytes=16384", *NO_UPKEEP)
        goal = min(records, stops[-1] + records // 8)
        pipeline.wait_until(lambda goal=goal: pipeline.progress() >= goal, 0.005)
        process.stop()
        stops.append(pipeline.progress())
    pipeline.start(*NO_UPKEEP)
    pipeline.wait_for_totals(model)
    assert len(stops) > 2, "no restart fell inside the backlog"
    assert pipeline.stored_rows() == len(model)


def test_no_statement_runs_between_flushes(pipeline):
    def statements():
        return pipeline.value(
            "select sum(calls) from pg_stat_statements join pg_database on oid = dbid"
            " where datname = current_database() and query not like '%pg_stat_statements%'"
        )

    pipeline.database.execute("create extension pg_stat_statements")
    pipeline.create_topic(2)
    pipeline.start("--window", "10s", "--grace", "0s", *NO_UPKEEP)
    pipeline.wait_for_members(1)
    start_ms = window_of(now_ms() + 1000, 10_000) + 10_000
    model = {}
    sleep_until(start_ms + 3000)

    before = statements()
    while now_ms() < start_ms + 7000:
        for key in ("a", "b", "c", "d"):
            pipeline.send(["hits:1|c"] * 100, key, start_ms)
            add(model, series(start_ms, key, "hits"), 100, 100)
        time.sleep(0.1)
    time.sleep(0.5)
    assert statements() == before

    sleep_until(start_ms + 12_000)
    pipeline.wait_until(lambda: statements() > before)
    assert statements() - before < 40
    pipeline.wait_for_totals(model)
    assert pipeline.stored_rows() == len(model)


def test_sigterm_stores_open_windows_in_the_snapshot(pipeline):
    open_ms = window_of(now_ms()) + 600_000
    pipeline.create_topic()
    pipeline.send(["hits:2|c"] * 5, time_ms=open_ms)
    pipeline.send(["hits:1|c"])
    process = pipeline.start()
    pipeline.wait_until(pipeline.stored_rows)
    process.stop()
    assert pipeline.progress() == 6
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (1, 1)}

    # With the records gone from the log, only the snapshot can supply them.
    pipeline.delete_records_before(6)
    pipeline.run_to_end()
    assert pipeline.totals() == {
        series(LAST_WEEK, "app", "hits"): (1, 1),
        series(open_ms, "app", "hits"): (5, 10),
    }
