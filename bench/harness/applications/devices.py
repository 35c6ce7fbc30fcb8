"""windrow-devices: a burst on a budget, isolation between apps, the top rate, and the export.

Events are made and checked in SQL (devices.sql), and times are those of Postgres's commits.
"""

import contextlib
import itertools
import json
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..contenders import READING
from ..lab import Lab, fresh_name, program
from ..plan import Plan
from ..process import DEADLINE_SECONDS, Process, Void, run_to_end, running
from ..results import Results, Target
from ..workloads import Input, generate

BURST, ISOLATION = "devices-burst", "devices-isolation"
REGISTRATIONS, EXPORT = "devices-registrations", "devices-export"
BUDGET, SPIKE, SPAN_SECONDS = 2000, 20, 5
MOST, LEAST = "% of the budget, busiest 5 s", "% of the budget, slackest 5 s"
RATE, P99, SECONDS = "k registrations/s", "p99 delay ms", "seconds"
STEADY, KILLED = "undisturbed", "with kill -9"
CALM, LOCKED, BACKLOG = "all apps well", "one app's table locked", "one app's backlog"
OURS, PEER, GROUPED = "windrow-devices", "pipelined upserts", "pipelined upserts, 1,000 to a commit"
COPY = "psql \\copy"
COMMIT_TIME = "extract(epoch FROM pg_xact_commit_timestamp(xmin))"


class Registry:
    def __init__(self, lab: Lab, **budgets: int) -> None:
        """Starts from an empty database, with these apps."""
        self.lab = lab
        self.topics = {app: fresh_name(app) for app in budgets}
        self.sent = dict.fromkeys(budgets, 0)
        lab.empty_database()
        lab.sql(Path(__file__).with_suffix(".sql").read_text())
        for app, topic in self.topics.items():
            generate(lab, topic, Input("dogstatsd", 0, partitions=1))
            run_to_end(self.command("add", app, "--topic", topic, "--budget", str(budgets[app])))
        self.produce = [program("windrow-produce"), "--brokers", lab.brokers, "--topic"]

    def command(self, *words: str) -> list[str]:
        return [program("windrow-devices"), *words, "--postgres", self.lab.postgres]

    @contextlib.contextmanager
    def run(self, *options: str) -> Iterator[Process]:
        session = ["-X", "session.timeout.ms=2000", "-X", "heartbeat.interval.ms=200"]
        with running(self.command("run", "--brokers", self.lab.brokers, *session, *options)) as process:
            process.wait_for(READING, len(self.topics))
            yield process

    def save(self, select: str) -> Path:
        file = self.lab.folder / "device-events"
        self.lab.sql(f"\\copy ({select}) TO '{file}'")
        return file

    def send(self, app: str, lines: Iterable[str], a_second: float = 0) -> None:
        with subprocess.Popen([*self.produce, self.topics[app]], stdin=subprocess.PIPE, text=True,
                              stderr=subprocess.DEVNULL) as producer:  # fmt: skip
            assert producer.stdin
            began = time.monotonic()
            for index, line in enumerate(lines):
                if a_second and (early := began + index / a_second - time.monotonic()) > 0:
                    producer.stdin.flush()
                    time.sleep(early)
                producer.stdin.write(line)
                self.sent[app] += 1
        if producer.returncode != 0:
            raise Void(f"could not send the events of {app}")

    def send_events(self, app: str, a_second: float = 0) -> None:
        """Those of trial.events that it has yet to get."""
        select = f"SELECT trial.json(e) FROM trial.events e WHERE place > {self.sent[app]} ORDER BY place"
        with self.save(select).open() as lines:
            self.send(app, lines, a_second)

    @contextlib.contextmanager
    def traffic(self, lines_by_app: dict[str, Iterator[str]], a_second: int) -> Iterator[None]:
        over = threading.Event()
        senders = [
            threading.Thread(
                target=self.send,
                args=(app, itertools.takewhile(lambda _: not over.is_set(), lines), a_second),
            )
            for app, lines in lines_by_app.items()
        ]
        for sender in senders:
            sender.start()
        try:
            yield
        finally:
            over.set()
            for sender in senders:
                sender.join()

    def stored(self, app: str) -> int:
        where = f"topic = '{self.topics[app]}'"
        return int(
            self.lab.sql(f"SELECT greatest(max(next_offset), 0) FROM windrow.checkpoints WHERE {where}")
        )

    def wait_for(self, app: str, share: float = 1) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.stored(app) < share * self.sent[app]:
            if time.monotonic() > deadline:
                raise Void(f"{app} stored only {self.stored(app):,} of {self.sent[app]:,} events")
            time.sleep(0.5)

    def check(self, app: str, events: int) -> None:
        if wrong := int(
            self.lab.sql("SET work_mem = '256MB'", f"SELECT trial.wrong_rows('{app}', {events})")
        ):
            raise Void(f"{wrong:,} rows of {app}'s tables are wrong")


