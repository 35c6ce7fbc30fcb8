"""The broker restarts, hides aborted records, compacts, or wants credentials."""

import re
import signal
import subprocess

import faults
import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from demo.stage import free_port
from harness import LAST_WEEK, add, read_topic, series
from hosts import Broker, make_certificate

PASSWORD = "correct-horse-battery"

# A broker is slow to start, so these tests take turns on one.
takes_turns = pytest.mark.xdist_group("own_broker")


@pytest.fixture(scope="module")
def secure_broker(brokers, tmp_path_factory):
    """Has a second listener, for SASL over TLS."""
    folder = tmp_path_factory.mktemp("broker")
    broker = Broker(folder)
    broker.certificate, key = make_certificate(folder)
    (folder / "keystore.pem").write_text(key.read_text() + broker.certificate.read_text())
    plain, broker.secure_address, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    jaas, modules = "listener.name.sasl_ssl.{}.sasl.jaas.config={}", "org.apache.kafka.common.security"
    broker.start(
        f"listeners=PLAINTEXT://{plain},SASL_SSL://{broker.secure_address},CONTROLLER://{controller}",
        f"controller.quorum.voters=1@{controller}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder}/keystore.pem",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256",
        jaas.format("plain", f'{modules}.plain.PlainLoginModule required user_windrow="{PASSWORD}";'),
        jaas.format("scram-sha-256", f"{modules}.scram.ScramLoginModule required;"),
        "log.cleaner.backoff.ms=200",
    )
    broker.plain_address = plain
    yield broker
    broker.kill()


@pytest.fixture
def own_broker(secure_broker):
    return secure_broker.start()


def sasl_settings(broker, mechanism, password=PASSWORD):
    return [
        "kafka.security.protocol=SASL_SSL",
        f"kafka.ssl.ca.location={broker.certificate}",
        f"kafka.sasl.mechanisms={mechanism}",
        "kafka.sasl.username=windrow",
        f"kafka.sasl.password={password}",
    ]


def refusal(drill, broker, settings):
    options = [word for setting in settings for word in ("--set", setting)]
    return drill.run_to_end(*options, "--set", "start_timeout=3s", status=1, brokers=broker.secure_address)


def test_aborted_transactions_count_for_nothing(drill):
    drill.begin(processes=2)
    for commits in (False, True, False, True):
        end = drill.load.open_transaction(commits)
        faults.restart(drill, next(iter(drill.fleet)))
        end()
        drill.catch_up()
    drill.load.open_transaction(commits=False)()
    drill.finish()


def test_bounded_run_passes_an_aborted_transaction_at_the_end_of_the_log(drill):
    drill.begin()
    drill.fleet.pop("process0").stop()
    drill.load.stop()
    drill.load.open_transaction(commits=False)()
    drill.run_to_end("--window", "1s")
    drill.check()


@takes_turns
def test_broker_restarts_and_crashes_under_sasl_over_tls(make_drill, own_broker):
    drill = make_drill(brokers=own_broker.plain_address)
    drill.brokers_route = own_broker.secure_address
    drill.settings += sasl_settings(own_broker, "PLAIN")
    drill.begin(processes=2)
    for crash in (False, True):
        faults.restart_broker(drill, own_broker, crash)
    drill.finish()

    log = refusal(drill, own_broker, sasl_settings(own_broker, "PLAIN", f"in{PASSWORD}"))
    assert "Invalid username or password" in log
    assert PASSWORD not in drill.log()


@takes_turns
def test_scram_works_or_names_the_version_that_it_needs(make_drill, own_broker):
    drill = make_drill(brokers=own_broker.plain_address)
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    user = UserScramCredentialUpsertion("windrow", scram, PASSWORD.encode())
    drill.admin.alter_user_scram_credentials([user])["windrow"].result()
    settings = sasl_settings(own_broker, "SCRAM-SHA-256")
    version = subprocess.check_output(["pkg-config", "--modversion", "rdkafka"], text=True).strip()
    if tuple(map(int, version.split("."))) < (2, 6, 1):
        drill.create_topic()
        assert f"needs librdkafka 2.6.1 or later, and this is {version}" in refusal(
            drill, own_broker, settings
        )
        return
    drill.brokers_route = own_broker.secure_address
    drill.settings += settings
    drill.begin()
    drill.finish()


@takes_turns
def test_compaction_removes_the_last_record_applied_and_unread_ones(make_drill, own_broker):
    drill, model = make_drill(brokers=own_broker.plain_address), {}
    drill.create_topic(
        config={"cleanup.policy": "compact", "segment.ms": 1000, "min.cleanable.dirty.ratio": 0}
    )

    def send_round(number):
        """The rounds' times lie far enough apart to give each its own segment."""
        for key in range(50):
            drill.send([f"hits:{number}|c"], f"app{key}", LAST_WEEK + number * 2000, flush=False)
        drill.flush()

    def count(records):
        for record in records:
            add(
                model,
                series(LAST_WEEK, record.key().decode(), "hits"),
                int(re.split(b"[:|]", record.value())[1]),
            )

    send_round(1)
    count(read_topic(drill.brokers, drill.name))
    drill.run_to_end()
    for number in (2, 3, 4):
        send_round(number)
    # The newest segment is never compacted, so what is left now stays.
    drill.wait_until(lambda: read_topic(drill.brokers, drill.name)[0].offset() == 100, 0.5)
    count(read_topic(drill.brokers, drill.name))
    drill.run_to_end()
    assert drill.totals() == model
    assert drill.progress() == 200


@takes_turns
def test_stop_keeps_its_deadline_with_every_server_gone(make_drill, own_broker, own_postgres):
    """The first process finds their ports silent, the second closed."""
    drill = make_drill(brokers=own_broker.plain_address, postgres=own_postgres.address)
    drill.settings += ["stop_timeout=2s", "store_timeout=1h", "start_timeout=1h"]
    direct = drill.route
    drill.use_proxies()
    drill.begin()
    drill.route = direct
    drill.join(threads=2)
    drill.wait_for_members(3)
    drill.catch_up()

    def stop(name):
        process = drill.fleet.pop(name)
        process.signal(signal.SIGTERM)
        assert "nothing is lost" in process.wait(status=1, timeout_s=15)

    drill.proxy.answering.clear()
    own_postgres.kill()
    # Each process must hold records that it cannot store, even if the broker stalls for a while.
    for _ in range(20):
        drill.wait_for_new_records()
    own_broker.signal(signal.SIGSTOP)
    stop("process0")
    own_broker.kill()
    stop("process1")

    drill.reconnect(own_postgres.start().address)
    own_broker.start()
    drill.join()
    drill.finish()
