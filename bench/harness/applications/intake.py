"""windrow-ingest under wrk: acknowledged requests a second, with the broker and wrk on the same cores."""

import re
from collections.abc import Iterator

from ..contenders import aggregate_command
from ..lab import Lab, fresh_name, program
from ..plan import Plan
from ..process import Void, run_to_end, running
from ..results import RSS, Results, Target
from ..workloads import empty_topic
from ..wrk import run_wrk

APPS = 1000
# A connection has one request under way, so the rate is at most this many per round trip to Kafka.
CONNECTIONS = 512
WARM_UP_SECONDS = 15  # for the broker's compiler
SUBJECT, RATE, P99 = "windrow-ingest", "requests/s", "p99 ms"

SCRIPT = r"""
local prepared, turn = {}, 0
function init(args)
  for app = 1, tonumber(args[1]) do
    local tags = "|#route:/api/items/" .. app % 50 .. ",status:200\n"
    local body = "requests:1|c" .. tags .. "app:" .. app .. "|g\nduration_ms:" .. app % 97 .. "|h" .. tags
      .. "db_ms:" .. app % 31 .. "|h" .. tags .. "bytes:" .. app * 7 .. "|c" .. tags
    prepared[app] = wrk.format("POST", "/", {Authorization = "Bearer bench-key-" .. app}, body)
  end
end
function request()
  turn = turn % #prepared + 1
  return prepared[turn]
end
"""


def intake(lab: Lab, plan: Plan, results: Results) -> None:
    topic = empty_topic(lab)
    keys = lab.folder / "intake-keys"
    keys.write_text("".join(f"bench-key-{app} app{app}\n" for app in range(1, APPS + 1)))
    command = [program("windrow-ingest"), f"--brokers={lab.brokers}", f"--topic={topic.name}"]
    with running([*command, "--format=dogstatsd", f"--keys={keys}", "--listen=0"]) as server:
        server.wait_for("listening on")
        url = server.matching("listening on")[0].text.split()[-1]
        loads = [
            run_wrk(url, SCRIPT, seconds, CONNECTIONS, arguments=[str(APPS)]).all_accepted()
            for seconds in (min(WARM_UP_SECONDS, plan.seconds), plan.seconds)
        ]
        server.terminate()
    acknowledged = int(re.findall(r"\d+", server.matching("acknowledged=")[0].text)[0])
    answers = sum(load.answers for load in loads)
    if not answers <= acknowledged <= answers + len(loads) * CONNECTIONS:
        raise Void(f"wrk got {answers} answers for {acknowledged} acknowledged records")

    lab.empty_database()
    run_to_end([*aggregate_command(lab, topic, fresh_name("intake")), "--until-end"])
    stored = lab.sql(
        "SELECT sum(sum) FILTER (WHERE name = 'requests'),"
        " count(*) FILTER (WHERE name = 'app' AND (key <> 'app' || min OR min <> max)) FROM windrow.metrics"
    )
    if stored != f"{acknowledged}|0":
        raise Void(f"{acknowledged} were acknowledged, but stored and under a wrong app are {stored}")
    measured = loads[-1]
    entry = results.entry("intake", SUBJECT, f"{APPS:,} apps, {CONNECTIONS} connections, {plan.seconds} s")
    entry.add({RATE: measured.rate, "p50 ms": measured.p50_ms, P99: measured.p99_ms})
    entry.add({RSS: server.peak_rss_bytes / 1e6})


def targets(results: Results) -> Iterator[Target]:
    yield Target("intake: acknowledged requests a second", results.median("intake", SUBJECT, RATE), 30_000)
    yield Target("intake: p99 in ms", results.median("intake", SUBJECT, P99), at_most=100)


SUITES = {"intake": intake}
