"""A log that no longer fits its checkpoint stops the partition, and windrow-admin is the way out."""

import pytest
from harness import LAST_WEEK, series

HITS = series(LAST_WEEK, "app", "hits")


@pytest.fixture(autouse=True)
def checkpoint_at_100(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 100)
    pipeline.run_to_end()


def expire_unread_records(pipeline):
    pipeline.send(["hits:1000|c"] * 400)
    pipeline.delete_records_before(400)


def test_expired_records_stop_the_run_until_resumed(pipeline):
    expire_unread_records(pipeline)
    log = pipeline.run_to_end(status=1)
    assert "300" in log and "windrow-admin resume" in log
    assert pipeline.progress() == 100

    assert "300" in pipeline.resume("--yes").wait()
    pipeline.run_to_end()
    assert pipeline.totals() == {HITS: (200, 100_100)}
    assert pipeline.query("select from_offset, to_offset from windrow.gaps") == [(100, 400)]


def test_resume_changes_nothing_unless_confirmed(pipeline):
    expire_unread_records(pipeline)
    assert "--yes" in pipeline.resume().wait(1)
    assert pipeline.progress() == 100
    assert pipeline.value("select count(*) from windrow.gaps") == 0


def test_resume_at_a_given_offset(pipeline):
    expire_unread_records(pipeline)
    pipeline.resume("--partition", 0, "--offset", 501, "--yes").wait(1)
    pipeline.resume("--partition", 0, "--offset", 490, "--yes").wait()
    pipeline.run_to_end()
    assert pipeline.totals() == {HITS: (110, 10_100)}


def test_resume_leaves_a_sound_checkpoint_alone(pipeline):
    pipeline.resume("--yes").wait()
    pipeline.run_to_end()
    assert pipeline.totals() == {HITS: (100, 100)}


def test_expiry_of_records_already_read_is_no_fault(pipeline):
    pipeline.send(["hits:1|c"] * 5)
    pipeline.delete_records_before(100)
    pipeline.run_to_end()
    assert pipeline.totals() == {HITS: (105, 105)}


@pytest.mark.parametrize("records", [0, 30, 100, 150])
def test_recreated_topic_stops_the_run_until_resumed(pipeline, records):
    pipeline.delete_topic()
    pipeline.create_topic()
    pipeline.send(["hits:1000|c"] * records)
    assert "windrow-admin resume" in pipeline.run_to_end(status=1)
    assert pipeline.totals() == {HITS: (100, 100)}

    if records == 30:
        assert "not made again, use --partition 0 --offset 30" in pipeline.resume().wait(1)

    # A checkpoint that lies within the new log moves only when asked for by name.
    pipeline.resume("--yes", *(("--partition", "all") if records >= 100 else ())).wait()
    pipeline.run_to_end()
    assert pipeline.totals() == {HITS: (100 + records, 100 + 1000 * records)}


@pytest.mark.parametrize("name", ["auto.offset.reset", "topic.auto.offset.reset"])
def test_no_property_makes_it_jump_over_expired_records(pipeline, name):
    expire_unread_records(pipeline)
    assert "must stay" in pipeline.run_to_end("-X", f"{name}=latest", status=2)
    assert pipeline.progress() == 100
