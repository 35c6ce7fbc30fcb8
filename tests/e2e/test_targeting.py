import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest
from harness import read_topic
from portal import Portal


@pytest.fixture
def portal(pipeline):
    return Portal(pipeline)


def test_demo(run_demo):
    assert re.search(r"spring-range +\d+ +\d+ +0\.\d+", run_demo("targeting"))


def test_answers_and_refusals_and_what_they_count(pipeline, portal):
    odd = "a\"b'c\\ {ü},&=%+\n"
    portal.load(
        contents=[{"id": odd, "title": odd, "price": 19.99, "sku": 12345678901234567890123}],
        pages=[{"id": odd, "default": odd}],
        users=[{"id": odd, "likes": "sport"}, {"id": 7, "age": "18", "country": "FR", "plan": "free"}],
    )
    portal.serve("--no-preload", "--http-threads", 2)
    shown = {"u1": "upgrade", "u2": "scores", "u3": "headlines", odd: "scores", 7: "upgrade"}
    shown |= dict.fromkeys(["", "stranger", "NULL", b"\xff", "u1\0", "u" * 5000], "headlines")
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda user: portal.decide("home", user), [*shown] * 10)) == [*shown.values()] * 10
        )
    answer = portal.ask("/decide", page=odd)
    content = {"title": odd, "price": 19.99, "sku": 12345678901234567890123}
    assert json.loads(answer.body) == {"page": odd, "content_id": odd, "content": content}
    assert answer.headers["Cache-Control"] == "no-store"

    for page in ("nowhere", b"\xff", "home\0", "p" * 5000):
        assert portal.ask("/decide", page=page, user="u1").status == 404
        assert portal.ask("/click", page=page, content="scores").status == 404
    assert portal.ask("/decide", user="u1").status == portal.ask("/click", page="home").status == 400
    assert portal.ask("/click", page="home", content="bestsellers").status == 404
    for method in ("GET", "POST"):
        assert portal.ask("/click", method, page="home", content="scores").status == 204
    assert portal.ask("/decide", "HEAD", page="home").status == 200
    assert portal.ask("/click", "HEAD", page="home", content="scores").status == 204
    stats = portal.stats()
    assert (stats["fallbacks"], stats["clicks"]["counted"]) == (0, 2)

    assert "impressions: 111 counted, 111 sent to Kafka, 0 lost" in portal.server.stop()
    pipeline.run_to_end("--window", "1m", "--window", "1h", format="protobuf")
    rates = (
        "select content, impressions, clicks, rate::float8 from targeting.click_through(%s, only_page => %s)"
    )
    counts = Counter([*shown.values()] * 10)
    assert pipeline.query(rates, pipeline.name, "home") == [
        ("headlines", counts["headlines"], 0, 0),
        ("scores", 20, 2, 0.1),
        ("upgrade", 20, 0, 0),
    ]
    assert pipeline.query(rates, pipeline.name, odd) == [(odd, 1, 0, 0)]
    assert pipeline.value("select sum(sum) from windrow.metrics where window_size = '1h'") == 113


def test_changes_arrive_without_a_restart(pipeline, portal):
    portal.serve()
    assert [portal.decide("home", user) for user in ("u1", "u2", "u3", "new")] == [
        "upgrade",
        "scores",
        "headlines",
        "headlines",
    ]
    assert portal.ask("/decide", page="sport").status == 404
    portal.load(
        users=[
            {"id": "u1", "likes": ["sport"]},
            {"id": "u2", "delete": True},
            {"id": "new", "likes": "sport"},
        ],
        pages=[{"id": "sport", "default": "scores"}, {"id": "shop", "delete": True}],
    )
    pipeline.database.execute(
        """update targeting.users set attributes = attributes || '{"country": "DE", "plan": "free"}',
           updated_at = now() where id = 'u3'"""
    )
    expected = {"u1": "scores", "u2": "headlines", "u3": "upgrade", "new": "scores"}
    pipeline.wait_until(lambda: {user: portal.decide("home", user) for user in expected} == expected)
    pipeline.wait_until(
        lambda: [portal.ask("/decide", page=page).status for page in ("sport", "shop")] == [200, 404]
    )


