"""What a demo says, and how it fails."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Number

SHOWN_DIFFERENCES = 5


class Failure(Exception):
    """Ends the demo with this message and exit code 1."""


def step(text: str) -> None:
    print(f"\n== {text}")


def say(text: str) -> None:
    print(f"   {text}")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of numbers align right."""
    body = list(rows)
    lines = [list(headings), *([str(cell) for cell in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [
        str.rjust if all(isinstance(row[index], Number) for row in body) else str.ljust
        for index in range(len(headings))
    ]
    for line in lines:
        say("  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip())


def check(claim: str, holds: bool, otherwise: str = "") -> None:
    if not holds:
        raise Failure(f"not true: {claim}\n{otherwise}".rstrip())
    say(f"ok: {claim}")


def check_equal[Key](claim: str, found: Mapping[Key, object], expected: Mapping[Key, object]) -> None:
    differences = [
        f"{key}: found {found.get(key, 'nothing')}, expected {expected.get(key, 'nothing')}"
        for key in {**expected, **found}
        if key not in found or key not in expected or found[key] != expected[key]
    ]
    check(claim, not differences, "\n".join(differences[:SHOWN_DIFFERENCES]))
