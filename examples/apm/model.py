"""Payloads as an agent encodes them, and a naive computation of what must come of them."""

import math
import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

MINUTE_MS, HOUR_MS = 60_000, 3_600_000
Key = tuple[Any, ...]


class Transaction(NamedTuple):
    action: str
    time_ms: int
    duration_ms: float = 10
    user: str = ""
    error_class: str = ""
    error_message: str = ""


class Payload(NamedTuple):
    app: str
    transactions: list[Transaction]


@dataclass(frozen=True)
class Settings:
    slow_ms: float = 500
    ignored_actions: Collection[str] = ()


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: bytes | str) -> bytes:
    data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def encode(transactions: Iterable[Transaction]) -> bytes:
    """A windrow.apm.Payload."""

    def one(it: Transaction) -> bytes:
        numbers = b"\x10" + varint(it.time_ms) + b"\x19" + struct.pack("<d", it.duration_ms)
        texts = {4: it.user, 5: it.error_class, 6: it.error_message}
        optional = b"".join(field(number, text) for number, text in texts.items() if text)
        return (field(1, it.action) if it.action else b"") + numbers + optional

    return b"".join(field(1, one(transaction)) for transaction in transactions)


@dataclass(frozen=True, eq=False)
class About:
    """Equals any number within the tolerance, which is a fraction."""

    value: float
    tolerance: float

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int | float) and abs(other - self.value) <= self.value * self.tolerance


STORED_ACTIONS = """
    select windrow.to_ms(window_start), (extract(epoch from window_size) * 1000)::int, app, action,
           transactions, errors, slow, users, mean_ms, p50_ms, p95_ms, p99_ms from apm.actions"""
STORED_INCIDENTS = """
    select app, action, error_class, count, windrow.to_ms(first_seen), windrow.to_ms(last_seen)
    from apm.incidents"""


def by_key(rows: Iterable[Key], key_columns: int) -> dict[Key, Key]:
    return {row[:key_columns]: row[key_columns:] for row in rows}


class Model:
    def __init__(self, payloads: Iterable[Payload], settings: Mapping[str, Settings]) -> None:
        self.settings = defaultdict(Settings, settings)
        self.counted = [
            (app, transaction)
            for app, transactions in payloads
            for transaction in transactions
            if transaction.action not in self.settings[app].ignored_actions
        ]

    def actions(self, sizes_ms: Iterable[int] = (MINUTE_MS, HOUR_MS)) -> dict[Key, Key]:
        """As STORED_ACTIONS gives them, by their first four columns."""
        groups: dict[Key, list[Transaction]] = defaultdict(list)
        for size in sizes_ms:
            for app, it in self.counted:
                groups[it.time_ms // size * size, size, app, it.action].append(it)
        return {key: self._summary(key[2], group) for key, group in groups.items()}

    def _summary(self, app: str, group: list[Transaction]) -> Key:
        durations = sorted(it.duration_ms for it in group)
        users = len({it.user for it in group if it.user})
        return (
            len(group),
            sum(1 for it in group if it.error_class),
            sum(1 for duration in durations if duration > self.settings[app].slow_ms),
            About(users, 0 if users <= 128 else 0.05),
            About(sum(durations) / len(group), 1e-9),
            *(About(durations[math.ceil(rank * len(group)) - 1], 0.01) for rank in (0.5, 0.95, 0.99)),
        )

    def incidents(self) -> dict[Key, Key]:
        """As STORED_INCIDENTS gives them, by their first three columns."""
        times: dict[Key, list[int]] = defaultdict(list)
        for app, it in self.counted:
            if it.error_class:
                times[app, it.action, it.error_class].append(it.time_ms)
        return {key: (len(seen), min(seen), max(seen)) for key, seen in times.items()}
