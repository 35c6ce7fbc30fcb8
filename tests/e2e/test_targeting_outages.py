"""windrow-targeting and its caches, while Postgres or Kafka hangs or is gone."""

import contextlib
import signal
import sys

import psycopg
import pytest
from harness import ROOT
from portal import Portal
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from test_ingest_pressure import freeze, own_broker  # noqa: F401

sys.path.append(str(ROOT / "tests/faults"))
from proxy import Proxy  # noqa: E402


@pytest.fixture
def proxy(pipeline):
    with contextlib.closing(Proxy(int(conninfo_to_dict(pipeline.postgres)["port"]))) as proxy:
        proxy.address = make_conninfo(
            pipeline.postgres, port=proxy.port, sslmode="disable", gssencmode="disable"
        )
        yield proxy
        proxy.answering.set()


def check_outage(pipeline, portal, end_outage):
    """u1 is cached, and changes meanwhile. The user "new" is not."""
    pipeline.database.execute(
        """insert into targeting.users values ('u1', '{"likes": "sport"}'), ('new', '{"likes": "sport"}')
           on conflict (id) do update set attributes = excluded.attributes, updated_at = now()"""
    )
    assert "Windrow-Fallback" in portal.ask("/decide", page="home", user="new").headers
    pipeline.wait_until(lambda: portal.stats()["users"]["failures"] > 1)
    assert portal.decide("home", "u1") == "upgrade"
    assert portal.ask("/decide", page="unheard of").status == 503
    end_outage()
    pipeline.wait_until(lambda: portal.decide("home", "u1") == portal.decide("home", "new") == "scores")


def test_a_postgres_that_hangs(pipeline, proxy):
    portal = Portal(pipeline)
    portal.serve("--set", "store_timeout=4s", "--no-preload", max_wait_ms=200, postgres=proxy.address)
    pipeline.wait_until(lambda: b"upgrade" in portal.ask("/decide", page="home", user="u1").body)
    proxy.answering.clear()
    check_outage(pipeline, portal, proxy.answering.set)
    proxy.answering.clear()
    portal.server.stop()


def test_a_postgres_that_is_gone(pipeline, postgres):
    portal = Portal(pipeline)
    portal.serve()
    pipeline.wait_until(lambda: portal.stats()["users"]["polls"] > 1)  # so that no connection is half made
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"alter database {pipeline.name} allow_connections false")
        end_others = """select pg_terminate_backend(pid, 60000) from pg_stat_activity
                        where datname = current_database() and pid <> pg_backend_pid()"""
        pipeline.database.execute(end_others)
        check_outage(
            pipeline, portal, lambda: admin.execute(f"alter database {pipeline.name} allow_connections true")
        )


def test_a_dead_kafka_delays_no_answer_and_the_loss_is_told(pipeline, own_broker):  # noqa: F811
    portal = Portal(pipeline)
    portal.serve("--set", "stop_timeout=1s", brokers=own_broker.address)
    portal.decide("home", "u1")
    pipeline.wait_until(lambda: portal.stats()["impressions"]["sent"] == 1)
    freeze(own_broker)
    assert portal.flood("/decide?page=home&user=u1", 1000) == 1000
    own_broker.send_signal(signal.SIGCONT)
    pipeline.wait_until(lambda: portal.stats()["impressions"] == {"counted": 1001, "sent": 1001, "lost": 0})
    own_broker.kill()
    own_broker.wait()
    assert portal.flood("/decide?page=home&user=u1", 500) == 500
    portal.server.signal(signal.SIGTERM)
    assert "impressions: 1501 counted, 1001 sent to Kafka, 500 lost" in portal.server.wait(1)
