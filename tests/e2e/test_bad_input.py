"""Bad records never block good ones, and never vanish."""

import pytest
from harness import LAST_WEEK, series


def test_odd_keys_are_kept_apart_and_whole(pipeline):
    stored_as = {f"app{n}".encode(): f"app{n}" for n in range(100)}
    stored_as |= {b"ab": "ab", b"ab\0c": r"\x61620063", b"ab\xff": r"\x6162ff", "é".encode(): "é", None: ""}
    pipeline.create_topic(2)
    for amount, key in enumerate(stored_as):
        pipeline.send([f"hits:{amount}|c"], key, flush=False)
    pipeline.flush()
    pipeline.run_to_end()
    expected = {series(LAST_WEEK, key, "hits"): (1, amount) for amount, key in enumerate(stored_as.values())}
    assert pipeline.totals() == expected


def test_key_that_looks_escaped_stays_apart_from_the_key_it_spells(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"], b"\xff")
    pipeline.send(["hits:2|c"], r"\xff")
    pipeline.run_to_end()
    assert sorted(pipeline.totals().values()) == [(1, 1), (1, 2)]


def test_long_rejects_are_cut_between_characters(pipeline):
    # One of the four paddings puts each possible limit inside a four-byte character.
    lines = [f"hits:{'x' * padding}{'🌾' * length}|c" for length in (500, 100_000) for padding in range(4)]
    pipeline.create_topic()
    pipeline.send([*lines, "hits:1|c"])
    pipeline.run_to_end()
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (1, 1)}
    for line, (_, reason, payload) in zip(lines, pipeline.dead_letters(), strict=True):
        assert reason and "\ufffd" not in reason
        assert payload and line.startswith(payload.decode())


def test_bad_line_is_a_dead_letter_and_its_neighbours_count(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:2|c\nhits:NaN|c\nhits:3|c", b"\xff\0'); drop table x; --"])
    pipeline.run_to_end()
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (2, 5)}
    letters = [(offset, payload) for offset, _, payload in pipeline.dead_letters()]
    assert letters == [(0, b"hits:NaN|c"), (1, b"\xff\0'); drop table x; --")]


@pytest.mark.parametrize(
    ("records", "options"), [(1500, ()), (10, ("--until-end",))], ids=["live", "bounded"]
)
def test_wrong_format_commits_nothing(pipeline, records, options):
    pipeline.create_topic(2)
    pipeline.send(["hits:1|c"] * records)
    log = pipeline.start(*options, format="protobuf").wait(1)
    assert "format" in log and "max_initial_rejects" in log
    assert pipeline.progress() == 0 and pipeline.dead_letters() == []

    pipeline.run_to_end()
    assert pipeline.totals() == {series(LAST_WEEK, "app", "hits"): (records, records)}


def test_wrong_format_guard_can_be_lifted(pipeline):
    pipeline.create_topic()
    pipeline.send(["nonsense"] * 1500)
    pipeline.run_to_end("--set", "max_initial_rejects=0")
    assert len(pipeline.dead_letters()) == 1500


def test_established_pipeline_goes_on_through_any_number_of_rejects(pipeline):
    pipeline.create_topic()
    pipeline.send(["hits:1|c"])
    pipeline.run_to_end()
    pipeline.send(["nonsense"] * 1500)
    pipeline.run_to_end()
    assert len(pipeline.dead_letters()) == 1500
