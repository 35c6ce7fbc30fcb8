"""Keyed rows, the hook and the outbox, through tests/e2e/ledger.c."""

from harness import LAST_WEEK, read_topic
from ledger import start_ledger


def waiting(pipeline):
    return pipeline.value("select count(*) from windrow.outbox")


def values(pipeline, topic):
    return [message.value() for message in read_topic(pipeline.brokers, topic)]


def test_kills_lose_no_message_and_repeat_no_row(pipeline):
    out, keys, each, rounds = f"{pipeline.name}_out", "abcdefgh", 300, 4
    pipeline.create_topic(4)
    pipeline.create_topic(2, name=out)
    survivor = start_ledger(pipeline, maintenance_interval="1s")
    for turn in range(rounds):
        victim = start_ledger(pipeline) if turn % 2 else None
        if victim:
            pipeline.wait_until(lambda victim=victim: "reading from" in victim.log)
        before = pipeline.progress()
        for key in keys:
            numbers = range(turn * each, (turn + 1) * each)
            pipeline.send([f"{out} {number}" for number in numbers], key=key, flush=False)
        if victim:
            pipeline.wait_until(lambda before=before: pipeline.progress() > before, poll_s=0.001)
            victim.kill()
        pipeline.flush()
    total = len(keys) * each * rounds
    pipeline.wait_until(lambda: pipeline.progress() == total)
    survivor.stop()

    assert waiting(pipeline) == 0
    assert dict(pipeline.query("select name, records from ledger")) == dict.fromkeys(keys, each * rounds)
    assert pipeline.value("select sum(records) from flushes") == total
    first_of_id = {}
    for message in read_topic(pipeline.brokers, out):
        content = (message.key().decode(), int(message.value()))
        assert first_of_id.setdefault(dict(message.headers())["windrow-id"], content) == content
    for key in keys:
        assert [number for name, number in first_of_id.values() if name == key] == list(range(each * rounds))


def test_a_missing_topic_or_a_large_message_holds_up_nothing_else(pipeline):
    out, absent = f"{pipeline.name}_out", f"{pipeline.name}_absent"
    pipeline.create_topic()
    pipeline.create_topic(config={"max.message.bytes": "80000"}, name=out)
    large = "x" * 90_000
    pipeline.send(
        [f"{absent} 1", f"{out} 2", f"{out} {large}", f"{out} {large * 2}", f"{absent} 3", f"{out} 4"]
    )
    limits = {
        "kafka.message.max.bytes": 100_000,
        "kafka.compression.codec": "none",
        "kafka.fetch.max.bytes": 10**6,
    }
    process = start_ledger(pipeline, **limits)
    pipeline.wait_until(lambda: pipeline.progress() == 6 and waiting(pipeline) == 2)
    assert values(pipeline, out) == [b"2", b"4"]
    letters = pipeline.dead_letters()
    assert [(offset, len(payload)) for offset, _, payload in letters] == [(2, 90_000), (3, 180_000)]
    assert all("too large" in reason for _, reason, _ in letters)
    process.kill()

    start_ledger(pipeline, until_end="true", stop_timeout="1s").wait(1)
    assert waiting(pipeline) == 2
    pipeline.create_topic(name=absent)
    start_ledger(pipeline, until_end="true", stop_timeout="50s").wait()
    assert values(pipeline, absent) == [b"1", b"3"]
    assert waiting(pipeline) == 0


def test_a_bounded_run_drains_the_outbox_and_passes_an_id_on(pipeline):
    out = f"{pipeline.name}_out"
    pipeline.create_topic()
    pipeline.create_topic(name=out)
    headers = [("windrow-id", "older"), ("other", "x"), ("windrow-id", "given")]
    pipeline.producer.produce(pipeline.name, f"{out} ", "k", timestamp=LAST_WEEK, headers=headers)
    pipeline.flush()
    start_ledger(pipeline, until_end="true", checkpoint_interval="1h").wait()
    sent = [(it.key(), it.value(), it.headers()) for it in read_topic(pipeline.brokers, out)]
    assert sent == [(b"k", b"", [("windrow-id", b"given")])]
