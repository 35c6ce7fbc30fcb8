"""Processes die, freeze, come and go."""

import faults
import pytest
from proxy import Moment


def test_kill_between_flushes_and_at_each_step_of_one(drill):
    drill.use_proxies()
    drill.begin(processes=2)
    faults.kill(drill, "process0", threads=2)
    for moment in Moment:
        drill.catch_up()
        faults.kill_at(drill, moment)
    drill.finish()


def test_freeze_past_the_session_timeout(drill):
    drill.begin(processes=2)
    faults.freeze(drill, "process0")
    drill.wait_for_members(2)
    drill.finish()


@pytest.mark.parametrize("moment", Moment, ids=lambda moment: moment.name.lower())
def test_freeze_within_a_flush_blocks_nobody(drill, moment):
    drill.use_proxies()
    drill.begin(processes=2)
    faults.freeze_at(drill, moment)
    drill.wait_for_members(2)
    drill.finish()


def test_rolling_restarts_of_three(drill):
    drill.begin(processes=3, partitions=6)
    for _ in range(2):
        for name in list(drill.fleet):
            faults.restart(drill, name)
            drill.wait_for_members(3)
    drill.finish()


def test_partitions_are_added(drill):
    drill.begin(processes=2, partitions=2)
    faults.add_partitions(drill, 3)
    drill.finish()
    assert len(drill.checkpoints()) == 5


def test_revoking_64_partitions_from_a_slow_database_has_one_deadline(drill):
    """Storing the 32 that move would take 160 s, far past the poll interval and this test's patience."""
    drill.use_proxies()
    drill.settings += ["checkpoint_interval=2s", "revoke_timeout=1s", "kafka.max.poll.interval.ms=8000"]
    drill.begin(partitions=64)
    drill.proxy.flush_delay_s = 10
    drill.join()
    drill.wait_for_members(2)
    # Which of them hold unstored records at that moment is chance; half would still take 80 s.
    drill.wait_for_log("not stored in time", 16)
    drill.proxy.flush_delay_s = 0
    drill.finish()
    assert "max.poll.interval" not in drill.log()
