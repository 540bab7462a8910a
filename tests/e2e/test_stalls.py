"""A timed test is tried again for a stall that was measured, and for nothing else."""

import signal
import time

import pytest
from harness import eventually
from stalls import Sentinels, Stalled


def test_only_an_assertion_after_a_stall_within_a_job_is_excused(any_job):
    sentinels = Sentinels()
    try:
        began = time.monotonic()
        sentinels.processes[0].send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        sentinels.processes[0].send_signal(signal.SIGCONT)
        stalled = [(began, time.monotonic())]
        eventually(lambda: sentinels.longest_stall_s(stalled) > 0.05)

        with pytest.raises(Stalled), sentinels.excusing(stalled):
            raise AssertionError
        with pytest.raises(AssertionError), sentinels.excusing([(began - 100, began - 99)]):
            raise AssertionError
        with pytest.raises(pytest.fail.Exception), sentinels.excusing(stalled):
            any_job.run("sh", "-c", "kill -SEGV $$")
    finally:
        sentinels.close()
