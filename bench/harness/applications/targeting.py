"""windrow-targeting under wrk: 1,000 pages and a million users, both Zipf."""

import contextlib
import functools
import json
import math
import statistics
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from ..contenders import aggregate_command
from ..lab import THREADS, Lab, fresh_name, program
from ..plan import Plan
from ..process import Process, Void, run_to_end, running
from ..results import RSS, Results, Target
from ..workloads import Input, generate
from ..wrk import Load, run_wrk

PAGES, USERS, AUDIENCES, GROUPS = 1000, 1_000_000, 20, 10
DEPTHS = {"shallow": 3, "usual": 10, "deep": 50}
SERVER_THREADS = max(THREADS // 2, 1)
CHECKED_CONNECTIONS = 32
SCRIPT = Path(__file__).with_suffix(".lua").read_text()
RATE, P99, CPU = "answers/s", "p99 ms", "server CPU µs an answer"
Json = dict[str, Any]


def chain_page(kind: str, number: int) -> Json:
    """Everyone passes all tests but the last, which half do."""
    depth, audience = DEPTHS[kind], number % AUDIENCES
    tests: list[Json] = [
        {"attribute": "country", "not_in": [f"X{audience}", f"Y{i}"]}
        if i % 2
        else {"attribute": "age", "below": 100 + audience + i}
        for i in range(depth - 1)
    ]
    rules = [{"id": i, "if": test, "then": {"rule": i + 1}} for i, test in enumerate(tests)]
    rules.append({"id": depth - 1, "if": {"attribute": "group", "below": 5}, "then": {"content": "yes"}})
    return {"id": f"{kind}-{number}", "default": "no", "rules": rules}


def timed_page(number: int, change: float) -> Json:
    """For each group of users, one rule ends and another starts."""
    instant = datetime.fromtimestamp(change, UTC).isoformat()
    sides = [
        (side, edge, group) for side, edge in (("old", "end"), ("new", "start")) for group in range(GROUPS)
    ]
    rules: list[Json] = [
        {
            "id": i,
            edge: instant,
            "if": {"attribute": "group", "is": group},
            "then": {"content": f"{side}-{group}"},
        }
        | {"else": {"rule": i + 1} if i + 1 < len(sides) else {"content": "no"}}
        for i, (side, edge, group) in enumerate(sides)
    ]
    return {"id": f"timed-{number}", "default": "no", "rules": rules}


def load(lab: Lab, **lists: Iterable[Json]) -> Process:
    files = [lab.folder / f"{name}.json" for name in lists]
    for path, items in zip(files, lists.values(), strict=True):
        with path.open("w") as file:
            file.write(f'{{"{path.stem}": [')
            file.writelines(f"{',' if i else ''}\n{json.dumps(item)}" for i, item in enumerate(items))
            file.write("]}")
    return run_to_end([program("windrow-targeting"), "load", "--postgres", lab.postgres, *map(str, files)])


@functools.cache
def load_users(lab: Lab, count: int) -> Process:
    lab.sql("DROP SCHEMA IF EXISTS targeting CASCADE")
    names = ["yes", "no", *(f"{side}-{group}" for side in ("old", "new") for group in range(GROUPS))]
    contents = [{"id": name, "title": f"The content {name}", "link": f"/offers/{name}"} for name in names]
    countries, plans = ["DE", "FR", "US", "JP", "BR", "IN", "GB"], ["free", "trial", "premium"]
    users = (
        {"id": n, "age": 18 + n % 60, "country": countries[n % 7], "plan": plans[n % 3], "group": n % GROUPS}
        for n in range(count)
    )
    return load(lab, contents=contents, users=users)


@dataclass
class Server:
    process: Process
    users: int
    answers: int = 0
    cut_off: int = 0  # the most requests that wrk can have left under way

    @property
    def address(self) -> str:
        return self.process.matching("listening on")[0].text.split("//")[1]

    def stats(self) -> Json:
        with contextlib.closing(HTTPConnection(self.address)) as connection:
            connection.request("GET", "/stats")
            stats: Json = json.load(connection.getresponse())
        return stats

    def run(self, path: str, kind: str, seconds: int, change: float | None = None) -> Load:
        """With the time of a change, it checks every answer."""
        arguments = [path, kind, str(PAGES), str(self.users), *([] if change is None else [str(change)])]
        shape = (64, SERVER_THREADS) if change is None else (CHECKED_CONNECTIONS, CHECKED_CONNECTIONS)
        done = run_wrk(f"http://{self.address}", SCRIPT, seconds, *shape, arguments).all_accepted()
        if path == "/decide":
            self.answers += done.answers
            self.cut_off += done.connections
        if wrong := checked(done)["wrong"]:
            raise Void(f"{wrong} wrong answers on {kind} pages")
        return done

    def timed(self, path: str, kind: str, seconds: int) -> dict[str, float]:
        cpu_before = self.process.cpu_seconds()
        done = self.run(path, kind, seconds)
        cpu_us = (self.process.cpu_seconds() - cpu_before) * 1e6
        return {RATE: done.rate, P99: done.p99_ms, CPU: cpu_us / done.answers}


def checked(done: Load) -> dict[str, int]:
    line = next(line for line in done.printed if line.startswith("checked "))
    return dict(zip(("wrong", "before", "after", "longest us"), map(int, line.split()[1:]), strict=True))


@contextlib.contextmanager
def serving(lab: Lab, plan: Plan, name: str = "windrow-targeting") -> Iterator[Server]:
    """Afterwards it aggregates the impressions, and compares them with the answers."""
    topic = generate(lab, fresh_name("impressions"), Input("protobuf", 0, partitions=20))
    options = [
        f"--postgres={lab.postgres}",
        f"--brokers={lab.brokers}",
        f"--topic={topic.name}",
        "--listen=0",
    ]
    with running([program(name), "serve", *options, f"--http-threads={SERVER_THREADS}"]) as process:
        process.wait_for("preloaded")
        server = Server(process, plan.sized(USERS))
        yield server
        given = server.stats()["impressions"]["counted"]
        process.terminate()
    lab.empty_database()
    run_to_end([*aggregate_command(lab, topic, topic.name), "--until-end"])
    stored = int(lab.sql(f"SELECT sum(impressions)::bigint FROM targeting.click_through('{topic.name}')"))
    process.matching(f"impressions: {stored} counted, {stored} sent")
    if not server.answers <= given <= stored <= server.answers + server.cut_off:
        raise Void(f"{stored} impressions stored, but wrk saw {server.answers} answers")


def prepare(lab: Lab, plan: Plan, pages: Iterable[Json]) -> float:
    """Returns the seconds that the pages took to load."""
    load_users(lab, plan.sized(USERS))
    lab.sql("TRUNCATE targeting.pages")
    began = time.monotonic()
    load(lab, pages=pages)
    return time.monotonic() - began


def describe(plan: Plan) -> str:
    return f"{PAGES:,} pages, {plan.sized(USERS):,} users"


def rate(lab: Lab, plan: Plan, results: Results) -> None:
    prepare(lab, plan, (chain_page("usual", number) for number in range(PAGES)))
    with serving(lab, plan) as server:
        server.run("/decide", "usual", 1, change=0)
        for _ in range(plan.repeats):
            for subject, path in (("empty handler", "/health"), ("decide", "/decide")):
                figures = server.timed(path, "usual", max(plan.seconds // 3, 1))
                results.entry("targeting-rate", subject, describe(plan)).add(figures)
    results.entry("targeting-rate", "decide").add({RSS: server.process.peak_rss_bytes / 1e6})
    loader = load_users(lab, plan.sized(USERS))
    figures = {"s": loader.lines[-1].at - loader.started_at, RSS: loader.peak_rss_bytes / 1e6}
    results.entry("targeting-rate", "the load command", describe(plan)).add(figures)


def across_change(lab: Lab, plan: Plan, server: Server, load_seconds: float) -> dict[str, float]:
    """Runs of two seconds, one after the other, so that work ahead of the instant shows too."""
    change = math.ceil(time.time() + 2 * load_seconds + 8 + plan.seconds * 0.5)
    refreshes = server.stats()["pages"]["refreshes"]
    load(lab, pages=(timed_page(number, change) for number in range(PAGES)))
    while server.stats()["pages"]["refreshes"] == refreshes and time.time() < change:
        time.sleep(0.1)
    time.sleep(2)
    lead_up = [server.run("/decide", "timed", 2, change)]
    while time.time() < change - 4:
        lead_up.append(server.run("/decide", "timed", 2, change))
    time.sleep(max(change - 0.8 - time.time(), 0))
    before = server.stats()
    across = server.run("/decide", "timed", 2, change)
    after = server.stats()
    steady = [server.run("/decide", "timed", 2, change) for _ in range(max(plan.seconds // 6, 1))]
    if not checked(across)["before"] or not checked(across)["after"]:
        raise Void("the run missed the instant")
    return {
        "steady p99 ms": statistics.median(done.p99_ms for done in steady),
        "worst p99 ms ahead": max(done.p99_ms for done in lead_up),
        "p99 ms across": across.p99_ms,
        "longest ms across": checked(across)["longest us"] / 1000,
        "queries from misses": sum(
            after[name]["loads"] - before[name]["loads"] for name in ("pages", "users")
        ),
        "routine refreshes": after["pages"]["refreshes"] - before["pages"]["refreshes"],
        "answers checked": sum(done.answers for done in (*lead_up, across, *steady)),
    }


def change(lab: Lab, plan: Plan, results: Results) -> None:
    for subject, name in (("two levels", "windrow-targeting"), ("one level", "bench-targeting-one-level")):
        program(name)
        tomorrow = time.time() + 86_400
        load_seconds = prepare(lab, plan, (timed_page(number, tomorrow) for number in range(PAGES)))
        with serving(lab, plan, name) as server:
            server.run("/decide", "timed", 1)
            figures = across_change(lab, plan, server, load_seconds)
        results.entry("targeting-change", subject, "10,000 rules end and 10,000 start").add(figures)


def depth(lab: Lab, plan: Plan, results: Results) -> None:
    kinds = ("shallow", "deep")
    prepare(lab, plan, (chain_page(kind, number) for kind in kinds for number in range(PAGES)))
    with serving(lab, plan) as server:
        for kind in kinds:
            server.run("/decide", kind, 1, change=0)
        for kind in kinds * plan.repeats:
            figures = server.timed("/decide", kind, max(plan.seconds // 4, 1))
            results.entry("targeting-depth", f"{DEPTHS[kind]} deep", describe(plan)).add(figures)
    alone = [program("bench-targeting-depth"), str(plan.sized(USERS)), str(plan.sized(5_000_000))]
    for _ in range(plan.repeats):
        for subject, measure, value in run_to_end(alone).samples():
            results.entry("targeting-depth", subject, describe(plan)).add({measure: value})


SUITES = {"targeting-rate": rate, "targeting-change": change, "targeting-depth": depth}


def targets(results: Results) -> Iterator[Target]:
    decide = functools.partial(results.median, "targeting-rate", "decide")
    if decide(RATE) >= 100_000:
        yield Target("targeting: decisions a second", decide(RATE), 100_000)
    else:
        share = decide(RATE) / results.median("targeting-rate", "empty handler", RATE)
        yield Target("targeting: rate over an empty handler's", share, 0.85)
    yield Target("targeting: p99 ms", decide(P99), at_most=10)

    two = functools.partial(results.median, "targeting-change", "two levels")
    yield Target("targeting: extra queries as 20,000 rules change", two("queries from misses"), at_most=0)
    yield Target(
        "targeting: p99 across that change over steady",
        two("p99 ms across") / two("steady p99 ms"),
        at_most=2,
    )

    by_depth = functools.partial(results.median, "targeting-depth")
    yield Target(
        "targeting: time 50 tests deep over 3",
        by_depth("50 deep", CPU) / by_depth("3 deep", CPU),
        at_most=1.5,
    )
    for measure in ("ns, from empty memos", "ns, same visits again"):
        ratios = [
            by_depth(f"50 deep, {audiences} audiences, alone", measure)
            / by_depth(f"3 deep, {audiences} audiences, alone", measure)
            for audiences in (AUDIENCES, PAGES)
        ]
        yield Target(f"targeting: the decision alone, 50 deep over 3 ({measure})", max(ratios), at_most=1.5)
