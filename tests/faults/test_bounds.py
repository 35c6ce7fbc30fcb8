"""Memory stays within its budget. WINDROW_FULL_SIZE=true runs these at full size."""

import re
import time
from pathlib import Path

from harness import LAST_WEEK

MIB = 1 << 20
# The program's code and libraries, thread stacks and connections.
CONSTANT_BYTES = 32 * MIB
LINES_PER_RECORD = 100


def memory_bytes(process, measure):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(rf"{measure}:\s+(\d+) kB", status)[1]) * 1024


def send_series(drill, first, count, time_ms, partitions):
    """Series number N gets one update, of N % 1000."""
    for start in range(first, first + count, LINES_PER_RECORD):
        lines = "\n".join(f"hits:{n % 1000}|c|#n:{n}" for n in range(start, start + LINES_PER_RECORD))
        number = start // LINES_PER_RECORD
        drill.send([lines], time_ms=time_ms, partition=number % partitions, flush=number % 5000 == 0)
    drill.flush()


def check_series(drill, count):
    """The view has one row a series and window, and each series has one window."""
    drill.database.execute("analyze; set work_mem = '256MB'")
    assert drill.query(
        "select count(*), min(n), max(n), sum(n), count(*) filter (where (count, sum) <> (1, mod(n, 1000)))"
        " from (select (tags ->> 'n')::bigint as n, count, sum from windrow.metrics) as stored"
    ) == [(count, 0, count - 1, count * (count - 1) // 2, 0)]


def members(drill):
    group = drill.admin.describe_consumer_groups([drill.name])[drill.name].result()
    return sorted(member.member_id for member in group.members)


def test_many_series_while_postgres_is_down(make_drill, own_postgres, full_size):
    budget, count, down_s = (128 * MIB, 20_000_000, 60) if full_size else (32 * MIB, 500_000, 8)
    if full_size:
        own_postgres.stop()
        own_postgres.start("shared_buffers=2GB", "max_wal_size=8GB", "full_page_writes=off")
    drill = make_drill(postgres=own_postgres.address)
    drill.settings = [
        f"memory={budget // MIB}MiB",
        "checkpoint_interval=1s",
        "kafka.max.poll.interval.ms=6000",
    ]
    drill.create_topic(4)
    process = drill.fleet[drill.join(threads=2)]
    drill.wait_for_members(2)
    send_series(drill, 0, 1000, LAST_WEEK, 4)
    drill.wait_until(lambda: drill.progress() == 1000 // LINES_PER_RECORD)
    before = members(drill)

    own_postgres.kill()
    send_series(drill, 1000, count - 1000, LAST_WEEK, 4)
    time.sleep(down_s)
    assert members(drill) == before
    drill.reconnect(own_postgres.start().address)
    while (stored := drill.progress()) < count // LINES_PER_RECORD:
        drill.wait_until(lambda: drill.progress() > stored, 0.5)

    peak = memory_bytes(process, "VmHWM")
    print(f"peak RSS {peak / MIB:.1f} MiB, with a budget of {budget // MIB} MiB and {count} series")
    assert members(drill) == before
    assert "lost_partitions=0" in process.stop()
    check_series(drill, count)
    assert peak <= 1.25 * budget + CONSTANT_BYTES


def test_short_records_behind_long_ones(drill):
    """Fetches that had grown for the long ones would hold many times as many of the short."""
    budget, long, short = 24 * MIB, 6000, 500_000
    drill.settings = [f"memory={budget // MIB}MiB", "checkpoint_interval=100ms"]
    drill.create_topic()
    drill.send(["m:1|c|#t:" + "x" * 760] * long, key=None)
    for _ in range(short // 50_000):
        drill.send(["m:1|c"] * 50_000, key=None)
    process = drill.fleet[drill.join()]
    drill.wait_until(lambda: drill.progress() == long + short)
    # Tighter than elsewhere: one thread with two series needs little beside its fetches.
    assert memory_bytes(process, "VmHWM") <= budget + CONSTANT_BYTES / 2
    process.stop()
    drill.run_to_end()
    assert drill.value("select sum(sum) from windrow.metrics") == long + short


def test_series_that_never_return_are_forgotten(drill, full_size):
    per_window, windows = (10_000, 500) if full_size else (5000, 60)
    drill.settings = ["checkpoint_interval=100ms"]
    drill.create_topic()
    process = drill.fleet[drill.join()]
    resident = []
    for window in range(windows):
        send_series(drill, window * per_window, per_window, LAST_WEEK + window * 60_000, 1)
        records = (window + 1) * per_window // LINES_PER_RECORD
        drill.wait_until(lambda records=records: drill.progress() == records)
        resident.append(memory_bytes(process, "VmRSS"))
    print("RSS in MiB by window:", [round(size / MIB) for size in resident[:: windows // 20]])
    # Even 16 bytes kept for each series would be more than this.
    assert min(resident[-10:]) - max(resident[:15]) < 3 * MIB
    process.stop()

    # A restart reads nothing again, and loads at most the two windows that may still be open.
    assert drill.value("select length(snapshot) from windrow.checkpoints") < 2 * per_window * 120
    assert " records=0 " in drill.run_to_end()
    check_series(drill, per_window * windows)


def test_stuck_callback_is_reported_and_cannot_hold_up_a_stop(drill):
    drill.create_topic()
    drill.send(["anything"])
    process = drill.launch("faults_stuck", drill.brokers, drill.postgres, drill.name)
    assert "a worker was still busy at the stop's deadline" in process.wait(status=1)
    assert re.search(f"worker 1 of the pipeline '{drill.name}' has been stuck .* in a callback", process.log)
    assert drill.progress() == 0
