"""Time never changes the answer."""

import signal
import time

import psycopg
from harness import LAST_WEEK, NO_UPKEEP, now_ms, series, window_of
from traffic import LiveTraffic

INT64_MAX = 2**63 - 1


def test_quiet_stream_closes_its_window(pipeline):
    """Never early, and within two seconds. A busy machine may hold up one window, so it gets further ones."""

    def a_window_closes_promptly():
        start_ms = window_of(now_ms(), 2000) + 2000
        pipeline.send(["hits:1|c"] * 3, time_ms=start_ms)
        model[series(start_ms, "app", "hits")] = (3, 3)
        pipeline.wait_for_totals(model)
        delay_ms = now_ms() - (start_ms + 2000 + 1000)
        assert delay_ms >= 0
        return delay_ms <= 2000

    model = {}
    pipeline.create_topic()
    pipeline.start("--window", "2s", "--grace", "1s")
    pipeline.wait_for_members(1)
    pipeline.wait_until(a_window_closes_promptly)


def test_old_window_read_at_full_speed_is_one_row(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 600)
    pipeline.run_to_end()
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (600, 600)}


def test_old_window_read_across_flushes_is_one_row(pipeline):
    pipeline.create_topic()
    pipeline.start("--window", "1s", "--set", "checkpoint_interval=200ms", *NO_UPKEEP)
    for sent in range(100, 700, 100):
        pipeline.send(["hits:1|c"] * 100)
        pipeline.wait_for_totals({series(LAST_WEEK, "app", "hits"): (sent, sent)})
    assert pipeline.stored_rows() >= 6


def test_late_record_adds_to_the_stored_window(pipeline):
    pipeline.create_topic()
    for count, total in (10, 10), (1, 11):
        pipeline.send(["hits:1|c"] * count)
        pipeline.run_to_end()
        assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (total, total)}


def test_blocked_postgres_does_not_split_windows(pipeline):
    pipeline.create_topic(2)
    with LiveTraffic(pipeline, 2, 1000) as traffic:
        pipeline.start("--window", "1s", "--grace", "1s", "--set", "store_timeout=2s", *NO_UPKEEP)
        pipeline.wait_until(pipeline.stored_rows)
        with psycopg.connect(pipeline.postgres) as blocker:
            blocker.execute("lock windrow.window_rows in share mode")
            before = pipeline.stored_rows()
            time.sleep(7)
            assert pipeline.stored_rows() == before
    pipeline.wait_for_totals(traffic.model)
    assert pipeline.stored_rows() == len(traffic.model)


def test_frozen_process_does_not_take_unread_records_for_silence(pipeline):
    pipeline.create_topic(2)
    with LiveTraffic(pipeline, 2, 1000) as traffic:
        process = pipeline.start(
            "--window", "1s", "--grace", "1s", *NO_UPKEEP, session=("-X", "session.timeout.ms=30000")
        )
        pipeline.wait_until(pipeline.stored_rows)
        process.signal(signal.SIGSTOP)
        time.sleep(7)
        process.signal(signal.SIGCONT)
    pipeline.wait_for_totals(traffic.model)
    assert pipeline.stored_rows() == len(traffic.model)


def test_open_windows_close_on_schedule_after_a_crash(pipeline):
    def snapshot_bytes():
        return pipeline.value("select coalesce(octet_length(snapshot), 0) from windrow.checkpoints")

    options = ("--window", "2s", "--grace", "0s", "--set", "checkpoint_interval=200ms")
    pipeline.create_topic()
    process = pipeline.start(*options)
    pipeline.wait_for_members(1)
    start_ms = window_of(now_ms(), 2000) + 8000
    pipeline.send([f"hits:{n}|c|#user:{n}" for n in range(1000)], time_ms=start_ms)
    pipeline.wait_until(lambda: pipeline.progress() == 1000)
    process.kill()
    assert pipeline.stored_rows() == 0 and snapshot_bytes() > 1000

    pipeline.start(*options)
    pipeline.wait_for_totals({series(start_ms, "app", "hits", user=str(n)): (1, n) for n in range(1000)})
    assert now_ms() >= start_ms + 2000
    assert snapshot_bytes() < 100


def test_wild_record_times_are_dead_letters_and_none_means_arrival(pipeline):
    pipeline.create_topic(config={"message.timestamp.after.max.ms": str(INT64_MAX)})
    for time_ms in (-1, 1, LAST_WEEK // 1000, LAST_WEEK * 1000, INT64_MAX):
        pipeline.send(["hits:1|c"], time_ms=time_ms)
    before_ms = now_ms()
    pipeline.run_to_end()

    [(identity, total)] = pipeline.totals().items()
    assert total == (1, 1) and window_of(before_ms) <= identity.window_ms <= now_ms()
    reasons = {offset: reason for offset, reason, _ in pipeline.dead_letters()}
    assert list(reasons) == [1, 2, 3, 4]
    assert "seconds" in reasons[2] and "microseconds" in reasons[3]


def test_wild_event_times_are_dead_letters(pipeline, metrics_message):
    wild = [-1, 0, LAST_WEEK // 1000, INT64_MAX, -INT64_MAX - 1]
    messages = [
        metrics_message(series=b"chits", integers=[1], time_offsets_ms=[t]) for t in [*wild, LAST_WEEK]
    ]
    messages.append(metrics_message(series=b"chits", time_ms=INT64_MAX, time_offsets_ms=[INT64_MAX]))
    pipeline.create_topic()
    pipeline.send(message.SerializeToString() for message in messages)
    pipeline.run_to_end(format="protobuf")

    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (1, 1)}
    reasons = {offset: reason for offset, reason, _ in pipeline.dead_letters()}
    assert list(reasons) == [0, 1, 2, 3, 4, 6]
    assert all("time" in reason for reason in reasons.values()) and "seconds" in reasons[2]