def shares_of_budget(lab: Lab) -> dict[str, float]:
    """The fullest span starts with a commit, and the emptiest just after one."""
    rows = lab.sql(f"SELECT {COMMIT_TIME}, rows FROM trial.writes ORDER BY 1").splitlines()
    writes = [(float(at), int(count)) for at, count in (row.split("|") for row in rows)]
    most = [sum(n for at, n in writes if first <= at < first + SPAN_SECONDS) for first, _ in writes]
    least = [
        sum(n for at, n in writes if first < at <= first + SPAN_SECONDS)
        for first, _ in writes
        if first + SPAN_SECONDS < writes[-1][0]
    ]
    percent = 100 / (BUDGET * SPAN_SECONDS)
    return {MOST: max(most) * percent} | ({LEAST: min(least) * percent} if least else {})


def alarms(process: Process) -> list[str]:
    return [json.loads(line.text)["alarm"] for line in process.lines if line.text.startswith("{")]


def burst(lab: Lab, plan: Plan, results: Results) -> None:
    """Two waves, so that devices also change and leave. Draining them takes about twice plan.seconds."""
    devices = BUDGET * max(plan.seconds, 3)
    for subject in (STEADY, KILLED):
        registry = Registry(lab, shop=BUDGET)
        lab.sql(*(f"CALL trial.add_wave({wave}, {devices})" for wave in (0, 1)))
        for change, rows in (("INSERT", "NEW"), ("UPDATE", "NEW"), ("DELETE", "OLD")):
            lab.sql(
                f"CREATE TRIGGER note_{change} AFTER {change} ON devices.shop_devices"
                f" REFERENCING {rows} TABLE written EXECUTE FUNCTION trial.note_writes()"
            )
        alarm = ("--alarm-records", str(BUDGET))
        with contextlib.ExitStack() as processes:
            process = processes.enter_context(registry.run(*alarm))
            registry.send_events("shop", SPIKE * BUDGET)
            if subject == KILLED:
                registry.wait_for("shop", 0.25)
                process.abandon()
                process = processes.enter_context(registry.run(*alarm))
            registry.wait_for("shop")
            process.wait_for('"cleared"')
            process.terminate()
        registry.check("shop", 2 * devices)
        if alarms(process) != ["raised", "cleared"]:
            raise process.failure("did not raise and clear its alarm once")
        shares = shares_of_budget(lab)
        if subject == KILLED:
            shares.pop(LEAST, None)  # nothing is written while no process runs
        source = f"{2 * devices:,} events at {SPIKE} times a budget of {BUDGET:,} rows a second"
        results.entry(BURST, subject, source).add(shares)


def new_devices(prefix: str) -> Iterator[str]:
    """Without times, so that each row keeps its record's."""
    return (f'{{"device":"{prefix}{n}","token":"{prefix}{n:064x}"}}\n' for n in itertools.count())


