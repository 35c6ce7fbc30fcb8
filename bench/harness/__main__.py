"""Runs windrow and its peers on throwaway Kafka and Postgres servers, and checks what each stores.

Writes results.json, results.md and chart.svg. Figures already in the output folder stay unless they are
measured again, so a long comparison can be run in pieces. Exits 1 if any run was void.
"""

import argparse
import signal
import sys
from collections.abc import Callable, Collection
from dataclasses import fields, replace
from pathlib import Path

from . import applications, chart, comparison, live, parts, tables
from .lab import BUILD, SERVERS, Lab, open_lab
from .plan import FULL, QUICK, SMOKE, Plan
from .process import Void
from .results import Results

SUITES: dict[str, Callable[[Lab, Plan, Results], None]] = {
    "compare": comparison.compare,
    "scaling": comparison.scaling,
    "micro": parts.micro,
    "producer": parts.producer,
    "store": parts.store,
    "queries": parts.queries,
    "live": live.live,
    "restart": live.restart,
    "idle": live.idle,
    **applications.SUITES,
    "fill": comparison.fill,
    "check": comparison.check_the_check,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument

    def add_list(name: str, known: Collection[str], more: str = "") -> None:
        def parse(text: str) -> tuple[str, ...]:
            if unknown := set(text.split(",")) - set(known):
                raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(known)}")
            return tuple(dict.fromkeys(text.split(",")))

        add(f"--{name}", type=parse, metavar="X,Y", help=f"of {', '.join(known)}{more}")

    add("--quick", dest="plan", action="store_const", const=QUICK, help="a tenth of the size, in 3 minutes")
    add("--smoke", dest="plan", action="store_const", const=SMOKE, help="only shows that the harness works")
    add_list("suites", SUITES, "; fill prints commands to profile, and check tests the check of results")
    add_list("workloads", FULL.workloads, "; P is one Protobuf point a record")
    add_list("distributions", FULL.distributions)
    add_list("contenders", FULL.contenders)
    add("--repeats", type=int, metavar="N", help=f"runs of each contender (default {FULL.repeats})")
    add(
        "--slow-repeats",
        type=int,
        metavar="N",
        help="for the windowed, store and per-event peers (default 1)",
    )
    add("--whole-input", action="store_true", default=None, help="no prefix for the windowed and store peers")
    add("--scale", type=float, metavar="FACTOR", help="multiplies the number of records")
    add("--max-series", type=int, metavar="N", help="caps the number of series")
    add("--seconds", type=int, metavar="N", help=f"of each live or idle run (default {FULL.seconds})")
    add("--servers", type=Path, metavar="DIR", help="keep the servers and topics here, for the next run")
    add("--output", type=Path, metavar="DIR", help="default: build-bench/results/full, quick or smoke")
    add("--report", action="store_true", help="run nothing; write the table and chart again")
    return parser.parse_args()


def run_suites(plan: Plan, servers: Path | None, results: Results) -> bool:
    """Returns whether every run was valid."""
    valid = True
    with open_lab(servers) as lab:
        for suite in plan.suites:
            print(f"== {suite}", flush=True)
            try:
                SUITES[suite](lab, plan, results)
            except Void as void:
                print(f"VOID: {void}", flush=True)
                results.sections.pop(suite, None)
                valid = False
            results.save()
    return valid and not any(entry.void for entry in results.renewed.values())


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments = parse_arguments()
    chosen = {field.name: getattr(arguments, field.name, None) for field in fields(Plan)}
    whole = replace(FULL, suites=(*FULL.suites, *applications.SUITES))
    plan: Plan = replace(arguments.plan or whole, **{k: v for k, v in chosen.items() if v is not None})
    output: Path = arguments.output or BUILD / "results" / plan.name
    output.mkdir(parents=True, exist_ok=True)
    results = Results(output / "results.json")
    valid = arguments.report or run_suites(plan, arguments.servers, results)

    report = tables.markdown(results)
    (output / "results.md").write_text(report)
    (output / "chart.svg").write_text(chart.svg(results))
    if plan.suites != ("fill",):
        print(f"\n{report}\nWrote results.json, results.md and chart.svg in {output}")
    if arguments.servers:
        print(f"The servers still run. To end them: {SERVERS} kill {arguments.servers}")
    return 0 if valid else 1


if __name__ == "__main__":
    sys.exit(main())
