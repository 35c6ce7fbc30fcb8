"""Every kind of Kafka client logs in with OAuth tokens, and outlives them."""

import base64
import json
import threading
import time

import pytest
from demo.stage import free_port
from harness import now_ms, read_topic, sleep_until
from hosts import Broker
from intake import Intake

pytestmark = pytest.mark.xdist_group("oauth_broker")

TOKEN_LIFE_S = 6
WITHOUT_TLS = ("-X", "security.protocol=SASL_PLAINTEXT")


@pytest.fixture(scope="module")
def broker(brokers, tmp_path_factory):
    """Its second listener takes unsigned tokens, and hangs up on a client whose token has expired."""
    broker = Broker(tmp_path_factory.mktemp("broker"))
    broker.plain, broker.guarded, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    broker.start(
        f"listeners=PLAINTEXT://{broker.plain},GUARDED://{broker.guarded},CONTROLLER://{controller}",
        f"controller.quorum.voters=1@{controller}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,GUARDED:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms=OAUTHBEARER",
        f"listener.name.guarded.oauthbearer.sasl.jaas.config={module} required;",
        "connections.max.reauth.ms=3600000",
    )
    yield broker
    broker.kill()


@pytest.fixture
def drill(make_drill, broker):
    drill = make_drill(brokers=broker.plain)
    drill.create_topic()
    return drill


def token(life_s):
    parts = [{"alg": "none"}, {"sub": "windrow", "exp": time.time() + life_s}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(it).encode()).decode().rstrip("=") + "." for it in parts
    )


@pytest.fixture
def token_file(tmp_path):
    def renew():
        (tmp_path / "next").write_text(token(TOKEN_LIFE_S) + "\r\n")
        (tmp_path / "next").rename(tmp_path / "token")

    def keep_renewing():
        while not done.wait(0.2):
            renew()

    renew()
    done, renewer = threading.Event(), threading.Thread(target=keep_renewing)
    renewer.start()
    yield tmp_path / "token"
    done.set()
    renewer.join()


def test_clients_outlive_their_first_tokens(drill, broker, token_file, tmp_path):
    """The probe, the consumer and the producer read the file; a second engine and its relay use the hook."""
    copies = f"{drill.name}.copies"
    drill.create_topic(name=copies)
    shared = [
        f"brokers={broker.guarded}",
        f"topic={drill.name}",
        f"postgres={drill.postgres}",
        "kafka.security.protocol=SASL_PLAINTEXT",
        "oauth.extension=cluster=test",
        "start_timeout=60s",
        "checkpoint_interval=50ms",
    ]
    from_file, from_hook = tmp_path / "from_file", tmp_path / "from_hook"
    from_file.write_text("\n".join([*shared, f"oauth.token_file={token_file}", "oauth.interval=1s"]))
    from_hook.write_text("\n".join([*shared, "pipeline=copier"]))
    drill.launch("windrow-aggregate", "--config", from_file, "--pipeline", drill.name, "--format", "statsd")
    drill.launch("faults_oauth", from_hook, token_file, copies)
    intake = Intake(drill, "--config", from_file, brokers=broker.guarded)

    def pass_through(number):
        line = f"hits:{number}|c"
        drill.wait_until(lambda: intake.post(line).status == 202)
        drill.wait_until(
            lambda: line.encode() in [it.value() for it in read_topic(broker.plain, copies)], 0.3
        )
        offsets = "select count(*) from windrow.checkpoints where next_offset >= %s"
        sent = len(read_topic(broker.plain, drill.name))
        drill.wait_until(lambda: drill.value(offsets, sent) == 2)

    pass_through(1)
    sleep_until(now_ms() + TOKEN_LIFE_S * 1000 + 500)
    pass_through(2)
    assert all(token(0)[:20] not in process.log for process in drill.processes)


def test_a_start_without_a_good_token_says_why(drill, broker, tmp_path):
    def start(content, *options):
        path = tmp_path / f"token{len(drill.processes)}"
        if content is not None:
            path.write_text(content)
        settings = ("--set", f"oauth.token_file={path}", "--set", "start_timeout=8s")
        return drill.start(*settings, *options, brokers=broker.guarded)

    refusals = [
        (start(None, *WITHOUT_TLS), 1, "No such file"),
        (start(f"Bearer {token(60)}", *WITHOUT_TLS), 1, "the token alone"),
        (start(token(60), "-X", "security.protocol=PLAINTEXT"), 2, "with SASL"),
        (start(token(-60), *WITHOUT_TLS), 1, "invalid_token"),
    ]
    for process, status, cause in refusals:
        assert cause in process.wait(status)
        assert token(0)[:20] not in process.log
