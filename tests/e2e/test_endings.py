"""A job without MPI that was killed or failed is never called finished."""

import json
import signal
import sys

import pytest
from harness import LIBRARY, PROGRAMS, eventually

pytestmark = pytest.mark.unsanitized


def rank_of(job, rank, case):
    env = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1}
    command = ["sh", "-c", 'ulimit -c 0 && exec "$@"', "sh", sys.executable]
    return job.start(*command, PROGRAMS / "endings.py", case, env=env | {"LD_PRELOAD": LIBRARY})


def run(job, case):
    with rank_of(job, 0, case) as first, rank_of(job, 1, case) as second:
        first.communicate(timeout=120)
        second.communicate(timeout=120)
    return second.returncode


def states(status):
    """Of the two ranks, and then of their workers."""
    return [rank["state"] for rank in status["ranks"]]


def state_of_run(job):
    (record,) = json.loads(job.prof("runs", "--json").stdout)["runs"]
    return record["state"]


def test_a_job_that_ends_well(any_job):
    assert run(any_job, "well") == 0
    assert states(any_job.status()) == ["finished"] * 4
    assert any_job.report()["run"]["complete"] and state_of_run(any_job) == "finished"


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGABRT"])
def test_a_rank_that_is_killed_with_its_worker(any_job, name):
    assert run(any_job, name) == -getattr(signal, name)
    any_job.status_when(lambda status: states(status) == ["finished", "died"] * 2)
    assert not any_job.report()["run"]["complete"] and state_of_run(any_job) == "unfinished"


def test_a_rank_that_ends_with_an_exception(any_job):
    assert run(any_job, "exception") == 1
    status = any_job.status()
    assert states(status) == ["finished", "died", "finished", "finished"]
    assert status["ranks"][1]["exit_status"] == 1
    assert "(exited with status 1)" in any_job.prof("status").stdout
    report = any_job.report()["run"]
    assert (report["complete"], report["lost_events"]) == (False, 0)
    assert "rank 1 exited with status 1" in report["warnings"][0]
    assert state_of_run(any_job) == "failed"


def test_a_worker_between_two_tasks_is_still_running(any_job):
    with rank_of(any_job, 0, "hang") as first, rank_of(any_job, 1, "hang"):
        first.communicate(timeout=120)
        eventually((any_job.folder / "hanging").exists)
        any_job.status_when(lambda status: states(status) == ["finished", "running"] * 2)
        assert state_of_run(any_job) == "running"
