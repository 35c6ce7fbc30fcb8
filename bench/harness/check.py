"""Compares stored rows with the generator's totals, series by series and window by window."""

from .lab import Lab
from .process import Void
from .workloads import Topic

PEER_ROWS = "SELECT window_ms, series, count, sum, min, max, last FROM peer_rows"
WINDROW_ROWS = """
    SELECT (date_part('epoch', window_start) * 1000)::bigint,
           key || '|route:' || (tags ->> 'route') || ',status:' || (tags ->> 'status') || '|' || name,
           count, sum::float8, min, max, last
    FROM windrow.metrics"""


def digest_of(rows: str) -> str:
    """A sum of the rows' hashes needs no sort or join. A record's hash is linear in its fields' hashes,
    so it is hashed again: otherwise two series could swap their totals unseen."""
    return f"SELECT count(*), sum(hashint8extended(hash_record_extended(r, 0), 0)) FROM ({rows}) r"


def check_rows(lab: Lab, topic: Topic, stored: str) -> None:
    digest_file = topic.expected_file.with_suffix(".digest")
    if not digest_file.exists():
        digest_file.write_text(lab.sql(*topic.load_expected(), digest_of("TABLE expected")))
    expected, found = digest_file.read_text(), lab.sql(digest_of(stored))
    if found == expected:
        return
    examples = lab.sql(
        *topic.load_expected(),
        f"SELECT 'expected', * FROM (TABLE expected EXCEPT ALL {stored}) r ORDER BY 2, 3 LIMIT 3",
        f"SELECT 'stored', * FROM ({stored} EXCEPT ALL TABLE expected) r ORDER BY 2, 3 LIMIT 3",
    )
    raise Void(f"wrong result: {found.split('|')[0]} rows, of {expected.split('|')[0]} expected\n{examples}")
