"""A push makes every device of an app register again at once. The database sees an even flow."""

import json
import math
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from demo.stage import SHORT_SESSION, Program, Stage, free_port, perform
from demo.story import check, check_equal, say, step

from devices.model import START_MS, Event, churn, expected_tables, registration, stored_tables

BUDGET = 1000
SPIKE = 20
DEVICES = 7000
EVENTS_A_POST = 25
BAR_SECONDS, BAR_WIDTH = 0.5, 40

# The demo's own record of when Postgres took how many rows.
WATCH_WRITES = """
create table writes (at float8, rows int);
create function note_writes() returns trigger language plpgsql as $$ begin
    insert into writes select extract(epoch from clock_timestamp()), count(*) from added having count(*) > 0;
    return null;
end $$;
create trigger note_writes after insert on devices.shop_devices referencing new table added
    execute function note_writes()
"""


class Service:
    """Two apps, with the intake in front of them."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.port = stage, free_port()
        self.sent: dict[str, list[Event]] = {"shop": [], "news": []}
        self.posts = 0
        topics = f"{stage.name}.{{app}}"
        for app in self.sent:
            stage.create_topic(topics.format(app=app))
            say(self.command("add", app, "--topic", topics, "--budget", BUDGET).strip())
        keys = stage.folder / "keys"
        keys.write_text("".join(f"secret-of-{app} {app}\n" for app in self.sent))
        intake = ["--topic", topics, "--format", "json", "--keys", keys, "--listen", self.port]
        stage.start("windrow-ingest", "--brokers", stage.brokers, *intake)
        stage.wait_for_port(self.port)

    def start(self, *words: object) -> Program:
        return self.stage.start("windrow-devices", *words, "--postgres", self.stage.postgres)

    def command(self, *words: object) -> str:
        return self.start(*words).wait()

    def start_registry(self) -> Program:
        alarm = ["--alarm-records", 100, "--alarm-lag", 0]
        return self.start("run", "--brokers", self.stage.brokers, *alarm, *SHORT_SESSION)

    def post(self, app: str, events: list[Event], a_second: int) -> list[tuple[float, int]]:
        """Returns when how many were accepted."""

        def post_from(first: int) -> tuple[float, int]:
            time.sleep(max(0, began + first / a_second - time.time()))
            some = events[first : first + EVENTS_A_POST]
            headers = {"Authorization": f"Bearer secret-of-{app}"}
            request = urllib.request.Request(
                f"http://127.0.0.1:{self.port}/", json.dumps(some).encode(), headers
            )
            without_proxy.open(request).close()
            return time.time(), len(some)

        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        began = time.time()
        with ThreadPoolExecutor(16) as clients:
            arrivals = list(clients.map(post_from, range(0, len(events), EVENTS_A_POST)))
        self.sent[app] += events
        self.posts += len(arrivals)
        return arrivals

    def stored_posts(self) -> int:
        return int(self.stage.value("select sum(greatest(next_offset, 0)) from windrow.checkpoints") or 0)

    def wait_until_stored(self) -> None:
        self.stage.wait_until("the backlog to drain", lambda: self.stored_posts() == self.posts)


def chart(began: float, arrivals: list[tuple[float, int]], writes: list[tuple[float, int]]) -> None:
    def rates(counts: list[tuple[float, int]]) -> Counter[int]:
        by_bar: Counter[int] = Counter()
        for at, count in counts:
            by_bar[int((at - began) / BAR_SECONDS)] += round(count / BAR_SECONDS)
        return by_bar

    arrived, written = rates(arrivals), rates(writes)
    rate_of_a_mark = max(*arrived.values(), *written.values()) / BAR_WIDTH

    def bar(rate: int) -> str:
        return f"{rate:>7,} {'#' * math.ceil(rate / rate_of_a_mark)}"

    say(f"{'time':>6}  {'arrivals a second':<{BAR_WIDTH + 8}}  rows written a second")
    for index in range(max(*arrived, *written) + 1):
        say(f"{index * BAR_SECONDS:4.1f} s  {bar(arrived[index]):<{BAR_WIDTH + 8}}  {bar(written[index])}")


def alarms(registry: Program) -> list[str]:
    return [json.loads(line)["alarm"] for line in registry.log.splitlines() if line.startswith("{")]


def smooth_a_spike(service: Service, registry: Program) -> None:
    stage = service.stage
    step(f"A push: {DEVICES:,} devices of 'shop' register at {SPIKE} times its budget")
    stage.query(WATCH_WRITES)
    began = time.time()
    wave = [registration(device, f"token-{device}", START_MS + device) for device in range(DEVICES)]
    arrivals = service.post("shop", wave, SPIKE * BUDGET)
    service.wait_until_stored()
    writes = [(at, rows) for at, rows in stage.query("select at, rows from writes")]
    chart(began, arrivals, writes)
    busiest = max(sum(rows for at, rows in writes if first <= at < first + 5) for first, _ in writes)
    say(f"The busiest 5 s took {busiest:,} rows, on a budget of {5 * BUDGET:,}.")
    check("the rows were spread as the budget asks", max(writes)[0] - began > 0.9 * DEVICES / BUDGET)
    stage.wait_until("the alarm to clear", lambda: "cleared" in alarms(registry))
    check(
        "the alarm was raised once and cleared once", alarms(registry) == ["raised", "cleared"], registry.log
    )


def survive_a_crash(service: Service, registry: Program) -> Program:
    step("Tokens change and move, and devices leave, out of order; kill -9 comes in the middle")
    stored_before = service.stored_posts()
    service.post("shop", churn(DEVICES, DEVICES, START_MS + DEVICES, seed=1), SPIKE * BUDGET)
    service.post("news", churn(1000, 200, START_MS, seed=2), SPIKE * BUDGET)
    service.stage.wait_until("some to be stored", lambda: service.stored_posts() > stored_before)
    registry.kill()
    say(f"Killed with {service.posts - service.stored_posts()} requests yet to store; starting again.")
    registry = service.start_registry()
    service.command("budget", "shop", 0)
    say("Lifted the budget of 'shop' while it runs.")
    service.wait_until_stored()
    for app, events in service.sent.items():
        claim = f"both tables of '{app}' equal an independent computation"
        check_equal(claim, stored_tables(service.stage.query, app), expected_tables(events))
    return registry


def read_tokens(service: Service) -> None:
    step("Looking a token up, and exporting them all")
    holders = {
        key: held for (kind, key), held in expected_tables(service.sent["shop"]).items() if kind == "token"
    }
    found = service.command("lookup", "shop", min(holders))
    say(found.strip())
    check("the token leads to its device", json.loads(found)["device"] == holders[min(holders)])
    *tokens, summary = service.command("export", "shop").splitlines()
    say(summary)
    check("the export holds each token once", sorted(tokens) == sorted(holders))


def story(stage: Stage) -> None:
    step(f"Adding two apps, each with a budget of {BUDGET:,} rows a second")
    service = Service(stage)
    registry = service.start_registry()
    claims = "select count(*) from windrow.checkpoints where owner is not null"
    stage.wait_until("the registry to start", lambda: stage.value(claims) == len(service.sent))
    smooth_a_spike(service, registry)
    registry = survive_a_crash(service, registry)
    read_tokens(service)
    registry.stop()


if __name__ == "__main__":
    perform(story)
