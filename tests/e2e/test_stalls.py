"""A timed test is tried again for a disturbance that was measured, and for nothing else."""

import signal
import sys
import time

import pytest
from harness import eventually
from stalls import Sentinels, Span, Stalled, bystanders, job_spans


def test_only_an_assertion_after_a_stall_within_a_job_is_excused(any_job):
    sentinels = Sentinels()
    try:
        began = time.monotonic()
        sentinels.processes[0].send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        sentinels.processes[0].send_signal(signal.SIGCONT)
        stalled = [Span(began, time.monotonic())]
        eventually(lambda: sentinels.longest_stall_s(stalled) > 0.05)

        with pytest.raises(Stalled), sentinels.excusing(stalled):
            raise AssertionError
        with pytest.raises(AssertionError), sentinels.excusing([Span(began - 100, began - 99)]):
            raise AssertionError
        with pytest.raises(pytest.fail.Exception), sentinels.excusing(stalled):
            any_job.run("sh", "-c", "kill -SEGV $$")
    finally:
        sentinels.close()


def test_a_busy_bystander_is_an_excuse_and_a_busy_job_is_none(any_job):
    burn = sys.executable, "-c", "import time\nwhile time.process_time() < 0.3: pass"
    with any_job.start("sh", "-c", "while :; do :; done") as daemon:
        sentinels = Sentinels()
        try:
            # The machine's own processes, other tests among them, are beyond this test's control.
            bystanders[:] = [process for process in bystanders if process.pid == daemon.pid]
            any_job.run(*burn)
            daemon.kill()
            daemon.wait()
            any_job.run(*burn)
            beside, alone = job_spans
            assert beside.bystanders_s > 0 and alone.bystanders_s == 0
            with pytest.raises(Stalled, match="took 100 ms"), sentinels.excusing([Span(0, 0, 0.1)]):
                raise AssertionError
            with pytest.raises(AssertionError), sentinels.excusing([Span(-100, 0, 0.1)]):
                raise AssertionError
        finally:
            sentinels.close()
