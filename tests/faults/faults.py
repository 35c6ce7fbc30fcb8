"""The faults that the short tests and the soak share. Each returns once its cause is gone."""

import signal
import time

import psycopg
from confluent_kafka.admin import NewPartitions
from proxy import Moment
from psycopg.conninfo import conninfo_to_dict, make_conninfo


def kill(drill, name, threads=1):
    drill.fleet.pop(name).kill()
    drill.join(threads=threads)


def restart(drill, name, threads=1):
    drill.fleet.pop(name).stop()
    drill.join(threads=threads)


def freeze(drill, name):
    """For as long as the others need to take over all its partitions."""
    drill.fleet[name].signal(signal.SIGSTOP)
    drill.catch_up()
    drill.fleet[name].signal(signal.SIGCONT)


def freeze_at(drill, moment):
    trap = drill.trap(moment)
    freeze(drill, trap.link.application)
    trap.released.set()


def cut_at(drill, moment):
    drill.trap(moment).cut()


def kill_at(drill, moment):
    trap = drill.trap(moment)
    kill(drill, trap.link.application)
    trap.released.set()


def add_partitions(drill, count):
    total = drill.load.partitions + count
    drill.admin.create_partitions([NewPartitions(drill.name, total)])[drill.name].result()
    drill.load.grow(total)


def transaction(drill, commits, open_s):
    end = drill.load.open_transaction(commits)
    time.sleep(open_s)
    end()


def crash_postgres(drill, postgres, down_s):
    postgres.kill()
    time.sleep(down_s)
    drill.reconnect(postgres.start().address)


def end_sessions(drill):
    drill.query(
        "select pg_terminate_backend(pid) from pg_stat_activity"
        " where datname = current_database() and application_name like 'process%'"
    )


def refuse_writes(drill, postgres):
    """Connections stay open. It lasts until the fleet has said so."""
    said = drill.log().count("read-only")
    postgres.set("default_transaction_read_only", "on")
    drill.wait_for_log("read-only", said + 1)
    postgres.set("default_transaction_read_only", "off")


def fall_silent(drill):
    """Connections stay open, and nothing passes until the fleet has given up on one."""

    def times_said():
        return drill.log().count("store_timeout") + drill.log().count("no answer in time")

    said = times_said()
    drill.proxy.answering.clear()
    drill.wait_until(lambda: times_said() > said, 0.1)
    drill.proxy.answering.set()


def fail_over(drill, primary, replica, port):
    """Promotes a streaming replica that lacks flushes which the primary had confirmed."""
    replica.follow(primary, port)
    with psycopg.connect(make_conninfo(replica.address, dbname=drill.name), autocommit=True) as standby:

        def replica_progress():
            return standby.execute("select sum(next_offset) from windrow.checkpoints").fetchone()[0]

        copied = replica_progress()
        drill.wait_until(lambda: replica_progress() > copied)
        replica.set("primary_conninfo", "")
        drill.wait_until(lambda: not standby.execute("select from pg_stat_wal_receiver").rowcount)
        drill.catch_up()
        drill.catch_up()
        assert replica_progress() < drill.progress()
        primary.kill()
        assert standby.execute("select pg_promote()").fetchone()[0]
    drill.reconnect(replica.address)


def port_of(postgres):
    return int(conninfo_to_dict(postgres.address)["port"])


def restart_broker(drill, broker, crash):
    (broker.kill if crash else broker.stop)()
    broker.start()
    drill.catch_up()


MOMENTS = {moment.name.lower(): moment for moment in Moment}
