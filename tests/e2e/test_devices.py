"""windrow-devices. Its demo goes through windrow-ingest, and checks the burst, the alarm and kill -9."""

import json
import random
import subprocess
import threading

import psycopg
import pytest
from devices.model import START_MS, churn, expected_tables, registration, stored_tables
from harness import BIN, PATIENCE_S, SHORT_SESSION, now_ms

# One statement sees one moment: tokens that are stale, missing or with the wrong device.
INCONSISTENCIES = """
    select count(*) from devices.{0}_tokens t full join (
        select distinct on (token) token, device_id, count(*) over (partition by token) > 1 as is_shared
        from devices.{0}_devices order by token, registered_at desc, device_id desc) d using (token)
    where (t.device_id, t.is_shared) is distinct from (d.device_id, d.is_shared)"""


class Registry:
    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.records = {}

    def command(self, *words, status=0, stdout=subprocess.PIPE):
        command = [
            BIN / "windrow-devices",
            words[0],
            "--postgres",
            self.pipeline.postgres,
            *map(str, words[1:]),
        ]
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=PATIENCE_S)
        assert done.returncode == status, done.stderr
        return done

    def topic(self, app):
        return f"{self.pipeline.name}.{app}"

    def add(self, app, *options, partitions=1):
        if app not in self.records:
            self.pipeline.create_topic(partitions, name=self.topic(app))
            self.records[app] = 0
        self.command("add", app, "--topic", self.topic("{app}"), *options)

    def start(self, *options):
        address = ["--brokers", self.pipeline.brokers, "--postgres", self.pipeline.postgres]
        return self.pipeline.launch("windrow-devices", "run", *address, *SHORT_SESSION, *options)

    def send(self, app, values, partitions=1, time_ms=0):
        for index, value in enumerate(values):
            text = value if isinstance(value, str | bytes) else json.dumps(value)
            self.pipeline.producer.produce(self.topic(app), text, app, index % partitions, timestamp=time_ms)
            self.records[app] += 1
        self.pipeline.flush()

    def progress(self, app):
        sql = "select coalesce(sum(greatest(next_offset, 0)), 0) from windrow.checkpoints where topic = %s"
        return self.pipeline.value(sql, self.topic(app))

    def tables(self, app):
        """Once all that was sent is stored."""
        self.pipeline.wait_until(lambda: self.progress(app) == self.records[app])
        return stored_tables(self.pipeline.query, app)


@pytest.fixture
def registry(pipeline):
    return Registry(pipeline)


def alarms(process, topic):
    printed = [json.loads(line) for line in process.log.splitlines() if line.startswith("{")]
    return [alarm["alarm"] for alarm in printed if alarm["topic"] == topic]


def test_demo(run_demo):
    assert "rows written a second" in run_demo("devices")


def test_tables_agree_at_every_moment_with_rival_writers_and_kill_9(pipeline, registry):
    registry.add("shop", "--budget", 1500, partitions=4)
    events = churn(6000, 300, START_MS, seed=3)
    doomed, _ = registry.start(), registry.start()
    registry.send("shop", events, partitions=4)

    def consistent_up_to(records):
        assert pipeline.value(INCONSISTENCIES.format("shop")) == 0
        return registry.progress("shop") >= records

    pipeline.wait_until(lambda: consistent_up_to(len(events) / 3), 0.01)
    doomed.kill()
    pipeline.wait_until(lambda: consistent_up_to(len(events)), 0.01)
    assert registry.tables("shop") == expected_tables(events)
    assert pipeline.dead_letters() == []


def test_order_and_batches_change_nothing_even_at_equal_times(registry):
    events = [
        event | {"time_ms": START_MS + event["time_ms"] % 3} for event in churn(600, 100, START_MS, seed=4)
    ]
    registry.add("at_once")
    registry.add("in_steps")
    registry.send("at_once", [events])
    registry.start()
    random.Random(5).shuffle(events)
    for first in range(0, len(events), 100):
        registry.send("in_steps", events[first : first + 100])
        in_steps = registry.tables("in_steps")
    assert in_steps == registry.tables("at_once")
    assert len(in_steps) > 100


def test_a_token_follows_its_newest_device(registry):
    def after(*events):
        registry.send("shop", events)
        return {key: held for (kind, key), held in registry.tables("shop").items() if kind == "token"}

    def removal(device, time_ms):
        return {"device": f"device-{device}", "removed": True, "time_ms": START_MS + time_ms}

    registry.add("shop")
    registry.start()
    assert after(registration(1, "a", START_MS + 10)) == {"a": "device-1"}
    assert after(registration(1, "b", START_MS + 20)) == {"b": "device-1"}
    assert after(registration(2, "b", START_MS + 30)) == {"b": "device-2"}
    assert after(registration(3, "b", START_MS + 25), registration(1, "a", START_MS + 15)) == {
        "b": "device-2"
    }
    assert after(registration(1, "b", START_MS + 40)) == {"b": "device-1"}
    found = json.loads(registry.command("lookup", "shop", "b").stdout)
    assert found == registration(1, "b", START_MS + 40)
    assert "no device" in registry.command("lookup", "shop", "a", status=1).stderr
    assert after(removal(1, 50), removal(2, 50), removal(3, 24)) == {"b": "device-3"}
    assert after(removal(3, 25), registration(1, "c", START_MS + 49)) == {}
    assert after([{"device": device, "token": "d"} for device in "zam"]) == {"d": "m"}

    # An imported row yields to any event, so its time can go back.
    registry.pipeline.database.execute(
        "insert into devices.shop_devices values ('device-4', 'd', '2100-01-01')"
    )
    assert after() == {"d": "device-4"}
    assert after(registration(4, "d", START_MS)) == {"d": "m"}


