"""A shop's checkout fails for a minute. One alert must reach Ruby, once, whatever is killed on the way."""

import random
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from demo.stage import Stage, perform
from demo.story import check, check_equal, say, step, table

from apm.model import (
    HOUR_MS,
    MINUTE_MS,
    STORED_ACTIONS,
    STORED_INCIDENTS,
    Model,
    Payload,
    Settings,
    Transaction,
    by_key,
)
from apm.system import System

TYPICAL_MS = {
    "shop": {"products#show": 40, "checkout#pay": 220, "health#check": 1},
    "blog": {"posts#show": 25, "posts#search": 310},
    "chat": {"messages#send": 12},
}
SETTINGS = {"shop": Settings(slow_ms=300, ignored_actions=["health#check"])}
MINUTES, BAD_MINUTE = 6, 3
START_MS = (int(time.time() * 1000) // HOUR_MS - 2) * HOUR_MS
ERROR_RATE_LIMIT = 0.1
dice = random.Random(7)


def transaction(app: str, minute: int) -> Transaction:
    action = dice.choice(list(TYPICAL_MS[app]))
    time_ms = START_MS + minute * MINUTE_MS + dice.randrange(MINUTE_MS)
    duration_ms = TYPICAL_MS[app][action] * dice.lognormvariate(0, 0.4)
    served = Transaction(action, time_ms, duration_ms, f"user-{dice.randrange(100)}")
    if (action, minute) == ("checkout#pay", BAD_MINUTE) and dice.random() < 0.7:
        return served._replace(
            duration_ms=5000, error_class="Net::ReadTimeout", error_message="the bank is silent"
        )
    return served._replace(error_class="NoMethodError") if dice.random() < 0.004 else served


def traffic(minutes: Iterable[int], payloads_each: int) -> list[Payload]:
    return [
        Payload(app, [transaction(app, minute) for _ in range(50)])
        for minute in minutes
        for app in TYPICAL_MS
        for _ in range(payloads_each)
    ]


def post(system: System, payloads: list[Payload]) -> list[Payload]:
    with ThreadPoolExecutor(4) as agents:
        check(f"{len(payloads)} payloads were acknowledged", all(agents.map(system.try_post, payloads)))
    return payloads


def show_results(stage: Stage) -> None:
    step("The shop's checkout, from the view apm.actions")
    by_minute = """
        select to_char(window_start, 'HH24:MI'), transactions, errors, slow, users,
               round(p50_ms)::int, round(p95_ms)::int, repeat('#', (30 * errors / transactions)::int)
        from apm.actions where (app, action, window_size) = ('shop', 'checkout#pay', '1 minute') order by 1"""
    table(
        ["minute", "transactions", "errors", "slow", "users", "p50 ms", "p95 ms", ""], stage.query(by_minute)
    )
    step("The worst incidents, from the table apm.incidents")
    worst = """
        select app, action, error_class, count,
               to_char(first_seen, 'HH24:MI:SS'), to_char(last_seen, 'HH24:MI:SS')
        from apm.incidents order by count desc, app, action limit 3"""
    table(["app", "action", "error", "count", "first seen", "last seen"], stage.query(worst))


def check_results(system: System, sent: list[Payload]) -> None:
    step("Checking against a naive computation")
    model = Model(sent, SETTINGS)
    actions, incidents = model.actions(), model.incidents()
    stored_actions = by_key(system.stage.query(STORED_ACTIONS), 4)
    check_equal(f"all {len(actions)} rows of minutes and hours are right", stored_actions, actions)
    stored_incidents = by_key(system.stage.query(STORED_INCIDENTS), 3)
    check_equal(f"all {len(incidents)} incidents are right", stored_incidents, incidents)

    failed: dict[tuple[str, int], list[bool]] = {}
    for app, it in model.counted:
        failed.setdefault((app, it.time_ms // MINUTE_MS * MINUTE_MS), []).append(bool(it.error_class))
    due = {window: 1 for window, each in failed.items() if sum(each) / len(each) > ERROR_RATE_LIMIT}
    ran = Counter((alert["app"], alert["window_start_ms"]) for alert in system.alerts_run())
    check_equal("Ruby ran the alert exactly once, and no other", ran, due)


def story(stage: Stage) -> None:
    step("Starting Redis, a Sidekiq worker, windrow-sidekiq and windrow-ingest")
    system = System(stage, TYPICAL_MS, partitions=2)
    system.start_sidekiq()
    bridge, ingest = system.start_bridge(), system.start_ingest()
    system.create_tables(SETTINGS)
    rule = "insert into apm.rules (app, name, measure, above) values (%s, 'failing', 'error_rate', %s)"
    for app in TYPICAL_MS:
        stage.query(rule, app, ERROR_RATE_LIMIT)
    say(f"Each app has a rule: alert when over {ERROR_RATE_LIMIT:.0%} of a minute's transactions fail.")
    say("The shop ignores its health checks, and calls 300 ms slow. The others keep the defaults.")

    step(f"Three apps post {MINUTES} minutes of transactions; in the fourth, the shop's bank stops answering")
    sent = post(system, traffic(range(MINUTES), 10))
    apm = system.start_apm()
    stage.wait_until("the alert", system.alerts_run)
    alert = system.alerts_run()[0]
    say(f"Ruby ran AlertJob: {alert['app']} is {alert['rule']}, with {alert['value']:.1%} errors.")

    step("kill -9 for all three programs. Then a late agent posts more of the bad minute")
    for program in (ingest, apm, bridge):
        program.kill()
    system.start_ingest()
    sent += post(system, traffic([BAD_MINUTE], 2))
    system.start_apm("--until-end").wait()
    system.work_off_jobs()

    show_results(stage)
    check_results(system, sent)


if __name__ == "__main__":
    perform(story)
