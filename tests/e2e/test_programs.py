"""The programs as a user meets them: options, files, pipes, signals and terminals."""

import json
import os
import pty
import re
import signal
import subprocess

import pytest
from harness import BIN, LAST_WEEK, PATIENCE_S, PATIENT_START, ROOT, read_topic, series

PROGRAMS = ["windrow-aggregate", "windrow-produce", "windrow-admin"]
ADDRESS = [
    "--brokers",
    "127.0.0.1:1",
    "--topic",
    "t",
    "--postgres",
    "host=127.0.0.1 port=1",
    "--pipeline",
    "p",
]
BOM = b"\xef\xbb\xbf"


def run(program, *arguments, status=0, **options):
    done = subprocess.run([BIN / program, *arguments], capture_output=True, timeout=PATIENCE_S, **options)
    output = (done.stdout + done.stderr).decode()
    assert done.returncode == status, output
    return output


def run_on_terminal(program, *arguments, typed=b""):
    ours, theirs = pty.openpty()
    with subprocess.Popen([BIN / program, *arguments], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        with pytest.raises(OSError):  # how a terminal's other end closes
            while True:
                shown += os.read(ours, 65536)
    os.close(ours)
    return process.returncode, shown.decode()


def topic_of(pipeline):
    return ["--brokers", pipeline.brokers, "--topic", pipeline.name, *PATIENT_START]


def records_of(pipeline):
    return [(it.key(), it.value()) for it in read_topic(pipeline.brokers, pipeline.name)]


def values_of(pipeline):
    return [value for _, value in records_of(pipeline)]


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_and_version(program):
    assert "--brokers HOSTS" in run(program, *["resume"] * (program == "windrow-admin"), "--help")
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", run(program, "--version"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--format FORMAT is required"),
        (["--format"], "--format needs a value"),
        (["--format", "xml"], "protobuf, statsd, dogstatsd, json"),
        (["--set", "windwo=1m"], "did you mean 'window'"),
        (["--format", "statsd", "--window", "60"], "with a unit"),
        (["--format", "statsd", "--window", "2s", "--window", "3s"], "not a multiple"),
        (["--format", "statsd", "--tag", "route"], "only to --format json"),
        (["--postgress=password=hunter2"], "option --postgress;"),
        (["--postgres", "host=db", "password=hunter2"], "in quotes"),
        (["-X", "sasl.password:hunter2"], "NAME=VALUE"),
    ],
)
def test_wrong_usage_is_one_line_without_secrets(arguments, message):
    output = run("windrow-aggregate", *ADDRESS, *arguments, status=2)
    assert message in output and "hunter2" not in output and output.count("\n") == 1


def test_options_override_the_settings_file(pipeline, tmp_path):
    pipeline.create_topic()
    pipeline.send(["hits:2|c"] * 3)
    settings = tmp_path / "windrow.conf"
    settings.write_bytes(BOM + b"# saved on Windows\r\nTopic = other\r\nwindow = 1h\r\nformat = StatsD\r\n")
    log = run("windrow-aggregate", *pipeline.address(), "--window", "1m", "--until-end", "--config", settings)
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (3, 6)}
    assert " records=3 " in log and "\x1b" not in log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stores_everything(pipeline, number):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 5)
    process = pipeline.start()
    pipeline.wait_until(lambda: pipeline.progress() == 5)
    process.signal(number)
    assert " records=5 " in process.wait()


def test_a_terminal_shows_progress(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 1000)
    status, shown = run_on_terminal("windrow-aggregate", *pipeline.address(format="statsd"), "--until-end")
    assert status == 0 and "100.0%  1000 of 1000 records" in shown, shown


def test_produce_takes_files_as_people_save_them(pipeline, tmp_path):
    a, b = b'{"n": 18446744073709551617,"s": "], \\" {"}', b'{"n": 1.10}'
    pretty = b'{\r\n    "n": 1.10\r\n  }'
    files = [
        (a + b"\n" + b + b"\n", [a, b]),
        (BOM + b"\r\n" + a + b"\r\n \t\r\n\r\n" + b, [a, b]),
        (b"x:1|c\ry:1|c\r" + BOM + b"z:1|c", [b"x:1|c", b"y:1|c", b"z:1|c"]),
        (BOM + b"[\r\n  " + a + b",\r\n  " + pretty + b"\r\n]\r\n", [a, b]),
        (b"[" + a + b"]\n[]\n[" + b + b"]", [a, b]),
        (pretty + b"\n" + pretty, [b, b]),
        (b'[1, "two", null]', [b"1", b'"two"', b"null"]),
        (b"[2026-03-04] up\n[17] down\n", [b"[2026-03-04] up", b"[17] down"]),
        (b'{"broken": \n' + b + b"\n" + b, [b'{"broken": ', b, b]),
        (b"// exported\n[\n" + pretty + b"\n]", [b"// exported", b]),
        (b"", []),
    ]
    paths = [tmp_path / f"input-{number}" for number in range(len(files))]
    for path, (content, _) in zip(paths, files, strict=True):
        path.write_bytes(content)
    pipeline.create_topic()
    run("windrow-produce", *topic_of(pipeline), *paths)
    assert records_of(pipeline) == [(None, value) for _, values in files for value in values]