def test_a_locked_or_broken_app_holds_up_no_other(pipeline, registry):
    for app in ("locked", "free"):
        registry.add(app)
    registry.command("add", "topicless", "--topic", registry.topic("none"))
    process = registry.start("--alarm-records", 100, "--alarm-lag", 0, "--set", "writers=1")
    events = churn(500, 100, START_MS, seed=6)
    with psycopg.connect(pipeline.postgres) as rival:
        rival.execute("lock devices.locked_devices")
        registry.send("locked", events)
        pipeline.wait_until(lambda: alarms(process, registry.topic("locked")))
        registry.add("later")
        for app in ("free", "later"):
            registry.send(app, [events])
            assert registry.tables(app) == expected_tables(events)
        assert registry.progress("locked") == 0
    assert registry.tables("locked") == expected_tables(events)
    pipeline.wait_until(lambda: len(alarms(process, registry.topic("locked"))) > 1)
    assert alarms(process, registry.topic("locked")) == ["raised", "cleared"]
    assert alarms(process, registry.topic("free")) == []


def test_a_removed_app_waits_in_kafka_until_it_is_added_again(pipeline, registry):
    events = churn(200, 50, START_MS, seed=7)
    registry.add("shop")
    process = registry.start()
    registry.send("shop", events[:100])
    before = registry.tables("shop")
    registry.command("remove", "shop")
    pipeline.wait_until(lambda: "shop: removed" in process.log)
    registry.send("shop", events[100:])
    assert registry.command("list").stdout == ""
    assert stored_tables(pipeline.query, "shop") == before
    registry.add("shop")
    assert registry.tables("shop") == expected_tables(events)
    process.stop()


def test_the_list_decides_the_budget_whether_or_not_a_process_runs(pipeline, registry):
    def wait_for_budget(budget):
        pipeline.wait_until(lambda: pipeline.value("select rows_per_second from windrow.budgets") == budget)

    registry.add("shop", "--budget", 100)
    process = registry.start()
    wait_for_budget(100)
    registry.command("budget", "shop", 200)
    wait_for_budget(200)
    process.stop()
    registry.command("budget", "shop", 100)
    registry.start()
    wait_for_budget(100)


