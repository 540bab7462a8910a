"""`prof status` on PyTorch jobs that hang: live, killed, and after their timeout."""

import os
import signal

import pytest
from harness import eventually
from torch_jobs import PROFILED, PYTHON, SCRIPT, line, train


def finding(status, kind):
    return next((own for own in status["findings"] if own["kind"] == kind), None)


def script_lines(rank):
    frames = (frame for stack in rank["stacks"] for frame in stack["frames"])
    return [frame["line"] for frame in frames if (frame["file"] or "").endswith("training.py")]


def assert_rank_0_is_stuck(status):
    rank = status["ranks"][0]
    (call,) = rank["open_calls"]
    assert (call["name"], call["line"], call["number"]) == ("gloo:all_reduce", line("stuck"), 3)
    assert (call["communicator"], call["bytes"], call["datatype"]) == ("default_pg", 16, "float32")
    assert line("stuck") in script_lines(rank)
    assert [own["name"] for own in rank["open_ranges"]] == ["logging"]


def test_another_collective_is_named_live_and_after_a_kill(any_job):
    with any_job.start(PYTHON, SCRIPT, "another", 2, env=PROFILED) as process:
        any_job.wait_for_ranks(2)
        live = any_job.status_when(lambda status: status["deadlock"] == [0, 1])
        text = any_job.prof("status", "--check", status=3).stdout
        os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: {own["state"] for own in any_job.status()["ranks"]} == {"died"})
    for status in live, any_job.status():
        assert_rank_0_is_stuck(status)
        assert line("another") in script_lines(status["ranks"][1])
        order = finding(status, "order")["text"]
        assert f"rank 1 called gloo:barrier on default_pg at training.py:{line('another')}" in order
    assert f"scenario at training.py:{line('stuck')}" in text and "MPI" not in text
    assert not any_job.report()["run"]["complete"]


def test_a_skipped_collective_is_named_after_its_timeout_has_ended_the_job(any_job):
    done = train(any_job, "skipped", 2, env={"TIMEOUT": 3}, status=1)
    assert "Timed out" in done.stderr
    status = any_job.status()
    assert_rank_0_is_stuck(status)
    assert (status["ranks"][0]["state"], status["ranks"][0]["exit_status"]) == ("died", 1)
    absent = finding(status, "absent")
    assert (absent["ranks"], absent["waiting"]) == ([1], [0])
    assert line("asleep") in script_lines(status["ranks"][1])


def test_a_watchdog_s_exit_leaves_the_wait_to_be_seen(any_job):
    train(any_job, "watched", 2, status=1)
    status = any_job.status()
    (call,) = status["ranks"][0]["open_calls"]
    assert (call["name"], call["line"]) == ("gloo:all_reduce", line("watched"))
    assert finding(status, "absent")["ranks"] == [1]


def test_another_size_is_named_after_gloo_has_ended_the_job(any_job):
    train(any_job, "other_size", 2, env={"TIMEOUT": 3}, status=1)
    status = any_job.status()
    assert not any("waits for itself" in own["text"] for own in status["findings"])
    text = finding(status, "order")["text"]
    assert "different sizes" in text and "(8 bytes of float32)" in text and "(16 bytes of" in text


@pytest.mark.parametrize("backend", ["gloo", "fake"])
def test_another_type_is_named_though_nothing_waits(any_job, backend):
    with any_job.start(PYTHON, SCRIPT, "other_type", 2, env=PROFILED | {"BACKEND": backend}):
        any_job.wait_for_ranks(2)
        status = any_job.status_when(lambda status: finding(status, "order"))
    text = finding(status, "order")["text"]
    assert (
        "different types" in text
        and f"{backend}:all_reduce on default_pg (16 bytes of int32)" in text
    )
