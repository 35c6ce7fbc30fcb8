"""The suites that run contenders over filled topics."""

import shlex
import time
from dataclasses import replace

from .check import PEER_ROWS, check_rows
from .contenders import CONTENDERS, aggregate_command, run_bare_consumer
from .lab import Lab
from .plan import Plan
from .process import Void
from .results import Entry, Results
from .tables import number
from .workloads import Input, filled_topic


def run_once(lab: Lab, label: str, contender: str, source: Input, entry: Entry) -> None:
    if entry.void:
        return
    began = time.monotonic()
    try:
        topic = filled_topic(lab, source)
        lab.empty_database()
        figures = CONTENDERS[contender].run(lab, topic)
        entry.add(figures)
        outcome = ", ".join(f"{number(value)} {measure}" for measure, value in figures.items())
    except Void as void:
        entry.samples.clear()
        entry.void = str(void)
        outcome = f"VOID: {void}"
    print(f"{label}, {contender}: {outcome} [{time.monotonic() - began:.0f} s]", flush=True)


def input_for(plan: Plan, contender: str, whole: Input) -> Input:
    """Slow contenders read the first windows only, which keeps the ratio of points to rows."""
    rules = CONTENDERS[contender]
    if rules.max_points:
        return whole.prefix(rules.max_points)
    if rules.slow and not plan.whole_input:
        return whole.prefix(whole.total_points * max(whole.windows // 5, 1) // whole.windows)
    return whole


def compare(lab: Lab, plan: Plan, results: Results) -> None:
    for distribution in plan.distributions:
        for workload in plan.workloads:
            section = f"{workload} {distribution}"
            names = [name for name in plan.contenders if workload in CONTENDERS[name].workloads.split()]
            # Otherwise the first contender alone might read the topic from disk.
            run_bare_consumer(lab, filled_topic(lab, plan.input(workload, distribution)))
            # Contenders take turns, so that a slow spell of the machine falls on them alike.
            for turn in range(max(plan.repeats, plan.slow_repeats)):
                for name in names:
                    if turn < (plan.slow_repeats if CONTENDERS[name].slow else plan.repeats):
                        source = input_for(plan, name, plan.input(workload, distribution))
                        run_once(lab, section, name, source, results.entry(section, name, source.describe()))
                        results.save()


def scaling(lab: Lab, plan: Plan, results: Results) -> None:
    """Each pair differs tenfold in one thing. The larger of each is a workload of the comparison."""
    records, series = plan.input("A"), plan.input("C")
    cases = {
        "records x1": replace(records, records=records.records // 10),
        "records x10": records,
        "series x1": replace(series, series=series.series // 10),
        "series x10": series,
    }
    for _ in range(plan.repeats):
        for name, source in cases.items():
            run_once(lab, name, "windrow", source, results.entry("scaling", name, source.describe()))


def fill(lab: Lab, plan: Plan, _: Results) -> None:
    """Only fills the topics, and prints the command that reads each: for profiling."""
    for distribution in plan.distributions:
        for workload in plan.workloads:
            topic = filled_topic(lab, plan.input(workload, distribution))
            command = shlex.join([*aggregate_command(lab, topic, "NEW_NAME"), "--until-end"])
            print(
                f"# {workload} {distribution}\n{command.replace('NEW_NAME', 'profile-$RANDOM')}", flush=True
            )


def check_the_check(lab: Lab, plan: Plan, _: Results) -> None:
    """Shows that the expected rows pass, and that they fail once a series or a count is wrong."""
    topic = filled_topic(lab, plan.input(plan.workloads[0], plan.distributions[0]))
    some_row = "ctid = (SELECT min(ctid) FROM peer_rows)"
    for damage in ("count = count + 1", "series = series || 's'"):
        lab.empty_database()
        lab.sql(*topic.load_expected(), "INSERT INTO peer_rows TABLE expected")
        check_rows(lab, topic, PEER_ROWS)
        lab.sql(f"UPDATE peer_rows SET {damage} WHERE {some_row}")
        try:
            check_rows(lab, topic, PEER_ROWS)
        except Void:
            continue
        raise Void(f"the check passed a row with {damage}")