def isolation(lab: Lab, plan: Plan, results: Results) -> None:
    others, a_second, backlog = ("a", "b", "c"), 200, plan.sized(1_000_000)
    registry = Registry(lab, noisy=BUDGET // 2, **dict.fromkeys(others, 0))
    spans = {}

    def observe(subject: str, seconds: float) -> None:
        began = time.time()
        time.sleep(seconds)
        spans[subject] = (began, time.time())

    with registry.run() as process:
        with registry.traffic({app: new_devices(app) for app in others}, a_second):
            with registry.traffic({"noisy": new_devices("steady")}, a_second):
                time.sleep(1)
                observe(CALM, 0.75 * plan.seconds)
                with running([*lab.psql(), "--file=-"]) as rival:
                    assert rival.child.stdin
                    print(
                        "BEGIN; LOCK devices.noisy_devices; SELECT 'locked';",
                        file=rival.child.stdin,
                        flush=True,
                    )
                    rival.wait_for("locked")
                    observe(LOCKED, 3 * plan.seconds)
            registry.send("noisy", itertools.islice(new_devices("late"), backlog + plan.seconds * BUDGET))
            observe(BACKLOG, 0.75 * plan.seconds)
            if registry.sent["noisy"] - registry.stored("noisy") < backlog:
                raise Void("the backlog did not last")
        for app in others:
            registry.wait_for(app)
        process.terminate()

    rows = " UNION ALL ".join(
        f"SELECT extract(epoch FROM registered_at) sent, {COMMIT_TIME} landed FROM devices.{app}_devices"
        for app in others
    )
    if int(lab.sql(f"SELECT count(*) FROM ({rows}) r")) != sum(registry.sent[app] for app in others):
        raise Void("the other apps' rows are not all there")
    for subject, (began, ended) in spans.items():
        delays = lab.sql(
            "SELECT unnest(percentile_disc('{0.5, 0.99}'::float8[])"
            " WITHIN GROUP (ORDER BY (landed - sent) * 1000))"
            f" FROM ({rows}) r WHERE sent BETWEEN {began} AND {ended}"
        )
        source = f"{len(others)} other apps at {a_second} a second, {ended - began:.0f} s"
        source += f", backlog {backlog:,}" if subject == BACKLOG else ""
        figures = zip(("p50 delay ms", P99), map(float, delays.split()), strict=True)
        results.entry(ISOLATION, subject, source).add(dict(figures))


def upsert(registry: Registry, first: int, count: int, events_a_commit: int) -> float:
    """Thousands a second."""
    file = registry.save(
        "SELECT device, token, at, metadata FROM trial.events"
        f" WHERE place > {first} AND place <= {first + count} ORDER BY place"
    )
    peer = [program("bench-upsert-devices"), registry.lab.postgres, "SELECT trial.register($1, $2, $3, $4)"]
    registry.lab.sql("CHECKPOINT")
    process = run_to_end(["sh", "-c", 'exec "$@" <"$0"', str(file), *peer, str(events_a_commit)])
    return next(process.samples())[2] / 1000


def registrations(lab: Lab, plan: Plan, results: Results) -> None:
    """Every device of a full table registers again. The peer starts from a copy, and gets a part."""
    devices = plan.sized(400_000)
    registry = Registry(lab, shop=0)
    for wave, subject in enumerate((f"{OURS}, new devices", OURS)):
        if subject == OURS:
            lab.sql(
                "SELECT devices.create_tables('peer')",
                "ALTER TABLE devices.peer_devices DISABLE TRIGGER USER",
                "INSERT INTO devices.peer_devices"
                " SELECT device_id, token, registered_at, metadata FROM devices.shop_devices",
                "INSERT INTO devices.peer_tokens TABLE devices.shop_tokens",
            )
        lab.sql(f"CALL trial.add_wave({wave}, {devices})")
        registry.send_events("shop")
        lab.sql("VACUUM ANALYZE" if wave else "ANALYZE trial.events", "CHECKPOINT")
        with registry.run() as process:
            registry.wait_for("shop")
            process.terminate()
        ended = float(lab.sql(f"SELECT max({COMMIT_TIME}) FROM devices.shop_devices"))
        rate = devices / (ended - process.matching(READING)[0].at) / 1000
        results.entry(REGISTRATIONS, subject, f"{devices:,} devices, each once").add({RATE: rate})
    registry.check("shop", 2 * devices)

    done = devices
    for subject, events_a_commit, count in ((PEER, 1, devices // 4), (GROUPED, 1000, devices // 2)):
        rate = upsert(registry, done, count, events_a_commit)
        results.entry(REGISTRATIONS, subject, f"{count:,} of those events").add({RATE: rate})
        done += count
    registry.check("peer", done)


def check_export(file: Path, devices: int) -> int:
    """A token starts with its device's number. Returns how many had changed."""
    seen, lines, changed = bytearray(devices), 0, 0
    with file.open("rb") as tokens:
        for token in tokens:
            seen[int(token[:8], 16)] = 1
            lines += 1
            changed += token[8:9] == b"-"
    file.unlink()
    if lines != devices or 0 in seen:
        raise Void(f"{lines:,} tokens of {seen.count(1):,} devices, not one each of {devices:,}")
    return changed


def export(lab: Lab, plan: Plan, results: Results) -> None:
    """Keys ascend, only so that the tables fill quickly. Tokens change throughout, for both contenders."""
    devices, a_second = plan.sized(5_000_000), 1000
    registry = Registry(lab, shop=0)
    rows = (
        "SELECT i, rpad(n, 32, '0') AS device, n || hash || substr(hash, 9) AS token FROM (SELECT i,"
        f" lpad(to_hex(i), 8, '0') n, md5(i::text) hash FROM generate_series(0, {devices - 1}) i OFFSET 0) h"
    )
    fill_tokens = f"INSERT INTO devices.shop_tokens SELECT token, device FROM ({rows}) r"
    with running(lab.psql(fill_tokens, "VACUUM (FREEZE, ANALYZE) devices.shop_tokens")) as narrow:
        lab.sql(
            "SET session_replication_role = replica",
            "INSERT INTO devices.shop_devices"
            f" SELECT device, token, '2024-01-01', trial.metadata(i)::jsonb FROM ({rows}) r",
            "VACUUM (FREEZE, ANALYZE) devices.shop_devices",
        )
        narrow.finish()
    lab.sql("CHECKPOINT")

    def changes() -> Iterator[str]:
        for turn in itertools.count():
            number = turn * 7919 % devices
            yield f'{{"device":"{number:08x}{0:024}","token":"{number:08x}-{turn:055x}"}}\n'

    file = lab.folder / "tokens"
    sizes = [int(lab.sql(f"SELECT pg_table_size('devices.shop_{table}')")) for table in ("tokens", "devices")]
    source = f"{devices:,} tokens to a file while {a_second:,} a second change"
    source += f"; tables of {sizes[0] / 1e6:,.0f} and {sizes[1] / 1e6:,.0f} MB"
    commands = {
        OURS: registry.command("export", "shop"),
        COPY: lab.psql("\\copy devices.shop_devices (token) TO pstdout"),
    }
    with registry.run() as process, registry.traffic({"shop": changes()}, a_second):
        time.sleep(1)
        registry.wait_for("shop", 0.25)
        for _, (subject, command) in itertools.product(range(plan.repeats), commands.items()):
            began = time.monotonic()
            run_to_end(["sh", "-c", 'exec "$@" >"$0"', str(file), *command])
            results.entry(EXPORT, subject, source).add({SECONDS: time.monotonic() - began})
            if check_export(file, devices) == 0:
                raise process.failure("wrote nothing beside the export")


SUITES = {BURST: burst, ISOLATION: isolation, REGISTRATIONS: registrations, EXPORT: export}


def targets(results: Results) -> Iterator[Target]:
    def ratio(section: str, over: str, under: str, measure: str) -> float:
        return results.median(section, over, measure) / results.median(section, under, measure)

    for subject in (STEADY, KILLED):
        yield Target(f"burst, {subject}: {MOST}", results.median(BURST, subject, MOST), at_most=110)
    yield Target(f"burst, {STEADY}: {LEAST}", results.median(BURST, STEADY, LEAST), 90)
    for subject in (LOCKED, BACKLOG):
        rise = 100 * (ratio(ISOLATION, subject, CALM, P99) - 1)
        yield Target(f"{subject}: % rise of the others' p99 delay", rise, at_most=20)
    yield Target("registrations a second over pipelined upserts'", ratio(REGISTRATIONS, OURS, PEER, RATE), 5)
    yield Target("time of psql's \\copy over the export's", ratio(EXPORT, COPY, OURS, SECONDS), 2)
