"""Made-up events, and what an app's tables must hold after them, worked out naively."""

import random
from collections.abc import Callable, Iterable
from typing import Any

Event = dict[str, Any]
Tables = dict[tuple[str, str], object]
START_MS = 1_700_000_000_000


def registration(device: int, token: str, time_ms: int) -> Event:
    metadata = {"os": ("ios", "android")[device % 2], "build": time_ms % 1000}
    return {"device": f"device-{device}", "token": token, "time_ms": time_ms, "metadata": metadata}


def churn(count: int, devices: int, start_ms: int, seed: int) -> list[Event]:
    """Out of order: devices that register again, change their tokens, take each other's, and leave."""
    chance = random.Random(seed)
    events = []
    for time_ms in chance.sample(range(start_ms, start_ms + count), count):
        device = chance.randrange(devices)
        token = chance.choice([f"token-{device}", f"token-{chance.randrange(devices)}", f"fresh-{time_ms}"])
        removal = {"device": f"device-{device}", "removed": True, "time_ms": time_ms}
        events.append(removal if chance.random() < 0.15 else registration(device, token, time_ms))
    return events


def expected_tables(events: Iterable[Event]) -> Tables:
    """No two events of one device may have the same time."""
    in_order = sorted(events, key=lambda event: (event["time_ms"], event["device"]))
    latest = {event["device"]: event for event in in_order}
    tables: Tables = {}
    for event in in_order:
        if latest[event["device"]] is event and not event.get("removed"):
            tables["device", event["device"]] = (event["token"], event["time_ms"], event.get("metadata"))
            tables["token", event["token"]] = event["device"]
    return tables


def stored_tables(query: Callable[[str], list[tuple[Any, ...]]], stem: str) -> Tables:
    devices = query(
        "select device_id, token, (extract(epoch from registered_at) * 1000)::bigint, metadata"
        f" from devices.{stem}_devices"
    )
    tokens = query(f"select token, device_id from devices.{stem}_tokens")
    return {("device", row[0]): row[1:] for row in devices} | {("token", row[0]): row[1] for row in tokens}
