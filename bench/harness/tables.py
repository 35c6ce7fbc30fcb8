"""The results as Markdown."""

import math
import statistics

from .results import Entry, Results
from .targets import measured_targets


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(samples: list[float]) -> str:
    if len(samples) < 2:
        return "".join(map(number, samples))
    return f"{number(statistics.median(samples))} ({number(min(samples))} to {number(max(samples))})"


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, ["---"] * len(header), *rows]]
    return "\n".join([f"### {title}", "", *lines, ""])


def section_table(title: str, entries: dict[str, Entry]) -> str:
    measures = list(dict.fromkeys(measure for entry in entries.values() for measure in entry.samples))
    rows = []
    for subject, entry in entries.items():
        runs = "void" if entry.void else str(max(map(len, entry.samples.values()), default=0))
        rows.append([subject, *(spread(entry.samples.get(name, [])) for name in measures), runs, entry.input])
    return table(title, ["", *measures, "runs", "input"], rows)


def targets_table(results: Results) -> str:
    rows = []
    for what, measured, at_least, at_most in measured_targets(results):
        bound = f"at least {at_least:g}" if math.isinf(at_most) else f"at most {at_most:g}"
        rows.append([what, number(measured), bound, "met" if at_least <= measured <= at_most else "missed"])
    return table("Targets", ["", "measured", "target", ""], rows)


def markdown(results: Results) -> str:
    names = dict.fromkeys([*results.comparisons(), *results.sections])
    tables = [section_table(name, results.sections[name]) for name in names]
    return "\n".join([f"Medians and ranges on {results.machine}.\n", *tables, targets_table(results)])
