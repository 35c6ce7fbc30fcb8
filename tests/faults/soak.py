"""Runs three processes under steady load through a seeded series of faults, then checks every total."""

import argparse
import contextlib
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

import faults
from demo.stage import free_port
from drill import Drill
from hosts import Broker, Postgres

MOST_PARTITIONS = 10


class Soak:
    def __init__(self, folder, seed, cleanup):
        self.chance, self.counts = random.Random(seed), Counter()
        self.broker = Broker(folder)
        self.databases = [Postgres(folder), Postgres(folder / "second")]
        for server in (self.broker, *self.databases):
            cleanup.callback(server.kill)
        self.drill = Drill(self.broker.start().address, self.databases[0].start().address, folder)
        cleanup.callback(self.drill.close)
        self.drill.use_proxies(faults.port_of(self.databases[0]), free_port())
        self.drill.settings += ["store_timeout=4s", "start_timeout=20s"]
        self.drill.begin(processes=3, seed=seed)

    def fail_over(self):
        faults.fail_over(self.drill, *self.databases, self.drill.proxies[1].target_port)
        self.databases.reverse()
        self.drill.proxies.reverse()
        self.drill.proxy = self.drill.proxies[0]

    def choices(self):
        """Each kind of fault, with its weight."""
        drill, chance, primary = self.drill, self.chance, self.databases[0]
        victim, threads = chance.choice(list(drill.fleet)), chance.randint(1, 2)
        table = {
            "kill -9": (8, partial(faults.kill, drill, victim, threads)),
            "restart": (6, partial(faults.restart, drill, victim, threads)),
            "freeze": (4, partial(faults.freeze, drill, victim)),
            "Postgres crash": (5, partial(faults.crash_postgres, drill, primary, chance.uniform(0, 3))),
            "Postgres failover": (2, self.fail_over),
            "Postgres read-only": (2, partial(faults.refuse_writes, drill, primary)),
            "Postgres silent": (2, partial(faults.fall_silent, drill)),
            "sessions ended": (3, partial(faults.end_sessions, drill)),
            "broker crash": (1, partial(faults.restart_broker, drill, self.broker, True)),
            "broker restart": (1, partial(faults.restart_broker, drill, self.broker, False)),
            "aborted transaction": (4, partial(faults.transaction, drill, False, chance.uniform(0, 2))),
            "partition added": (
                drill.load.partitions < MOST_PARTITIONS,
                partial(faults.add_partitions, drill, 1),
            ),
        }
        for name, moment in faults.MOMENTS.items():
            for action in (faults.freeze_at, faults.cut_at, faults.kill_at):
                table[f"{action.__name__} {name}".replace("_", " ")] = (2, partial(action, drill, moment))
        return table

    def run(self, seconds, least_faults):
        started = time.monotonic()
        while time.monotonic() - started < seconds or self.counts.total() < least_faults:
            table = self.choices()
            kind = self.chance.choices(list(table), [weight for weight, _ in table.values()])[0]
            self.counts[kind] += 1
            print(f"{time.monotonic() - started:7.1f} s  {self.counts.total():4}  {kind}", flush=True)
            table[kind][1]()
            # Half the faults strike while the fleet is still recovering from the last.
            if self.chance.random() < 0.5:
                self.drill.catch_up()
            time.sleep(self.chance.uniform(0, 2))
        self.drill.finish()


def main():
    parser = argparse.ArgumentParser(prog="tests/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="the shortest run (default: 30)")
    parser.add_argument("--faults", type=int, default=200, help="the fewest faults (default: 200)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="picks faults and records")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    folder = Path(tempfile.mkdtemp(prefix="windrow-soak-"))
    print(f"seed {options.seed}; logs in {folder}", flush=True)

    with contextlib.ExitStack() as cleanup:
        soak = Soak(folder, options.seed, cleanup)
        passed = False
        try:
            soak.run(options.minutes * 60, options.faults)
            passed = True
        except Exception:
            traceback.print_exc()
    print()
    for kind, count in sorted(soak.counts.items()):
        print(f"{count:5}  {kind}")
    print(f"{soak.counts.total():5}  faults in all")
    if not passed:
        sys.exit(f"FAILED with seed {options.seed}; logs and data are in {folder}")
    load = soak.drill.load
    print(f"EXACT: {load.records} records, {len(load.model)} totals, {len(load.bad_lines)} dead letters")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
