import gzip
import random
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka.admin import NewTopic
from intake import BANK_KEY, SHOP_KEY, Intake, finish, head, keys_and_values, launch_ingest

LINE = b"hits:1|c"
FAST_KEYS = ("--set", "ingest.keys_interval=20ms")


def test_bodies_arrive_unchanged_under_their_apps_id(pipeline, metrics_message):
    pipeline.create_topic()
    routes = [f"--route=/{name}={name}:{pipeline.name}" for name in ("json", "protobuf")]
    intake = Intake(pipeline, *routes, "--http-threads", 3)
    points = metrics_message(series=b"chits", integers=[1], reals=[0.5], time_ms=1).SerializeToString()
    bodies = [
        ("/", b"a:1|c\r\nb:2|g\n"),
        ("/protobuf", points),
        ("/json", b'{"n": 18446744073709551615}'),
        ("/json", b'\xef\xbb\xbf[{"a": "\\u0000"}, {"a": 2}]\r\n'),
        ("/json", b'{"a": 1}\r\n\r\n{"a": 2}\n'),
    ]
    expected = []
    for path, body in bodies:
        joined = gzip.compress(body[:5]) + gzip.compress(body[5:])
        answers = [
            intake.post(body, path=path + "?app=bank", X_App_Id="bank"),
            intake.post(gzip.compress(body), BANK_KEY, path, Content_Encoding="gzip"),
            intake.post(joined, None, path, Content_Encoding="GZIP", authorization=f"bearer  {BANK_KEY} "),
            intake.post(iter([body[:3], body[3:]]), None, path, X_Api_Key=SHOP_KEY),
        ]
        assert [answer.status for answer in answers] == [202] * 4
        expected += [(app, body) for app in ("shop", "bank", "bank", "shop")]
    assert keys_and_values(pipeline) == expected
    assert intake.post(None, None, "/health", "GET").status == 200
    assert f"acknowledged={len(expected)} failed=0" in intake.process.stop()


def test_refusals_name_their_cause_and_send_nothing(pipeline):
    pipeline.create_topic(config={"max.message.bytes": "5000"})
    routes = [f"--route=/{name}={name}:{pipeline.name}" for name in ("json", "protobuf")]
    intake = Intake(pipeline, *routes, "--max-body", "10000B")
    largest, zipped = LINE.ljust(10_000, b"\n"), {"Content_Encoding": "gzip"}
    cases = [
        (401, "Bearer", LINE, {"key": None}),
        (401, "unknown", LINE, {"key": SHOP_KEY[:-1]}),
        (401, "unknown", LINE, {"key": SHOP_KEY.upper()}),
        (401, "unknown", LINE * 1_000_000, {"key": "shop"}),
        (400, "empty", b"", {}),
        (400, "empty", gzip.compress(b""), zipped),
        (400, "StatsD", b"hello", {}),
        (400, "gzip", LINE, zipped),
        (400, "gzip", gzip.compress(LINE)[:-1], zipped),
        (400, "gzip", gzip.compress(LINE) + b"more", zipped),
        (400, "Content-Encoding", gzip.compress(LINE), {}),
        (400, "not JSON, at byte", b'{"a": 1}\n{"a": ', {"path": "/json"}),
        (400, "not JSON", b" \n", {"path": "/json"}),
        (400, "not Protobuf, at byte 2", b"\x08\x01\x12\x05abc", {"path": "/protobuf"}),
        (400, "not Protobuf", b'{"a": 1}', {"path": "/protobuf"}),
        (413, "10000 bytes", largest + b"\n", {}),
        (413, "10000 bytes", largest * 800, {}),
        (413, "10000 bytes", iter([largest, b"\n"]), {}),
        (413, "inflated", gzip.compress(largest + b"\n"), zipped),
        (413, "inflated", gzip.compress(bytes(9_000_000)), zipped),
        (413, "Kafka", LINE + random.Random(1).randbytes(4900).hex().encode(), {}),
        (415, "gzip", LINE, {"Content_Encoding": "br"}),
        (404, "path", LINE, {"path": "/other"}),
        (405, "POST", None, {"method": "GET"}),
    ]
    for status, cause, body, options in cases:
        answer = intake.post(body, **options)
        assert (answer.status, cause in answer.text) == (status, True), (status, cause, answer.text)
    with intake.open_socket(head(10_001, more="Expect: 100-continue\r\n")) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 413")

    assert intake.post(largest).status == intake.post(gzip.compress(largest), **zipped).status == 202
    assert keys_and_values(pipeline) == [("shop", largest)] * 2
    assert SHOP_KEY[:-1] not in intake.process.stop()


def test_a_payload_cannot_name_another_app(pipeline):
    pipeline.create_topic()
    intake = Intake(pipeline, format="json")
    assert intake.post(b'{"app": "bank"}\n{"app": "shop"}').status == 202
    pipeline.run_to_end("--key", "app", "--set", "max_initial_rejects=0", format="json")
    assert pipeline.query("select key, sum from windrow.metrics") == [("shop", 1)]
    assert [payload for _, _, payload in pipeline.dead_letters()] == [b'{"app": "bank"}']


