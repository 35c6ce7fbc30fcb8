"""What operators see: the monitor's three routes, and Kafka's own lag tool."""

import re
import subprocess

import psycopg
from confluent_kafka import ConsumerGroupTopicPartitions
from harness import PATIENCE_S, PATIENT_START, ROOT
from intake import Intake
from monitoring import MONITOR, Monitor, promtool
from sidekiq_rig import Rig

QUICK = ("--set", "checkpoint_interval=50ms", *PATIENT_START)


def start(pipeline, *options, **overrides):
    return Monitor(pipeline, pipeline.start(*MONITOR, *QUICK, *options, session=(), **overrides))


def block_the_store(pipeline):
    """Until the connection's block ends."""
    connection = psycopg.connect(pipeline.postgres)
    connection.execute("lock table windrow.checkpoints in exclusive mode")
    return connection


def test_the_page_counts_what_happened(pipeline):
    name = f'{pipeline.name} "é\\'
    pipeline.create_topic(2)
    pipeline.send(["a:1|c"] * 30 + ["nonsense"] * 2, partition=0)
    pipeline.send(["b:1|c\nc:1|c"] * 10, partition=1)
    monitor = Monitor(
        pipeline, pipeline.start(*MONITOR, *QUICK, "--set", "grace=1s", session=(), pipeline=name)
    )
    for metric, value in {"records_total": 42, "updates_total": 50, "rejects_total": 2, "ready": 1}.items():
        monitor.await_values(f"windrow_{metric}", [value], pipeline=name)
    monitor.await_values("windrow_partition_records_total", [32, 10], topic=pipeline.name)
    pipeline.wait_until(lambda: pipeline.updates() == 50)
    pipeline.send(["a:1|c"], partition=0)
    monitor.await_values("windrow_late_updates_total", [1])
    monitor.await_values("windrow_lag_records", [0])
    monitor.check_page()
    assert monitor.get("/elsewhere")[0] == 404
    monitor.process.stop()


