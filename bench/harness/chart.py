"""The comparison as an SVG bar chart: a panel for each workload, each on its own scale."""

from html import escape

from .results import PEERS, RATE, RSS, Results
from .tables import number

TITLES = {
    "A": "One DogStatsD counter a record",
    "B": "50 DogStatsD counters a record",
    "C": "50 counters a record, many series",
    "D": "50 Protobuf points a record",
    "E": "JSON events, a sum and a histogram",
}
WIDTH, MARGIN, BAR_LEFT, BAR_WIDTH, ROW = 760, 16, 140, 470, 20
INK, OURS, THEIRS = "#1f2328", "#1a7f37", "#afb8c1"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def panel(results: Results, section: str, top: int) -> tuple[list[str], int]:
    """Returns its shapes, and where the next panel starts."""
    entries = results.sections[section]
    timed = [name for name in ["windrow", *PEERS] if name in entries and entries[name].samples]
    if not timed:
        return [], top
    workload, distribution = section.split()
    scale = BAR_WIDTH / max(max(entries[name].samples[RATE]) for name in timed)
    shapes = [text(MARGIN, top, f"{workload}. {TITLES[workload]}; {distribution} keys", 'font-weight="bold"')]
    for name in sorted(timed, key=lambda name: -entries[name].median(RATE)):
        top += ROW
        entry = entries[name]
        low, high = (BAR_LEFT + bound(entry.samples[RATE]) * scale for bound in (min, max))
        size = f'width="{entry.median(RATE) * scale:.1f}" height="14"'
        shapes += [
            text(BAR_LEFT - 8, top, name, 'text-anchor="end"'),
            f'<rect x="{BAR_LEFT}" y="{top - 12}" {size} fill="{OURS if name == "windrow" else THEIRS}"/>',
            f'<path d="M{low:.1f} {top - 5}H{high:.1f}" stroke="{INK}"/>',
            text(high + 6, top, f"{number(entry.median(RATE))} in {entry.median(RSS):,.0f} MB"),
        ]
    return shapes, top + 2 * ROW


def svg(results: Results) -> str:
    """Shows each workload once: on uniform keys, where it was run on both kinds."""
    shapes = [
        text(MARGIN, 26, "Million points a second from Kafka to Postgres, and peak memory", 'font-size="16"'),
        text(MARGIN, 46, f"Median and range on {results.machine}, shared with both servers", 'opacity=".7"'),
    ]
    top = 80
    for workload in TITLES:
        for section in [name for name in results.comparisons() if name.split()[0] == workload][:1]:
            more, top = panel(results, section, top)
            shapes += more
    size = f'width="{WIDTH}" height="{top - ROW}"'
    style = f'font-family="sans-serif" font-size="13" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>", ""])