def test_each_app_has_its_topic_which_may_come_later(pipeline):
    pipeline.create_topic()
    later = f"{pipeline.name}-later"
    intake = Intake(pipeline, keys=f"{SHOP_KEY} {pipeline.name}\n{BANK_KEY} {later}", topic="{app}")
    waiting = intake.begin(b"early:1|c", BANK_KEY)
    assert intake.post(LINE).status == 202
    refusal = finish(waiting)
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")

    pipeline.admin.create_topics([NewTopic(later, 1)])[later].result()
    try:
        pipeline.wait_until(lambda: intake.post(b"late:1|c", BANK_KEY).status == 202)
        assert set(keys_and_values(pipeline, later)) == {(later, b"late:1|c")}
        assert keys_and_values(pipeline) == [(pipeline.name, LINE)]
    finally:
        pipeline.admin.delete_topics([later])[later].result()


def test_all_that_was_acknowledged_survives_a_kill(pipeline):
    pipeline.create_topic()
    intake = Intake(pipeline, "--http-threads", 2)
    acknowledged = []

    def send_until_refused(client):
        for number in range(10**9):
            body = f"client{client}:{number}|c".encode()
            try:
                if intake.post(body).status == 202:
                    acknowledged.append(("shop", body))
            except OSError:
                return

    with ThreadPoolExecutor(8) as clients:
        sending = clients.map(send_until_refused, range(8))
        try:
            pipeline.wait_until(lambda: len(acknowledged) > 300)
        finally:
            intake.process.kill()
        list(sending)
    stored = keys_and_values(pipeline)
    assert set(acknowledged) <= set(stored) and len(stored) == len(set(stored))


def test_keys_are_read_as_people_save_them_and_change_while_it_runs(pipeline):
    def replace_keys(text):
        """By a rename, so that no reading finds the file empty."""
        (pipeline.log_folder / "next").write_text(text)
        (pipeline.log_folder / "next").rename(intake.keys_file)

    pipeline.create_topic()
    saved = (
        f'\ufeffAPI Token,App ID\r\n# ours\r\n\r\n"{SHOP_KEY}","shop" # app_id\r\n  {BANK_KEY}\tbank # new\r'
    )
    intake = Intake(pipeline, *FAST_KEYS, keys=saved + "c2VjcmV0IQ==;app.3")
    assert [intake.post(LINE, key).status for key in (SHOP_KEY, BANK_KEY, "c2VjcmV0IQ==")] == [202] * 3
    assert [app for app, _ in keys_and_values(pipeline)] == ["shop", "bank", "app.3"]

    intake.keys_file.unlink()
    pipeline.wait_until(lambda: "earlier keys stay in force" in intake.process.log)
    assert intake.post(LINE).status == 202

    replace_keys(f"app_id,api_key\nwell-known-app,{SHOP_KEY}\n")
    pipeline.wait_until(lambda: "line 1: the columns must be" in intake.process.log)
    assert [intake.post(LINE, key).status for key in (SHOP_KEY, "well-known-app")] == [202, 401]

    replace_keys(f"api_token,app_id\nnewer-key shop\n{BANK_KEY} bank\n{BANK_KEY} shop\n")
    pipeline.wait_until(lambda: intake.post(LINE, "newer-key").status == 202)
    assert [intake.post(LINE, key).status for key in (SHOP_KEY, BANK_KEY, "api_token")] == [401] * 3
    log = intake.process.stop()
    assert "also given to another app" in log and "-key" not in log


def test_keys_come_from_postgres_too(pipeline):
    pipeline.create_topic()
    pipeline.database.execute("create table apps as select 'stored-key' as key, 42 as id")
    query = ("--postgres", pipeline.postgres, "--keys-query", "select key, id from apps")
    intake = Intake(pipeline, *query, *FAST_KEYS)
    assert intake.post(LINE, "stored-key").status == intake.post(LINE).status == 202
    assert keys_and_values(pipeline) == [("42", LINE), ("shop", LINE)]

    pipeline.database.execute("alter table apps rename to away")
    pipeline.wait_until(lambda: '"apps" does not exist' in intake.process.log)
    assert intake.post(LINE, "stored-key").status == 202
    pipeline.database.execute("create table apps as select null as key, 1 as id union select 'newer-key', 2")
    pipeline.wait_until(lambda: intake.post(LINE, "newer-key").status == 202)
    assert intake.post(LINE, "stored-key").status == 401


def test_a_wrong_start_names_the_cause_and_no_secret(pipeline):
    database = ("--postgres", pipeline.postgres, "--keys-query")
    cases = [
        (1, "line 2: first must come an API key", (), {"keys": f"\nshop {SHOP_KEY}"}),
        (1, "line 1: after the key must come one app id", (), {"keys": f"{SHOP_KEY} my shop"}),
        (1, "save it as UTF-8", (), {"keys": f"{SHOP_KEY} shop".encode("utf-16")}),
        (1, "two columns", (*database, "select 1"), {}),
        (1, "data exception", (*database, f"select '{SHOP_KEY}'::int, 1"), {}),
        (
            2,
            "not a connection string",
            ("--postgres", f"password='{SHOP_KEY}", "--keys-query", "select 1"),
            {},
        ),
        (2, "--keys FILE or", (), {"keys": None}),
        (2, "--route takes", ("--route", "events"), {}),
        (2, "two routes", ("--route", "/=json:events"), {}),
        (2, "a topic has", (), {"topic": "{tenant}"}),
        (1, "does not exist", (), {}),
    ]
    for status, cause, options, overrides in cases:
        log = launch_ingest(pipeline, *options, **overrides).wait(status)
        assert cause in log and SHOP_KEY not in log