def test_the_alerts_of_the_manual_are_valid_and_name_real_metrics(pipeline, tmp_path):
    manual = (ROOT / "docs/operating.md").read_text()
    (tmp_path / "rules.yml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    promtool("check", "rules", tmp_path / "rules.yml")
    pipeline.create_topic()
    pipeline.send(["a:1|c"])
    aggregate = start(pipeline)
    aggregate.await_values("windrow_records_total", [1])
    ingest = Monitor(pipeline, Intake(pipeline, *MONITOR).process)
    page = aggregate.get("/metrics")[1] + ingest.get("/metrics")[1]
    for name in re.findall(r"\bwindrow_[a-z_]*[a-z]\b(?!_)", manual):
        assert f"# TYPE {name} " in page


def test_a_stopped_partition_is_not_ready(pipeline):
    pipeline.create_topic()
    pipeline.send(["a:1|c"] * 5)
    pipeline.run_to_end()
    pipeline.send(["a:1|c"] * 5)
    pipeline.delete_records_before(8)
    monitor = start(pipeline)
    monitor.await_answer(503, "an error has stopped")
    monitor.await_values("windrow_stopped_partitions", [1])


def lag_by_kafka(pipeline):
    jars = subprocess.check_output([ROOT / "tests/servers", "fetch"], text=True).strip()
    tool = ["org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", "--timeout", f"{PATIENCE_S}000"]
    question = ["--bootstrap-server", pipeline.brokers, "--describe", "--group", pipeline.name]
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{jars}/*"]
    table = subprocess.check_output([*java, *tool, *question], text=True)
    rows = [line.split() for line in table.splitlines() if line.startswith(pipeline.name)]
    return {int(row[2]): int(row[5]) for row in rows}


def mirrored_offsets(pipeline):
    answers = pipeline.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(pipeline.name)])
    return sum(max(it.offset, 0) for it in answers[pipeline.name].result().topic_partitions)


def test_a_backlog_shows_in_readiness_the_page_and_kafkas_own_tool(pipeline):
    pipeline.create_topic(2)
    for partition in (0, 1):
        pipeline.send(["a:1|c"] * 100, partition=partition)
    monitor = start(pipeline)
    monitor.await_answer(200)
    pipeline.wait_until(lambda: mirrored_offsets(pipeline) == 200)

    with block_the_store(pipeline):
        pipeline.send(["a:1|c"] * 250, partition=0)
        assert lag_by_kafka(pipeline) == {0: 250, 1: 0}
        monitor.await_answer(503, "cannot write to its store")
        monitor.await_values("windrow_partition_lag_records", [250, 0])
    monitor.await_answer(200)
    pipeline.wait_until(lambda: pipeline.progress() == 450)

    monitor.process.stop()
    pipeline.send(["a:1|c"] * 40, partition=1)
    assert lag_by_kafka(pipeline) == {0: 0, 1: 40}


def test_the_port_is_opt_in_and_a_wrong_one_is_refused(pipeline):
    pipeline.create_topic()
    assert "monitoring" not in pipeline.run_to_end()
    assert "--monitor takes PORT" in pipeline.start("--monitor", "http").wait(2)
    assert "already in use" in pipeline.start("--monitor", start(pipeline).address).wait(1)


def test_a_build_without_http_says_what_it_lacks(pipeline):
    process = pipeline.launch("e2e_without_http", *pipeline.address(format="statsd"), *MONITOR)
    assert "install libmicrohttpd" in process.wait(2)


def test_a_new_owner_tells_the_group_what_is_stored(pipeline):
    """As after a crash just behind a commit, or once Kafka has expired the group."""
    pipeline.create_topic()
    pipeline.send(["a:1|c"] * 7)
    pipeline.run_to_end()
    pipeline.wait_until(
        lambda: not pipeline.admin.delete_consumer_groups([pipeline.name])[pipeline.name].exception()
    )
    start(pipeline)
    pipeline.wait_until(lambda: mirrored_offsets(pipeline) == 7)


def test_ingest(pipeline):
    pipeline.create_topic()
    intake = Intake(pipeline, *MONITOR)
    monitor = Monitor(pipeline, intake.process)
    monitor.await_answer(200)
    assert intake.post("a:1|c").status == 202
    monitor.await_values("windrow_producer_records_sent_total", [1])
    monitor.check_page()
    intake.process.stop()


def test_apm(pipeline):
    pipeline.create_topic()
    monitor = Monitor(pipeline, pipeline.launch("windrow-apm", *pipeline.address(), *MONITOR, *QUICK))
    monitor.await_answer(200)
    assert 'windrow_cache_keys{cache="settings"} 0' in monitor.check_page()
    monitor.process.stop()


def test_targeting(pipeline):
    pipeline.create_topic()
    database = ("--postgres", pipeline.postgres)
    pipeline.launch("windrow-targeting", "load", *database, ROOT / "examples/targeting/sample.json").wait()
    kafka = ("--brokers", pipeline.brokers, "--topic", pipeline.name)
    process = pipeline.launch(
        "windrow-targeting", "serve", *database, *kafka, "--listen", 0, *MONITOR, *QUICK
    )
    monitor = Monitor(pipeline, process)
    monitor.await_answer(200)
    pipeline.wait_until(lambda: monitor.values("windrow_cache_keys", cache="pages")[0] > 0)
    assert 'windrow_producer_broken{producer="clicks"} 0' in monitor.check_page()
    process.stop()


def test_devices_shows_the_apps_that_come_and_go(pipeline):
    def devices(*words):
        return pipeline.launch("windrow-devices", *words, "--postgres", pipeline.postgres)

    pipeline.create_topic()
    monitor = Monitor(pipeline, devices("run", "--brokers", pipeline.brokers, *MONITOR, *QUICK))
    monitor.await_answer(200)
    assert monitor.values("windrow_ready") == []
    devices("add", "shop", "--topic", pipeline.name, "--budget", 500).wait()
    devices("add", "bank", "--topic", f"{pipeline.name}.missing").wait()
    monitor.await_values("windrow_write_budget", [500], pipeline=pipeline.name)
    monitor.await_values("windrow_ready", [0], pipeline=f"{pipeline.name}.missing")
    monitor.await_answer(200)
    monitor.check_page()
    for app in ("shop", "bank"):
        devices("remove", app).wait()
    monitor.await_values("windrow_ready", [])
    monitor.process.stop()


def test_sidekiq(pipeline):
    pipeline.create_topic()
    monitor = Monitor(pipeline, Rig(pipeline, None).bridge(*MONITOR))
    monitor.await_answer(200)
    monitor.await_values("windrow_partitions", [1])
    monitor.check_page()
    monitor.process.stop()
