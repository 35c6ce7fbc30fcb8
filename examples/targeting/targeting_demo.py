"""Loads the sample, sends traffic across a rule change, and prints the click-through table."""

import json
import random
import time
from collections import Counter
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from demo.stage import Stage, free_port, perform
from demo.story import Failure, check, check_equal, say, step, table

SAMPLE = Path(__file__).with_name("sample.json")
SAMPLE_CHANGE = "2030-03-01T00:00:00+01:00"
SECONDS_EACH_SIDE = 2
VIEWS_EACH_SIDE = 500
APPEAL = {"upgrade": 0.04, "scores": 0.2, "winter-sale": 0.1, "spring-range": 0.3}
Json = dict[str, Any]


def passes(test: Json, user: Json) -> bool:
    held = user.get(test["attribute"], [])
    values = held if isinstance(held, list) else [held]
    if "at_least" in test:
        return any(value >= test["at_least"] for value in values)
    return any(value in test.get("in", [test.get("is")]) for value in values)


def walk_plain_tree(page: Json, user: Json, after_change: bool) -> str:
    rules = {rule["id"]: rule for rule in page["rules"]}
    branch: dict[str, str] = {"rule": page["rules"][0]["id"]}
    while "rule" in branch:
        rule = rules[branch["rule"]]
        valid = ("end" if after_change else "start") not in rule
        holds = valid and ("if" not in rule or passes(rule["if"], user))
        branch = rule.get("then" if holds else "else", {"content": page["default"]})
    return branch["content"]


def invent_users(chance: random.Random) -> list[Json]:
    return [
        {
            "id": f"visitor-{number}",
            "age": chance.randrange(13, 80),
            "country": chance.choice(["DE", "FR", "US"]),
            "plan": chance.choice(["free", "premium"]),
            "likes": chance.sample(["sport", "fashion", "music", "travel"], chance.randrange(3)),
        }
        for number in range(2000)
    ]


class Visitors:
    def __init__(self, port: int, pages: list[Json], users: list[Json]) -> None:
        self.server = HTTPConnection("127.0.0.1", port, timeout=120)
        self.pages, self.users, self.chance = pages, users, random.Random(2)
        self.impressions: Counter[str] = Counter()
        self.clicks: Counter[str] = Counter()

    def get(self, path: str) -> bytes:
        self.server.request("GET", path)
        response = self.server.getresponse()
        if response.status >= 300:
            raise Failure(f"{path} was answered with {response.status}")
        return response.read()

    def view(self, page: Json, user: Json) -> str:
        shown: str = json.loads(self.get(f"/decide?page={page['id']}&user={user['id']}"))["content_id"]
        self.impressions[shown] += 1
        if self.chance.random() < APPEAL.get(shown, 0.02):
            self.get(f"/click?page={page['id']}&content={shown}")
            self.clicks[shown] += 1
        return shown

    def browse(self, change: float) -> Counter[str]:
        """Sorts the answers into before, across, after and wrong."""
        verdicts: Counter[str] = Counter()
        while verdicts["after"] < VIEWS_EACH_SIDE or time.time() < change + SECONDS_EACH_SIDE:
            page, user = self.chance.choice(self.pages), self.chance.choice(self.users)
            sent_after = time.time() >= change
            shown = self.view(page, user)
            sides = {sent_after, time.time() >= change}
            if shown not in {walk_plain_tree(page, user, side) for side in sides}:
                verdicts["wrong"] += 1
            else:
                verdicts["across" if len(sides) == 2 else "after" if sent_after else "before"] += 1
        return verdicts


def load(stage: Stage, *files: Path) -> None:
    say(stage.start("windrow-targeting", "load", "--postgres", stage.postgres, *files).wait().strip())


def schedule_change(stage: Stage, visitors: Visitors, sample: Json) -> float:
    """Returns its time. A title that changes in the same load shows when the server has the new rules."""
    change = time.time() // 1 + 2 + SECONDS_EACH_SIDE
    spelling = datetime.fromtimestamp(change, UTC).isoformat()
    step(f"Moving the end of the winter sale to {spelling}, while the server runs")
    update = {"pages": sample["pages"], "contents": [{"id": "bestsellers", "title": "Our bestsellers"}]}
    file = stage.folder / "change.json"
    file.write_text(json.dumps(update).replace(SAMPLE_CHANGE, spelling))
    load(stage, file)

    def has_arrived() -> bool:
        visitors.impressions["bestsellers"] += 1
        return b"Our bestsellers" in visitors.get("/decide?page=shop")

    stage.wait_until("the new rules", has_arrived)
    return change


def story(stage: Stage) -> None:
    step("Loading the sample and 2,000 more users")
    sample, users = json.loads(SAMPLE.read_text()), invent_users(random.Random(1))
    (stage.folder / "users.json").write_text(json.dumps({"users": users}))
    load(stage, SAMPLE, stage.folder / "users.json")

    step("Starting windrow-targeting")
    port, topic = free_port(), stage.create_topic(stage.name, 4)
    address = ["--postgres", stage.postgres, "--brokers", stage.brokers, "--topic", topic]
    server = stage.start("windrow-targeting", "serve", *address, "--listen", port, "--max-wait-ms", 60_000)
    stage.wait_for_port(port)
    visitors = Visitors(port, sample["pages"], [*users, {"id": ""}, {"id": "stranger"}])
    say(visitors.get("/decide?page=home&user=u1").decode().strip())
    visitors.impressions["upgrade"] += 1

    change = schedule_change(stage, visitors, sample)
    step("Sending page views and clicks across the change")
    verdicts = visitors.browse(change)
    say(f"{verdicts['before']:,} views before it, {verdicts['after']:,} after")
    check("every answer was that of the plain tree at its time", not verdicts["wrong"], str(verdicts))
    server.stop()

    step("Aggregating with windrow-aggregate")
    options = ["--pipeline", stage.name, "--format", "protobuf", "--threads", 1, "--until-end"]
    stage.start("windrow-aggregate", *address, *options).wait()
    step(f"SELECT * FROM targeting.click_through('{stage.name}')")
    rows = stage.query("SELECT * FROM targeting.click_through(%s)", stage.name)
    table(["content", "impressions", "clicks", "rate"], rows)
    expected = {shown: (count, visitors.clicks[shown]) for shown, count in visitors.impressions.items()}
    check_equal("the table holds every answer and click", {row[0]: row[1:3] for row in rows}, expected)


if __name__ == "__main__":
    perform(story)
