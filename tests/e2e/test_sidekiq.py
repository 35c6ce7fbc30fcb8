"""windrow-sidekiq, between a real Kafka and a real Redis, with Sidekiq itself as the judge."""

import json
import re
import signal

import pytest
from harness import ROOT, message_class, now_ms
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from relay import Relay
from sidekiq_rig import DATABASE, PASSWORD, Rig

HOUR_MS = 3_600_000
PAUSED = "paused, and the backlog stays in Kafka"


@pytest.fixture(scope="module")
def job_class():
    return message_class(ROOT / "examples/sidekiq/job.proto", "windrow.sidekiq.Job")


@pytest.fixture
def rig(pipeline, job_class):
    pipeline.create_topic(2)
    return Rig(pipeline, job_class)


def numbers(jobs):
    return sorted(job["args"][0] for job in jobs)


def shape(job):
    """A job, with the form of each field that differs from one job to the next in place of its value."""
    text = json.dumps(job, sort_keys=True)
    text = re.sub(r'"jid": "[0-9a-f]{24}"', "JID", text)
    text = re.sub(r'"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"', "UUID", text)
    text = re.sub(r'"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z"', "TIME", text)
    return re.sub(r'_at": \d{10}\.\d+', '_at": SECONDS', text)


def test_jobs_are_as_rubys_own_and_run(rig):
    later_ms = now_ms() + HOUR_MS
    rich = [1, 2.5, 'é"\\\n\0', None, {"a": [True]}, 10**30]
    hashes = ["rails", {"a": [{}, {"b": '}\\"{['}], "c": "_aj_"}, {"d": {}}]
    rig.ruby(
        f"""
        PlainJob.perform_async(*JSON.parse({json.dumps(json.dumps(rich))}))
        PlainJob.set(queue: 'grö"ße', retry: false).perform_async
        RailsJob.perform_later(*JSON.parse({json.dumps(json.dumps(hashes))}))
        Time.use_zone("Asia/Tokyo") {{ RailsJob.set(queue: "other").perform_later({{size: {{}}}}) }}
        FailingJob.set(retry: 3).perform_async
        PlainJob.perform_at({later_ms / 1000}, "later")
        RailsJob.set(wait_until: Time.at({later_ms // 1000 + 9})).perform_later("later")
        """
    )

    def contents():
        queues = {queue: list(map(shape, rig.queued(queue))) for queue in rig.redis("SMEMBERS", "queues")}
        return queues, [(shape(job), score) for job, score in rig.scheduled()]

    rubys_own = contents()
    rig.redis("FLUSHALL")
    rails = {"class_name": "RailsJob", "active_job": True, "locale": "en"}
    jobs = [
        rig.job(*rich),
        rig.job(args_json="", queue='grö"ße', retries=-1),
        rig.job(*hashes, **rails),
        rig.job({"size": {}, "_aj_symbol_keys": ["size"]}, queue="other", time_zone="Asia/Tokyo", **rails),
        rig.job(class_name="FailingJob", retries=3),
        rig.job("later", run_at_ms=later_ms),
        rig.job("later", run_at_ms=(later_ms // 1000 + 9) * 1000, **rails),
    ]
    rig.send(jobs, partition=0)
    rig.push_all()
    assert contents() == rubys_own

    rig.worker("default", 'grö"ße', ACTIVE_JOB=1)
    rig.bridge()
    rig.send([rig.job("soon", run_at_ms=now_ms() + 1000), rig.job("late", run_at_ms=now_ms() - HOUR_MS)])
    deepest = json.loads("[" * 94 + "{}" + "]" * 94)
    rig.send([rig.job(deepest, class_name="RailsJob", active_job=True)])
    rig.wait_for_runs(6)
    rig.wait_until(lambda: rig.redis("ZCARD", "retry") == ["1"])
    assert sorted(rig.runs(), key=str) == sorted([rich, [], hashes, [deepest], ["soon"], ["late"]], key=str)


def test_what_is_already_in_active_jobs_own_form_gets_no_further_mark(rig):
    kept = [{"_aj_globalid": "gid://app/User/1"}, {"value": {"a": 1}, "_aj_serialized": "MoneySerializer"}]
    written = json.dumps([*kept, {"_aj_symbol_keys": ["a"], "a": {}}], indent=1, separators=(",", " : "))
    rig.send([rig.job(args_json=f" {written}\r\n", class_name="RailsJob", active_job=True)])
    rig.push_all()
    job = json.loads("".join(rig.redis("LINDEX", "queue:default", 0)))
    assert job["args"][0]["arguments"] == [*kept, {"_aj_symbol_keys": ["a"], "a": {"_aj_symbol_keys": []}}]


def test_invalid_jobs_become_dead_letters(rig):
    invalid = {
        b"\xff\xff": "",
        rig.job(class_name=""): "no class_name",
        rig.job(args_json="[1,"): "not JSON",
        rig.job(args_json="{}"): "JSON array",
        rig.job(args_json="[" * 97 + "]" * 97): "nested",
        rig.job(queue="q" * 256): "over 255",
        rig.job(queue="XX").replace(b"XX", b"\xc3("): "UTF-8",
        rig.job(id="a" * 200 + "\0b"): "id must not contain a NUL",
        rig.job(class_name="PlainJob\0Other"): "class_name must not",
        rig.job(retries=-2): "retries",
        rig.job(run_at_ms=now_ms() // 1000): "milliseconds",
    }
    empty_queue, unknown_field = b"\x22\x00", b"\x7a\x01\x00"
    rig.send([*invalid, rig.job(1) + empty_queue + unknown_field], partition=0)
    assert f"{len(invalid)} records were no valid jobs" in rig.push_all()
    letters = dict(rig.pipeline.query("select payload, reason from windrow_sidekiq.dead_letters"))
    assert letters.keys() == invalid.keys()
    assert all(cause in letters[payload] for payload, cause in invalid.items()), letters
    assert numbers(rig.queued()) == [1]


def test_the_password_comes_from_anywhere_and_reaches_no_log(rig, tmp_path):
    bare = f"redis://127.0.0.1:{rig.port}/{DATABASE}"
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    rig.send([rig.job(1)])
    logs = [
        rig.bridge("--until-end", "--password-file", tmp_path / "password", url=bare).wait(),
        rig.bridge("--until-end", url="", REDIS_URL=bare, REDIS_PASSWORD=PASSWORD).wait(),
    ]
    assert rig.length() == 1
    for url, status, cause in [
        (rig.url.replace("word", "wort"), 1, "WRONGPASS"),
        (bare, 1, "NOAUTH"),
        (rig.url + "99", 1, "DB index"),
        (rig.url + "x", 2, "must look like"),
        (rig.url.replace("redis:", "rediss:"), 2, "TLS"),
    ]:
        logs.append(rig.bridge(url=url).wait(status))
        assert cause in logs[-1]
    assert "s3cret" not in "".join(logs)


def test_an_id_repeated_within_a_day_is_pushed_once(rig):
    start_ms = now_ms() - 30 * HOUR_MS
    rig.send([rig.job(1, id="a"), rig.job(1, id="a"), rig.job(2), rig.job(2)], 0, start_ms)
    rig.send([rig.job(1, id="a")], 1, start_ms)
    for _ in range(2):
        rig.pipeline.producer.produce(rig.pipeline.name, rig.job(3), headers={"windrow-id": "relayed"})
    rig.pipeline.flush()
    rig.push_all()
    assert numbers(rig.queued()) == [1, 2, 2, 3]
    rig.send([rig.job(4, id="a")], 1, start_ms + 23 * HOUR_MS)
    rig.send([rig.job(5, id="a")], 1, start_ms + 25 * HOUR_MS)
    rig.push_all()
    assert numbers(rig.queued()) == [1, 2, 2, 3, 5]
    assert len({job["jid"] for job in rig.queued()[:4]}) == 4

    rows = "select count(*) from windrow_sidekiq.ids"
    assert rig.pipeline.value(rows) > 1
    rig.pipeline.database.execute("update windrow_sidekiq.ids set added_at = now() - interval '2 days'")
    rig.bridge()
    rig.wait_until(lambda: rig.pipeline.value(rows) == 1)


def test_two_bridges_push_each_id_once(rig):
    rig.bridge()
    rig.bridge()
    rig.pipeline.wait_for_members(2)
    for first in range(0, 2000, 100):
        for partition in (0, 1):
            jobs = [rig.job(number, id=str(number)) for number in range(first, first + 100)]
            rig.pipeline.send(jobs, None, now_ms(), partition, flush=partition == 1)
    rig.wait_until(lambda: rig.pushed() == 4000)
    assert numbers(rig.queued()) == list(range(2000))


def test_a_backlog_stays_in_kafka_and_then_runs_once(rig):
    count, limit = 6000, 4_000_000
    rig.send(rig.job(number, "x" * 1000, id=str(number)) for number in range(count))
    bridge = rig.bridge("--max-memory", limit)
    rig.wait_until(lambda: PAUSED in bridge.log and rig.memory() > 0.95 * limit)
    assert 0 < rig.length() < count / 2
    log = bridge.stop()
    assert log.count(PAUSED) == 1
    assert "cannot store" not in log
    assert "not stored" not in log
    assert rig.memory("used_memory_peak") <= 1.1 * limit

    bridge = rig.bridge("--max-memory", limit)
    rig.worker()
    rig.wait_for_runs(count // 2)
    bridge.kill()
    rig.bridge("--max-memory", limit)
    rig.wait_for_notes(count, lambda queues: not queues)
    rig.wait_for_runs(count)
    assert sorted(run[0] for run in rig.runs()) == list(range(count))


def test_a_long_queue_pauses_its_partition(rig):
    rig.send([rig.job(number, queue="slow") for number in range(1000)], partition=0)
    bridge = rig.bridge("--max-queue-length", 100)
    rig.wait_until(lambda: "the queue 'slow' is full" in bridge.log)
    rig.send([rig.job(0)], partition=1)
    rig.wait_until(rig.length)
    taken = []
    while len(taken) < 1000:
        rig.wait_until(lambda: rig.length("slow"))
        jobs = rig.redis("RPOP", "queue:slow", 1000)
        assert len(jobs) <= 110
        taken += [json.loads(job)["args"][0] for job in jobs]
    assert taken == list(range(1000))


def test_a_redis_that_refuses_or_freezes_gets_each_job_once(rig):
    count = 10_000
    rig.push_all()
    rig.send(rig.job(number) for number in range(count))
    rig.redis("CONFIG", "SET", "maxmemory", rig.memory() + 1_000_000)
    bridge = rig.bridge("--max-memory", "1GiB", "--set", "store_timeout=2s")
    rig.wait_until(lambda: "Redis is out of memory" in bridge.log and rig.length())
    atomically = """local sum = 0
        for _, key in ipairs(redis.call('KEYS', 'windrow:*:[01]')) do
          sum = sum + math.max(0, redis.call('HGET', key, 'next_offset') or 0)
        end
        return {sum, redis.call('LLEN', 'queue:default')}"""
    pushed, queued = map(int, rig.redis("EVAL", atomically, 0))
    assert pushed == queued < count
    noted = "select sum(greatest(next_offset, 0)) from windrow_sidekiq.notes"
    rig.wait_until(lambda: (rig.pipeline.value(noted) or 0) >= pushed)

    rig.redis("CONFIG", "SET", "maxmemory", 0)
    rig.server.signal(signal.SIGSTOP)
    rig.wait_until(lambda: "no answer in time" in bridge.log)
    rig.server.signal(signal.SIGCONT)
    rig.wait_until(lambda: rig.pushed() == count)
    assert numbers(rig.queued()) == list(range(count))


def test_a_step_that_reaches_redis_after_its_timeout_pushes_nothing_twice(rig):
    """A full queue stops the batch half way, under one stamp, so only the offset fences the step."""
    rig.push_all()
    rig.send([rig.job(number, f"job {number}") for number in range(100)], partition=0)
    with Relay(("127.0.0.1", rig.port)) as relay:
        relay.hold_at = b'"job 15"'
        url = rig.url.replace(f":{rig.port}/", f":{relay.port}/")
        bridge = rig.bridge("--max-queue-length", 50, "--set", "store_timeout=2s", url=url)
        rig.wait_until(lambda: rig.length() >= 50)
        bridge.kill()
        taken = [json.loads(job) for job in rig.redis("RPOP", "queue:default", 5)]
        relay.released.set()
        rig.wait_until(relay.answered_late.is_set)
    rig.push_all()
    assert [job["args"][0] for job in taken + rig.queued()] == list(range(100))


def test_jobs_wait_in_kafka_while_postgres_is_away(rig):
    address = conninfo_to_dict(rig.pipeline.postgres)
    with Relay((address["host"], int(address["port"]))) as relay:
        bridge = rig.bridge("--postgres", make_conninfo(rig.pipeline.postgres, port=relay.port))
        for number in range(10):
            rig.send([rig.job(number, id=str(number))], number % 2)
        rig.wait_for_notes(10)
        relay.go_away()
        rig.send([b"\xff\xff", *(rig.job(number, id=str(number)) for number in range(20))], 0)
        rig.wait_until(lambda: "Postgres: " in bridge.log)
        assert rig.length() == 10
        rig.empty_redis()
        relay.is_away = False
        rig.wait_until(lambda: rig.pushed() == 31)
        assert numbers(rig.queued()) == list(range(20))
        assert rig.pipeline.value("select count(*) from windrow_sidekiq.dead_letters") == 1


def test_of_jobs_that_came_due_together_only_the_untaken_come_back(rig):
    due_ms = now_ms() + HOUR_MS
    rig.send(rig.job(number, run_at_ms=due_ms + number % 2) for number in range(1200))
    rig.push_all()
    rig.ruby(
        """
        require "sidekiq/scheduled"
        def Time.now = Time.at($now)
        $now = Process.clock_gettime(Process::CLOCK_REALTIME) + 3700
        Sidekiq::Scheduled::Enq.new.enqueue_jobs(["schedule"])
        $now += 60
        PlainJob.perform_async(-1)
        """
    )
    taken = rig.redis("RPOP", "queue:default", 401)
    rig.redis("LINSERT", "queue:default", "BEFORE", rig.redis("LINDEX", "queue:default", 9)[0], taken[-1])
    untaken = numbers(rig.queued())[1:]  # one of them was overtaken on its way to the queue
    for _ in range(2):
        rig.push_all()
        rig.empty_redis()
        rig.push_all()
        assert numbers(job for job, _ in rig.scheduled()) == untaken


@pytest.mark.parametrize("bridge_dies_too", [False, True])
def test_an_emptied_redis_gets_back_only_what_was_unfinished(rig, bridge_dies_too):
    bridge = rig.bridge()
    soon_ms, later_ms = now_ms() + 1500, now_ms() + HOUR_MS
    rig.send([rig.job(-1, run_at_ms=later_ms), rig.job(-2, queue="idle")], partition=0)
    rig.send([rig.job(-3, run_at_ms=soon_ms)], partition=0)
    rig.send(rig.job(number, id=str(number)) for number in range(200))
    worker = rig.worker()
    rig.wait_for_runs(201)
    worker.kill()
    rig.wait_until(lambda: "blocked_clients:0" in rig.redis("INFO", "clients"))
    rig.send([rig.job(number, id=str(number)) for number in range(200, 300)], partition=0)
    rig.send([rig.job(number, id=str(number)) for number in range(100)])  # repeats of jobs that have run
    rig.wait_until(lambda: rig.pushed() == 403)
    rig.redis("RPOP", "queue:default", 30)
    rig.send([rig.job(300)], partition=0)
    rig.wait_for_notes(404, lambda queues: queues.get("default", {}).get("due_ms", later_ms) > soon_ms)
    before = [job["jid"] for job in rig.queued()]

    for _ in range(2):
        if bridge_dies_too:
            bridge.kill()
        rig.empty_redis()
        if bridge_dies_too:
            bridge = rig.bridge()
        rig.wait_until(lambda: rig.length() >= len(before))
        assert numbers(rig.queued()) == list(range(230, 301))
        assert [job["jid"] for job in rig.queued()] == before
        assert numbers(rig.queued("idle")) == [-2]
        assert [(job["args"], score) for job, score in rig.scheduled()] == [([-1], later_ms / 1000)]
        assert "Redis has lost its data" in bridge.log


@pytest.mark.parametrize("taken", [4, 10])
def test_rubys_own_jobs_in_a_queue_do_not_bring_back_history(rig, taken):
    rig.send([rig.job(number) for number in range(10)], partition=0)
    rig.push_all()
    rubys = json.dumps({"class": "PlainJob", "args": [], "enqueued_at": now_ms() + 5000})  # as in Sidekiq 8
    rig.redis("LPUSH", "queue:default", *[rubys] * 50)
    rig.redis("RPOP", "queue:default", taken)
    rig.push_all()
    rig.empty_redis()
    rig.send([rig.job(10)], partition=0)
    rig.push_all()
    assert numbers(rig.queued()) == list(range(taken, 11))


def test_jobs_that_kafka_has_deleted_stop_the_refill_until_told(rig):
    rig.send([rig.job(number) for number in range(10)], partition=0)
    rig.push_all()
    rig.pipeline.delete_records_before(4)
    rig.empty_redis()
    bridge = rig.bridge()
    rig.wait_until(lambda: "--from-oldest" in bridge.log)
    assert "0 to 3, are missing" in bridge.stop()
    assert rig.length() == 0
    rig.push_all("--from-oldest")
    rig.push_all("--from-oldest")
    assert numbers(rig.queued()) == list(range(4, 10))