def test_a_body_may_be_spelt_in_any_way_and_a_bad_event_fails_alone(pipeline, registry):
    def event(device, **fields):
        return json.dumps({"device": device, "token": f"of-{device}"} | fields, ensure_ascii=False)

    metadata = {"ratio": 0.1, "name": 'Zoë\'s "phone"; --', "list": [{}]}
    good = [
        f"\ufeff{event('bom')}\r\n\r\n{event('crlf')}\r\n",
        json.dumps([json.loads(event("pretty", metadata=metadata)), json.loads(event("second"))], indent=2),
        f"{event('twice', token='first')}\n{event('twice')}",
        event("nulls", metadata=None, time_ms=None, removed=False),
        "[]",
    ]
    bad = {
        '{"device": "cut", "token": "x"': "JSON",
        "7": "object",
        '{"token": "x"}': "device",
        event("no-token", token=""): "token",
        event("two-lines", token="a\nb"): "token",
        event("long", token="x" * 2049): "token",
        event("seconds", time_ms=START_MS // 1000): "seconds",
        event("date", time_ms="2024-01-01"): "time_ms",
        event("future", time_ms=now_ms() + 86_400_000): "ahead",
        event("misspelt", time=START_MS): "'time'",
        event("vague", removed="yes"): "removed",
        event("nul", metadata={"a": "\0"}): "u0000",
    }
    registry.add("shop")
    registry.start()
    registry.send("shop", good, time_ms=START_MS)
    registry.send("shop", [f"{line}\n{event(f'after-{index}')}" for index, line in enumerate(bad)])
    tables = registry.tables("shop")
    devices = ["bom", "crlf", "pretty", "second", "twice", "nulls", *(f"after-{i}" for i in range(len(bad)))]
    assert {key: held for (kind, key), held in tables.items() if kind == "token"} == {
        f"of-{device}": device for device in devices
    }
    assert tables["device", "pretty"] == ("of-pretty", START_MS, metadata)
    assert tables["device", "nulls"] == ("of-nulls", START_MS, None)
    for (line, cause), (_, reason, payload) in zip(bad.items(), pipeline.dead_letters(), strict=True):
        assert cause in reason
        assert payload.decode().strip() == line


def test_bad_events_keep_out_neither_a_new_app_nor_the_rest_of_their_array(pipeline, registry):
    registry.add("shop")
    registry.start()
    registry.send("shop", ["not JSON"])
    assert registry.tables("shop") == {}
    good = [registration(device, f"token-{device}", START_MS) for device in range(3)]
    half_an_emoji = good[0] | {"metadata": {"name": '\ud83d "}} \\'}}
    nul = good[0] | {"token": "\0"}
    registry.send("shop", [[good[0], half_an_emoji, good[1], nul, good[2]]])
    assert registry.tables("shop") == expected_tables(good)
    letters = sorted(payload.decode() for _, _, payload in pipeline.dead_letters())
    assert letters == sorted(["not JSON", json.dumps(half_an_emoji), json.dumps(nul)])


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_bad_element_fails_alone_in_any_layout(pipeline, registry, indent):
    registry.add("shop")
    registry.start()
    good = [registration(device, f"token-{device}", START_MS) for device in range(7)]
    nested = registration(99, "nested", START_MS)
    bad = [None, 1.5, "a, b", good[0] | {"metadata": {"name": "\ud83d", "seen": [nested, nested]}}]
    elements = [*(element for pair in zip(good, bad, strict=False) for element in pair), good[4]]
    text = json.dumps(elements, indent=indent)
    cut_short = json.dumps(nested)[:-1] + ","
    lines = "\n".join([cut_short, json.dumps(good[5]), json.dumps(good[6]), "}"])
    registry.send("shop", [text.replace("},\n{", "}, {"), lines])
    assert registry.tables("shop") == expected_tables(good)
    letters = [payload.decode().strip() for _, _, payload in pipeline.dead_letters()]
    letters.remove(cut_short)
    letters.remove("}")
    assert sorted(map(json.loads, letters), key=str) == sorted(bad, key=str)


def test_any_app_id_gets_tables_of_its_own(pipeline, registry):
    apps = ["shop", "Shop", "sh-op", "sh_op", "sh__op", "9", "店", 'x"; drop table y; --', "a" * 70, "a" * 71]
    for index, app in enumerate(apps):
        registry.command("add", "--topic", f"t{index}", "--", app)
    listed = [json.loads(line) for line in registry.command("list").stdout.splitlines()]
    assert sorted(entry["app"] for entry in listed) == sorted(apps)
    for entry in listed:
        pipeline.database.execute(f"insert into {entry['devices']} values ('d', %s, now())", [entry["app"]])
        assert registry.command("export", "--", entry["app"]).stdout == entry["app"] + "\n"


def test_mistakes_are_named(registry):
    assert "no app was ever added" in registry.command("list", status=1).stderr
    registry.command("add", "shop")
    for words, status, cause in [
        (["add", "shop"], 1, "already"),
        (["add", "other", "--topic", "devices.shop"], 1, "already"),
        (["add", "two words"], 2, "--topic"),
        (["budget", "shop", "fast"], 2, "write_budget"),
        (["budget", "absent", 1], 1, "no app absent"),
        (["export", "absent"], 1, "no app absent"),
        (["export", "shop", "--connections", 0], 2, "--connections"),
        (["list", "--postgres", "postgresql://me:hunter2@[x"], 2, "not shown"),
    ]:
        complaint = registry.command(*words, status=status).stderr
        assert cause in complaint
        assert "hunter2" not in complaint


def test_export_gives_each_token_once_while_writes_go_on(pipeline, registry):
    devices = 20_000
    registry.add("shop")
    pipeline.database.execute(
        "insert into devices.shop_devices select 'device-' || i, i || ':' || repeat('x', 150), '2020-01-01'"
        " from generate_series(0, %s - 1) i",
        [devices],
    )
    registry.start()
    command = [BIN / "windrow-devices", "export", "shop", "--postgres", pipeline.postgres, "--progress"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as export:
        watchdog = threading.Timer(2 * PATIENCE_S, export.kill)
        watchdog.start()
        try:
            # The export stands still at its full pipe while a quarter of the tokens change.
            tokens = [export.stdout.readline()]
            registry.send("shop", [registration(i, f"{i}:new", START_MS) for i in range(0, devices, 4)])
            assert registry.tables("shop")["token", "0:new"] == "device-0"
            tokens += export.stdout.readlines()
            progress = export.stderr.read()
        finally:
            watchdog.cancel()
    assert export.returncode == 0
    assert sorted(tokens) == sorted(f"{i}:{'x' * 150}\n" for i in range(devices))
    assert "% read" in progress
    assert f"exported {devices} tokens" in progress
    with open("/dev/full", "w") as full:
        assert "No space" in registry.command("export", "shop", stdout=full, status=1).stderr