def test_produce_streams_an_array_larger_than_any_record(pipeline):
    events = [{"id": number, "text": "é" * (number % 2000)} for number in range(10_000)]
    content = json.dumps(events, indent=2, ensure_ascii=False).encode()
    assert len(content) > 16 << 20
    pipeline.create_topic()
    run("windrow-produce", *topic_of(pipeline), input=content)
    assert [json.loads(value) for value in values_of(pipeline)] == events


def test_produce_takes_keys_from_a_field(pipeline):
    keys = {
        b'{"id": 1, "app": {"x": [{"id": 2}], "id": "caf\\u00e9"}}': "café".encode(),
        b'{"app": {}, "app.id": 18446744073709551617}': b"18446744073709551617",
        b'{"app": {"id": true}}': b"true",
        b'{"app": {"id": null}}': None,
        b"not JSON": None,
    }
    pipeline.create_topic()
    log = run("windrow-produce", *topic_of(pipeline), "--key", "app.id", input=b"\n".join(keys))
    assert records_of(pipeline) == [(key, value) for value, key in keys.items()]
    assert "2 records had no field 'app.id'" in log


def test_produce_names_what_is_wrong_with_its_input(pipeline, tmp_path):
    pipeline.create_topic()
    for content, message in [
        (b'[\n{"a": 1},\n{"a": oops}\n]', ":3: malformed JSON"),
        (b'[{"a": 2}', "ends inside a JSON array"),
        ("x:1|c\n".encode("utf-16"), "UTF-16"),
        (b"x" * (17 << 20), "at most 16 MiB"),
    ]:
        assert message in run("windrow-produce", *topic_of(pipeline), input=content, status=1)
    assert "absent" in run("windrow-produce", *topic_of(pipeline), __file__, tmp_path / "absent", status=1)
    assert values_of(pipeline) == [b'{"a": 1}', b'{"a": 2}']


def test_produce_sends_a_live_stream_as_it_arrives(pipeline):
    pipeline.create_topic()
    with subprocess.Popen([BIN / "windrow-produce", *topic_of(pipeline)], stdin=subprocess.PIPE) as process:
        process.stdin.write(b'{"first": 1}\n')
        process.stdin.flush()
        pipeline.wait_until(lambda: values_of(pipeline) == [b'{"first": 1}'])
        process.terminate()
        assert process.wait(PATIENCE_S) == 1


def test_a_file_of_events_becomes_rows(pipeline):
    events = [{"ts": LAST_WEEK + n, "app": "shop", "route": f"/{n % 2}", "bytes": n} for n in range(10)]
    pipeline.create_topic(2)
    run("windrow-produce", *topic_of(pipeline), "--key", "app", input=json.dumps(events, indent=1).encode())
    pipeline.run_to_end(
        "--time", "ts", "--tag", "route", "--sum", "bytes", "--where", "route=/1", format="json"
    )
    assert pipeline.totals() == {
        series(LAST_WEEK, "shop", "events", route="/1"): (5, 5),
        series(LAST_WEEK, "shop", "bytes", route="/1"): (5, 25),
    }


def test_resume_asks_on_a_terminal(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"] * 10)
    pipeline.run_to_end()
    command = ["windrow-admin", "resume", *pipeline.address(), "--partition", "0", "--offset", "4"]
    status, shown = run_on_terminal(*command, typed=b"\n")
    assert status == 1 and "6 offsets (4 to 9) to be read again" in shown
    assert pipeline.progress() == 10
    assert run_on_terminal(*command, typed=b"Y\n")[0] == 0
    assert pipeline.progress() == 4
    pipeline.resume("--partition", "all", "--yes").wait()
    assert pipeline.progress() == 0
    assert "no checkpoint" in run("windrow-admin", "resume", *pipeline.address(pipeline="other"), status=1)


def test_quickstart_stores_what_it_sends():
    output = run(ROOT / "examples/quickstart", env=os.environ | {"WINDROW_BIN": str(BIN)})
    sent, stored, rows = re.search(r"in: +(\d+)\nEvents stored: (\d+), in (\d+) rows", output).groups()
    assert int(sent) == int(stored) > 1000 * int(rows) > 0
    assert "flush: partition" in output and "####" in output
