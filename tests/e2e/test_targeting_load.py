import json
from datetime import UTC, datetime

from harness import ROOT

SAMPLE = ROOT / "examples/targeting/sample.json"


def load(pipeline, text, status=0):
    path = pipeline.log_folder / "portal.json"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return pipeline.launch("windrow-targeting", "load", "--postgres", pipeline.postgres, path).wait(status)


def stored(pipeline):
    return [
        pipeline.query(f"select * from targeting.{name} order by id")
        for name in ("contents", "pages", "users")
    ]


def page(*rules):
    return '{"pages": [{"id": "p", "default": "scores", "rules": [\r\n' + ",\r\n".join(rules) + "]}]}"


SHOW = '"then": {"content": "scores"}'

# A caret marks the place that the message must name.
MISTAKES = [
    (
        page('{"id": "a", "then": {"rule": "b"}}', '{"id": "b", "then": ^{"rule": "a"}}'),
        'cycle: the rule "b"',
    ),
    (page('{"id": "a", "then": ^{"rule": "a"}}'), "cycle"),
    (page('{"id": "ä", "then": {"content": ^"gone"}}'), '"gone", which is missing'),
    (page('{"id": "a", "then": ^{"rule": "b"}}'), 'no rule "b"'),
    (
        page(f'^{{"id": "a", "start": "2030-01-01 00:00Z", "end": "2030-01-01 00:30+01", {SHOW}}}'),
        "ends before",
    ),
    (page(f'{{"id": "a", "end": ^"01/02/2030", {SHOW}}}'), "day or its month first"),
    (page(f'{{"id": "a", "end": ^"2030-02-30", {SHOW}}}'), "not a date"),
    (page(f'{{"id": "a", "end": ^"tomorrow", {SHOW}}}'), "not a date"),
    (page(f'{{"id": "a", "end": ^1893456000, {SHOW}}}'), "a time is a text"),
    (page(f'{{"id": "a", ^"ends": "2030-01-01", {SHOW}}}'), '"ends" is none of'),
    (page(f'{{"id": "a", "if": ^{{"attribute": "age", "over": 3}}, {SHOW}}}'), '"over" is none of'),
    (page(f'{{"id": "a", "if": ^{{"attribute": "age", "in": 3}}, {SHOW}}}'), "takes a list"),
    (page(f'{{"id": "a", "if": ^{{"attribute": "age", "above": 3, "below": 9}}, {SHOW}}}'), "one comparison"),
    (page(f'{{"id": "a", {SHOW}}}', f'^{{"id": "a", {SHOW}}}'), 'already has a rule "a"'),
    (page(f'{{"id": "a", {SHOW}}}', f'^{{"id": "b", {SHOW}}}'), 'never leads to the rule "b"'),
    (page(*(f'{{"id": {n}, {SHOW}}}' for n in range(1000)), "^{}"), "at most 1000 rules"),
    (page('^{"id": "a"}'), 'no "then"'),
    ('{"pages": [^{"id": "p"}]}', 'no "default"'),
    ('{"users": [{"id": "u1", "age": 1},\n{"id": 7}, ^{"id": "7"}]}', 'user "7" is given twice'),
    ('{"users": [{"id": "u1", "age": 1}, ^{"id": "u", "home": {}}]}', 'attribute "home"'),
    ('{"users": [^{"id": 12345678901234567890}]}', "put it in quotes"),
    ('{"users": [{"id": "u1"},\n {"id": "u",\n "age": 1,^}]}', "expected"),
    ('{"users": [{"id": "u1"}^', "the file ends"),
    ('{"users": [{"id": "u1"}]} ^{}', "the end of the file"),
    ('{"contents": [^{"id": "scores", "delete": true}]}', 'page "home" still shows'),
]


def test_a_mistake_is_refused_with_its_place_and_changes_nothing(pipeline):
    load(pipeline, SAMPLE.read_text())
    before = stored(pipeline)
    for text, reason in MISTAKES:
        lines = text[: text.index("^")].split("\n")
        log = load(pipeline, text.replace("^", ""), 1)
        assert f"portal.json:{len(lines)}:{len(lines[-1]) + 1}: " in log and reason in log, log
    assert "UTF-16" in load(pipeline, SAMPLE.read_text().encode("utf-16"), 1)
    assert stored(pipeline) == before


def test_a_file_saved_another_way_changes_no_row(pipeline):
    load(pipeline, SAMPLE.read_text())
    before = stored(pipeline)
    assert [len(rows) for rows in before] == [6, 2, 3]
    resaved = json.dumps(
        json.loads(SAMPLE.read_text(), object_pairs_hook=lambda pairs: dict(pairs[::-1])), indent="\t"
    )
    load(pipeline, "\ufeff" + resaved.replace("\n", "\r\n") + "\r\n\r\n")
    assert stored(pipeline) == before


def test_spellings_of_one_instant(pipeline):
    spellings = [
        "2030-03-01",
        "2030-03-01t00:00:00.000z",
        "2030/03/01 01:00 +0100",
        "2030-02-28 19:00 America/New_York",
        "2030-03-01 02:00 UTC+2",
        "1 March 2030",
        "Feb 28, 2030 11:00 PM -01:00",
        "Fri, 01 Mar 2030 00:00:00 GMT",
        "Fri Mar 01 2030 01:00:00 GMT+0100 (Central European Standard Time)",
    ]
    pages = [
        {
            "id": spelling,
            "default": 1,
            "rules": [{"id": 1, "start": None, "end": spelling, "then": {"content": 1}}],
        }
        for spelling in spellings
    ]
    pipeline.database.execute(f"alter database {pipeline.name} set timezone = 'Asia/Tokyo'")
    load(pipeline, json.dumps({"pages": pages, "contents": [{"id": "1"}]}))
    ends = pipeline.query("select id, record #> '{rules,0,end_ms}' from targeting.pages")
    assert dict(ends) == dict.fromkeys(spellings, datetime(2030, 3, 1, tzinfo=UTC).timestamp() * 1000)


def test_a_changed_content_is_joined_into_the_pages_that_show_it(pipeline):
    title = '"),\\.\n\\.\n' * 1000
    load(pipeline, SAMPLE.read_text())
    shop = stored(pipeline)[1][1]
    load(pipeline, json.dumps({"contents": [{"id": "scores", "title": title}]}))
    home, shop_now = stored(pipeline)[1]
    assert home[1]["contents"] == {
        "headlines": {"title": "Today's headlines"},
        "scores": {"title": title},
        "upgrade": {"title": "Try Premium for a month", "price": 4.99},
    }
    assert shop_now == shop
