"""A pipeline under steady load, run by a fleet of processes."""

import contextlib
import uuid
from pathlib import Path

import psycopg
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec
from harness import PATIENCE_S, Pipeline, now_ms
from load import WINDOW_MS, Load
from proxy import Proxy, Trap
from psycopg.conninfo import conninfo_to_dict, make_conninfo

SETTINGS = (
    "window=1s",
    "grace=300ms",
    "checkpoint_interval=600ms",
    "maintenance_interval=2s",
    "kafka.topic.metadata.refresh.interval.ms=2000",
)


class Drill(Pipeline):
    """The fleet reaches Postgres by `route` and Kafka by `brokers_route`; the test goes directly."""

    def __init__(self, brokers, postgres, log_folder):
        name = f"drill_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(postgres, autocommit=True) as admin:
            admin.execute(f"create database {name}")
        super().__init__(name, brokers, make_conninfo(postgres, dbname=name), log_folder)
        self.route, self.brokers_route, self.settings = self.postgres, brokers, list(SETTINGS)
        self.fleet, self.proxies, self.load = {}, [], None

    def close(self):
        if self.load:
            self.load.done.set()
        for proxy in self.proxies:
            proxy.close()
        for process in self.processes:
            process.popen.kill()
            process.popen.wait()
        self.database.close()

    def reconnect(self, postgres):
        self.database.close()
        self.postgres = make_conninfo(postgres, dbname=self.name)
        self.database = psycopg.connect(self.postgres, autocommit=True)

    def route_to(self, *ports, **options):
        hosts, ports = ",".join(["127.0.0.1"] * len(ports)), ",".join(map(str, ports))
        self.route = make_conninfo(self.route, host=hosts, port=ports, **options)

    def use_proxies(self, *ports):
        self.proxies = [Proxy(int(port)) for port in ports or [conninfo_to_dict(self.postgres)["port"]]]
        self.route_to(*(proxy.port for proxy in self.proxies), sslmode="disable", gssencmode="disable")
        self.proxy = self.proxies[0]

    def join(self, *options, threads=1):
        """Adds a process to the fleet, under the name that Postgres knows it by."""
        name = f"process{len(self.processes)}"
        settings = [word for setting in self.settings for word in ("--set", setting)]
        postgres = make_conninfo(self.route, application_name=name)
        self.fleet[name] = self.start(
            *settings, *options, threads=threads, postgres=postgres, brokers=self.brokers_route
        )
        self.wait_for_starts()
        return name

    def begin(self, processes=1, partitions=4, seed=1):
        self.create_topic(partitions)
        self.load = Load(self.brokers, self.name, partitions, seed)
        self.load.thread.start()
        for _ in range(processes):
            self.join()
        self.wait_for_members(processes)
        self.wait_until(self.stored_rows)
        self.catch_up()

    def wait_for_starts(self):
        """A process that cannot reach its servers before it has workers exits, as it should."""

        def has_worker(process):
            with contextlib.suppress(OSError):  # a thread may end meanwhile
                names = Path(f"/proc/{process.popen.pid}/task").glob("*/comm")
                return any(name.read_text() == "wr-worker\n" for name in names)

        self.wait_until(lambda: all(map(has_worker, self.fleet.values())))

    def log(self):
        return "".join(process.log for process in self.processes)

    def wait_for_log(self, text, times=1):
        self.wait_until(lambda: self.log().count(text) >= times, 0.1)

    def checkpoints(self):
        return dict(self.query("select partition, next_offset from windrow.checkpoints"))

    def log_ends(self):
        """From the broker, since a delivery report may lack its offset."""
        self.admin.list_topics(self.name, timeout=PATIENCE_S)  # or it would not know of added partitions
        latest = {TopicPartition(self.name, p): OffsetSpec.latest() for p in range(self.load.partitions)}
        return {
            place.partition: end.result().offset for place, end in self.admin.list_offsets(latest).items()
        }

    def wait_for_new_records(self):
        """Waits until the broker has taken another record for every partition."""
        before = dict(self.load.ends)
        partitions = range(self.load.partitions)
        assert self.load.thread.is_alive()
        self.wait_until(lambda: all(self.load.ends.get(p, 0) > before.get(p, 0) for p in partitions))

    def catch_up(self):
        """Waits until every partition has stored a record that was sent after this call."""
        self.wait_for_new_records()
        self.wait_for_checkpoints(dict(self.load.ends))

    def wait_for_checkpoints(self, ends):
        def reached():
            stored = self.checkpoints()
            return all(stored.get(partition, -1) >= end for partition, end in ends.items())

        self.wait_until(reached, 0.2)

    def trap(self, moment):
        trap = self.proxy.trap = Trap(moment)
        self.wait_until(lambda: trap.link, 0.01)
        return trap

    def finish(self):
        """The fleet must get there by itself: no fresh run tidies up after it."""
        self.catch_up()
        self.load.stop()
        end_ms = now_ms() + WINDOW_MS
        self.wait_for_checkpoints(self.log_ends())
        complete = "select windrow.complete_through(%s) >= to_timestamp(%s)"
        self.wait_until(lambda: self.value(complete, self.name, end_ms // 1000), 0.2)
        self.check()
        for process in self.fleet.values():
            process.stop()
        self.check()

    def check(self):
        totals, model = self.totals(), self.load.model
        wrong = {s: (totals.get(s), model.get(s)) for s in totals | model if totals.get(s) != model.get(s)}
        assert model
        assert not wrong, f"{len(wrong)} differ, as (stored, expected): {sorted(wrong.items())[:5]}"
        assert sorted(payload for _, _, payload in self.dead_letters()) == sorted(self.load.bad_lines)