def test_rules_change_at_their_instant_without_a_query(pipeline, portal):
    portal.serve()
    change = time.time() // 1 + 3
    spelling = datetime.fromtimestamp(change, UTC).isoformat()
    rules = [
        {"id": "old", "end": spelling, "then": {"content": "winter-sale"}, "else": {"rule": "new"}},
        {"id": "new", "start": spelling, "then": {"content": "spring-range"}},
    ]
    portal.load(pages=[{"id": "shop", "default": "headlines", "rules": rules}])
    pipeline.wait_until(lambda: portal.decide("shop") != "bestsellers")
    loads = portal.stats()["pages"]["loads"]
    while time.time() < change:
        assert portal.decide("shop") == "winter-sale" or time.time() >= change
        time.sleep(0.005)
    assert portal.decide("shop") == "spring-range"
    assert portal.stats()["pages"]["loads"] == loads


def test_a_miss_holds_up_no_other_request(pipeline, portal):
    portal.serve("--no-preload")
    assert portal.decide("home", "u1") == "upgrade"
    misses = portal.stats()["users"]["misses"]
    with ThreadPoolExecutor(1) as pool, psycopg.connect(pipeline.postgres) as blocker:
        blocker.execute("lock targeting.users")
        waiting = pool.submit(portal.decide, "home", "u2")
        pipeline.wait_until(lambda: portal.stats()["users"]["misses"] > misses)
        assert portal.decide("home", "u1") == "upgrade"
        assert not waiting.done()
    assert waiting.result() == "scores"


def test_a_user_who_cannot_be_loaded_gets_the_default_branch_and_says_so(pipeline, portal):
    portal.serve(max_wait_ms=20)
    with psycopg.connect(pipeline.postgres) as blocker:
        blocker.execute("lock targeting.users, targeting.pages")
        answer = portal.ask("/decide", page="home", user="unheard of")
        assert json.loads(answer.body)["content_id"] == "headlines" and "Windrow-Fallback" in answer.headers
        assert portal.ask("/decide", page="unheard of").status == 503
        assert portal.decide("home", "u1") == "upgrade"
    assert portal.stats()["fallbacks"] == 1


def test_impressions_that_kafka_refuses_are_counted_and_reported(pipeline, portal):
    portal.serve(topic_config={"max.message.bytes": "10"})
    assert [portal.decide("home", "u1") for _ in range(25)] == ["upgrade"] * 25
    pipeline.wait_until(lambda: "impressions, 25 since the start" in portal.server.log)
    assert portal.stats()["impressions"] == {"counted": 25, "sent": 0, "lost": 25}
    assert "impressions: 25 counted, 0 sent to Kafka, 25 lost" in portal.server.stop()


def test_a_hot_page_is_spread_over_the_partitions_and_counted_in_full(pipeline, portal):
    portal.serve()
    views = 0

    def is_spread():
        nonlocal views
        views += portal.flood("/decide?page=home&user=u1", 2000)
        return len({record.partition() for record in read_topic(pipeline.brokers, pipeline.name)}) == 4

    pipeline.wait_until(is_spread)
    portal.server.stop()
    pipeline.run_to_end(format="protobuf")
    stored = pipeline.query("select content, impressions from targeting.click_through(%s)", pipeline.name)
    assert stored == [("upgrade", views)]


def test_a_user_that_cannot_be_read_spoils_no_other(pipeline, portal):
    pipeline.database.execute("""insert into targeting.users values ('a', '{"age": 1e999}')""")
    pipeline.database.execute("insert into targeting.users select 'v' || generate_series(1, 1500), '{}'")
    portal.serve()
    assert portal.stats()["users"]["keys"] == 1504
    assert "Windrow-Fallback" in portal.ask("/decide", page="home", user="a").headers


def test_serving_before_any_load_names_the_cause(pipeline):
    address = ["--postgres", pipeline.postgres, "--brokers", pipeline.brokers, "--topic", pipeline.name]
    assert "has the command 'load' run" in pipeline.launch("windrow-targeting", "serve", *address).wait(1)
