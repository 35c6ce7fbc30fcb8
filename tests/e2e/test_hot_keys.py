import json
import random
from collections import Counter

from harness import LAST_WEEK, read_topic
from intake import Intake, head

PARTITIONS = 20
VIEW = """
    select window_start, key, name, tags::text, kind, count, sum, min, max, last,
        case kind
            when 'histogram' then array[windrow.quantile(sketch, 0.5), windrow.quantile(sketch, 0.99)]
            when 'distinct' then array[windrow.distinct_count(sketch)::float8] end
    from windrow.metrics where pipeline = %s order by 1, 2, 3, 4, 5
"""


def skew(records):
    return max(Counter(record.partition() for record in records).values()) * PARTITIONS / len(records)


def test_a_key_at_80_percent_is_spread_and_the_view_is_the_same(pipeline, tmp_path):
    rng = random.Random(9)
    events = [
        {
            "page": "home" if rng.random() < 0.8 else f"page{rng.randrange(200)}",
            "time": LAST_WEEK + number,
            "ms": rng.randrange(1, 5000),
            "user": rng.randrange(20_000),
        }
        for number in range(80_000)
    ]
    path = tmp_path / "events"
    path.write_text("\n".join(map(json.dumps, events)))
    fields = ("--time=time", "--sum=ms", "--gauge=ms", "--histogram=ms", "--distinct=user")
    pipeline.create_topic(PARTITIONS)
    address = ("--brokers", pipeline.brokers, "--topic", pipeline.name, "--key", "page")

    def run(spreads):
        pipeline.launch("windrow-produce", *address, "--set", f"spread_hot_keys={spreads}", path).wait()
        pipeline.run_to_end(*fields, format="json")
        rows = pipeline.query(VIEW, pipeline.name)
        pipeline.database.execute("truncate windrow.window_rows")
        return rows

    plain_view = run(False)
    plain = read_topic(pipeline.brokers, pipeline.name)
    spread_view = run(True)
    seen = {(record.partition(), record.offset()) for record in plain}
    spread = [
        r for r in read_topic(pipeline.brokers, pipeline.name) if (r.partition(), r.offset()) not in seen
    ]

    assert skew(plain) > 15 and skew(spread) <= 1.5
    assert Counter(record.key().decode() for record in spread) == Counter(event["page"] for event in events)
    places = [{(r.key(), r.partition()) for r in run if r.key() != b"home"} for run in (plain, spread)]
    assert places[0] == places[1]
    assert spread_view == plain_view
    assert sum(row[5] for row in spread_view if row[2] == "events") == len(events)


def test_ingest_spreads_a_busy_app_whose_signed_gauges_become_dead_letters(pipeline):
    pipeline.create_topic(4)
    intake = Intake(pipeline, "--spread-hot-keys", "--set", "http.request_timeout=5m")
    body = b"hits:1|c".ljust(8192, b"\n")
    clients = [intake.open_socket() for _ in range(50)]
    sent = []

    def is_spread():
        for _ in range(6):
            for client in clients:
                client.sendall(head(len(body)) + body)
            sent.extend(client.recv(1000).split()[1] for client in clients)
        return {record.partition() for record in read_topic(pipeline.brokers, pipeline.name)} == {0, 1, 2, 3}

    pipeline.wait_until(is_spread)
    assert set(sent) == {b"202"}
    intake.process.stop()
    intake = Intake(pipeline, "--spread-hot-keys")  # which has seen no key spread
    assert intake.post(b"queue:+5|g").status == 202
    assert intake.post(b"pool:0|g\npool:-2|g").status == 202

    pipeline.run_to_end(format="statsd")
    [(_, reason, payload)] = pipeline.dead_letters()
    assert payload == b"queue:+5|g" and "spread" in reason
    gauges = "select key, name, last from windrow.metrics where kind = 'gauge' order by 1"
    assert pipeline.query(gauges) == [("shop", "pool", -2)]
    assert pipeline.value("select sum(sum) from windrow.metrics where name = 'hits'") == len(sent)
