"""A bounded run ends once the checkpoints cover what the log held at its start."""

import json

import pytest
from confluent_kafka import Producer
from harness import LAST_WEEK, now_ms, series, window_of
from traffic import LiveTraffic, fill


def test_empty_topic(pipeline):
    pipeline.create_topic(3)
    pipeline.run_to_end()
    assert pipeline.query("select count(*) from windrow.metrics") == [(0,)]


def test_topic_emptied_by_retention(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 5)
    pipeline.delete_records_before(5)
    pipeline.run_to_end()
    assert pipeline.totals() == {}


def test_open_windows_are_stored_and_a_second_run_adds_nothing(pipeline):
    time_ms = now_ms()
    pipeline.create_topic(3)
    pipeline.send(["hits:2|c"] * 5, time_ms=time_ms)
    for _ in range(2):
        pipeline.run_to_end()
        assert pipeline.totals() == {series(window_of(time_ms), "app", "hits"): (5, 10)}


@pytest.mark.parametrize(("processes", "threads"), [(1, 4), (3, 1), (3, 4)])
def test_members_share_the_work(pipeline, processes, threads):
    model = {}
    pipeline.create_topic(8)
    fill(pipeline, model, 0, 300_000, late_percent=1)
    members = [pipeline.start("--until-end", threads=threads) for _ in range(processes)]
    members[0].wait()
    assert pipeline.totals() == model
    for member in members:
        member.wait()
    assert pipeline.totals() == model


def test_members_without_partitions_leave_the_group_too(pipeline):
    pipeline.create_topic()
    process = pipeline.start(threads=3, session=("-X", "session.timeout.ms=120000"))
    pipeline.wait_for_members(3, partitions_each=0)
    process.stop()
    pipeline.wait_until(
        lambda: not pipeline.admin.describe_consumer_groups([pipeline.name])[pipeline.name].result().members
    )


def test_run_ends_while_the_log_grows(pipeline):
    pipeline.create_topic(2)
    pipeline.send(["old:1|c"] * 5)
    with LiveTraffic(pipeline, 2, 60_000) as traffic:
        pipeline.run_to_end()
        assert pipeline.totals()[series(LAST_WEEK, "app", "old")] == (5, 5)
    pipeline.run_to_end()
    assert pipeline.totals() == traffic.model | {series(LAST_WEEK, "app", "old"): (5, 5)}


def test_log_that_ends_in_an_aborted_transaction(pipeline):
    pipeline.create_topic()
    pipeline.producer = Producer({"bootstrap.servers": pipeline.brokers, "transactional.id": pipeline.name})
    pipeline.producer.init_transactions()
    for finish in pipeline.producer.commit_transaction, pipeline.producer.abort_transaction:
        pipeline.producer.begin_transaction()
        pipeline.send(["hits:1|c"] * 5)
        finish()
    for _ in range(2):
        pipeline.run_to_end()
        assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (5, 5)}


def test_json_file_goes_through_both_programs(pipeline, tmp_path):
    events = [{"at": LAST_WEEK + n, "shop": f"s{n % 2}", "order": {"cents": n}} for n in range(100)]
    path = tmp_path / "orders.json"
    path.write_text(json.dumps(events, indent=2))
    pipeline.create_topic(3)
    address = ("--brokers", pipeline.brokers, "--topic", pipeline.name)
    pipeline.launch("windrow-produce", *address, "--key", "shop", path).wait()
    pipeline.run_to_end("--time", "at", "--sum", "order.cents", format="json")
    assert pipeline.totals() == {
        series(LAST_WEEK, "s0", "events"): (50, 50),
        series(LAST_WEEK, "s1", "events"): (50, 50),
        series(LAST_WEEK, "s0", "order.cents"): (50, sum(range(0, 100, 2))),
        series(LAST_WEEK, "s1", "order.cents"): (50, sum(range(1, 100, 2))),
    }


def test_processes_that_each_have_a_stopped_partition_both_fail(pipeline):
    pipeline.create_topic(3)
    pipeline.send(["hits:1|c"], partition=0)
    pipeline.run_to_end()
    for partition in range(3):
        pipeline.send(["hits:1|c"] * 5, partition=partition)
        pipeline.delete_records_before(3, partition)
    with pipeline.database.transaction():
        pipeline.query("select from windrow.checkpoints for update")  # no claim until both have joined
        members = [pipeline.start("--until-end") for _ in range(2)]
        pipeline.wait_for_members(2)
    for member in members:
        assert "windrow-admin resume" in member.wait(1)
