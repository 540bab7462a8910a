"""`prof status` on jobs that hang, die or are only slow. See programs/hangs.c."""

import json
import os
import re
import signal

import pytest
from harness import PROF, assert_whole, line_of, with_doubles

# Each scenario is also run with the middle of its trace dropped.
GAPS = pytest.mark.parametrize("gap", [False, True], ids=["whole", "gap"])


def hang(job, ranks, scenario, gap=False):
    if job.mpi == "intel" and scenario in ("sends", "order"):
        pytest.skip("Intel MPI runs this erroneous program to its end, also without the preload")
    env = {"LIBPROF_MODE": "summary"} if gap else {}
    return job.running(ranks, "hangs", scenario, "late" if gap else "", env=env)


def deadlocked(status):
    return status["deadlock"]


def waiting(*ranks):
    """Whether those ranks have been in their calls for twice the time that counts as long."""

    def condition(status):
        calls = [status["ranks"][rank]["open_calls"] for rank in ranks]
        return all(own and own[0]["time_s"] > 1 for own in calls)

    return condition


def calls(status):
    return [[(c["name"], c["peer"], c["tag"]) for c in r["open_calls"]] for r in status["ranks"]]


def findings(status):
    return [(f["kind"], f["ranks"], f["waiting"]) for f in status["findings"]]


def places(job):
    """The lines for the ranks, less their sites and times."""
    lines = job.prof("status").stdout.split("\n\n")[1].splitlines()
    varying = r" at hangs\.c:\d+|, for [\d.]+ \w+( to .*|; last seen .*)?$"
    return [re.sub(varying, "", line.strip()) for line in lines]


def goes_on(job, process):
    (job.folder / "go").touch()
    assert process.wait(timeout=60) == 0


@GAPS
def test_a_ring_of_receives_is_a_deadlock_alive_and_dead(job, gap):
    with hang(job, 3, "ring", gap):
        live = job.status_when(deadlocked)
        assert {rank["state"] for rank in live["ranks"]} == {"running"} and live["age_s"] < 30
        text = job.prof("status", "--check", status=3).stdout
        assert "Deadlock: ranks 0-2 wait for each other in a cycle." in text
        site = f"hangs.c:{line_of('hangs.c', 'receive')}"
        assert f"  1: MPI_Recv from rank 0, tag 5, on MPI_COMM_WORLD at {site}, for " in text
        assert live["ranks"][1]["open_calls"][0]["where"] == site
        assert "This view is at most" in text
    dead = job.status_when(lambda status: {r["state"] for r in status["ranks"]} == {"died"})
    for status in live, dead:
        assert findings(status) == [("deadlock", [0, 1, 2], [])]
        assert status["deadlock"] == [0, 1, 2]
        assert calls(status) == [[("MPI_Recv", (rank - 1) % 3, 5)] for rank in range(3)]
    assert dead["age_s"] is None and job.report()["run"]["first_to_stop"] is None


@GAPS
def test_ranks_that_only_wait_for_a_cycle_are_not_in_it(job, gap):
    with hang(job, 4, "sends", gap):
        status = job.status_when(waiting(0, 1, 2, 3))
        assert findings(status) == [("deadlock", [0, 1], []), ("absent", [0, 1], [2, 3])]
        assert places(job)[2] == "2-3: MPI_Barrier on MPI_COMM_WORLD"


@GAPS
def test_peers_are_world_ranks_in_any_communicator(job, gap):
    with hang(job, 3, "reversed", gap):
        status = job.status_when(waiting(1, 2))
    assert calls(status) == [[], [("MPI_Recv", 2, 7)], [("MPI_Recv", 1, 7)]]
    assert status["ranks"][1]["open_calls"][0]["communicator"] == "reversed"
    assert status["deadlock"] == [1, 2]


@GAPS
def test_a_wait_lists_its_own_pending_requests(job, gap):
    with hang(job, 2, "waitall", gap):
        status = job.status_when(deadlocked)
        assert (
            places(job)[0] == "0: MPI_Waitall for [MPI_Irecv from rank 1, tag 2, on MPI_COMM_WORLD]"
        )
    (call,) = status["ranks"][0]["open_calls"]
    assert [(r["name"], r["peer"], r["tag"], r["matched"]) for r in call["pending"]] == [
        ("MPI_Irecv", 1, 2, False),
        ("MPI_Irecv", 1, 3, True),
        ("MPI_Isend", 1, 3, True),
    ]
    assert findings(status) == [("deadlock", [0, 1], [])] and call["pending_exact"]


@GAPS
def test_peers_across_an_intercommunicator(job, gap):
    with hang(job, 4, "between", gap):
        status = job.status_when(waiting(0, 1, 2, 3))
    assert findings(status) == [("deadlock", [0, 3], []), ("deadlock", [1, 2], [])]


@pytest.mark.parametrize("scenario", ["communicators", "threads-only", "silent-thread"])
def test_among_many_communicators_and_with_no_main_thread(any_job, scenario):
    with hang(any_job, 2, scenario, gap=True):
        assert calls(any_job.status_when(deadlocked)) == [
            [("MPI_Recv", 1, 1)],
            [("MPI_Recv", 0, 1)],
        ]


def test_both_halves_of_a_sendrecv(job):
    with hang(job, 2, "sendrecv"):
        status = job.status_when(deadlocked)
    halves = status["ranks"][0]["open_calls"][0]["pending"]
    assert [(half["direction"], half["tag"]) for half in halves] == [("receive", 9), ("send", 8)]
    assert ("near_miss", [1], [0]) in findings(status)


@GAPS
def test_polling_loops(job, gap):
    with hang(job, 2, "polls", gap):
        status = job.status_when(
            lambda status: findings(status) == [("possible_deadlock", [0, 1], [])]
        )
        assert "unless a polling loop gives up" in status["findings"][0]["text"]
    status = job.status_when(lambda status: status["age_s"] is None)
    assert calls(status) == [[("MPI_Test", None, None)], [("MPI_Iprobe", 0, 6)]]
    test = status["ranks"][0]["open_calls"][0]
    assert test["polling"] and test["time_s"] >= 0.5
    assert [request["tag"] for request in test["pending"]] == [4]


@GAPS
def test_the_rank_absent_from_a_collective(job, gap):
    with hang(job, 4, "absent", gap) as process:
        status = job.status_when(waiting(0, 1, 2))
        assert (status["deadlock"], findings(status)) == (None, [("absent", [3], [0, 1, 2])])
        assert places(job) == [
            "0-2: MPI_Allreduce on MPI_COMM_WORLD",
            "3: outside MPI since MPI_Recv",
        ]
        job.prof("status", "--check")
        goes_on(job, process)
    assert places(job) == ["0-3: finished"]
    assert {rank["state"] for rank in job.status()["ranks"]} == {"finished"}


@GAPS
def test_collectives_in_a_different_order(job, gap):
    with hang(job, 3, "order", gap):
        status = job.status_when(waiting(0, 1, 2))
    assert findings(status) == [("deadlock", [0, 1, 2], []), ("order", [1], [0, 2])]
    assert (
        "rank 1 called MPI_Barrier on MPI_COMM_WORLD where ranks 0, 2 called MPI_Allreduce"
        in status["findings"][1]["text"]
    )


@GAPS
def test_nonblocking_collectives_on_two_communicators(job, gap):
    with hang(job, 2, "crossed", gap):
        status = job.status_when(waiting(0, 1))
    assert findings(status) == [
        ("deadlock", [0, 1], []),
        ("absent", [1], [0]),
        ("absent", [0], [1]),
    ]


def test_a_rank_that_reached_finalize_while_another_waits(job):
    with hang(job, 2, "finalized"):
        status = job.status_when(waiting(0, 1))
    assert ("ended", [1], [0]) in findings(status)
    assert calls(status) == [[("MPI_Recv", 1, 5)], [("MPI_Finalize", None, None)]]


@pytest.mark.parametrize("death", ["kill", "abort", "exit"])
def test_a_rank_that_ended_while_others_wait(job, death):
    job.launch(3, "hangs", "dies", death, status=None)
    status = job.status_when(lambda status: status["age_s"] is None)
    states = [rank["state"] for rank in status["ranks"]]
    assert states == ["died", "aborted" if death == "abort" else "died", "died"]
    assert status["ranks"][1].get("exit_status") == (3 if death == "exit" else None)
    assert (status["deadlock"], findings(status)) == (None, [("ended", [1], [0, 2])])
    first = job.report()["run"]["first_to_stop"]
    assert first["rank"] == 1 and (first["certain"] or death == "kill")


@GAPS
def test_a_near_miss_of_the_tag(job, gap):
    with hang(job, 2, "tag", gap):
        status = job.status_when(waiting(1))
    assert findings(status) == [("near_miss", [0], [1]), ("slow", [0], [1])]
    assert re.search(r"another tag.*\n.*tag 24.*\n.*tag 42", status["findings"][0]["text"])


@GAPS
def test_a_near_miss_of_the_communicator(job, gap):
    with hang(job, 2, "communicator", gap):
        status = job.status_when(waiting(0, 1))
    assert findings(status) == [("deadlock", [0, 1], []), ("near_miss", [0], [1])]
    assert re.search(r"another communicator.*\n.*WORLD\n.* on copy", status["findings"][1]["text"])


def test_a_wildcard_receive_waits_for_anyone(job):
    with hang(job, 3, "wildcard") as process:
        status = job.status_when(waiting(0, 1))
        assert calls(status)[0] == [("MPI_Recv", "any", 1)] and status["deadlock"] is None
        goes_on(job, process)


def test_a_wildcard_receive_with_nobody_left_is_a_deadlock(job):
    with job.running(3, "hangs", "wildcard", "stuck"):
        assert job.status_when(waiting(0, 1, 2))["deadlock"] == [0, 1, 2]


@pytest.mark.parametrize(
    ("scenario", "ranks", "waiters", "expected"),
    [
        ("buffered", 3, [0, 1], [("near_miss", [0], [1]), ("slow", [2], [0])]),
        ("seeming", 3, [0, 1], [("absent", [0, 2], [1]), ("slow", [2], [0])]),
        ("working", 2, [0], [("slow", [1], [0])]),
        ("listening", 2, [0, 1], [("possible_deadlock", [0, 1], [])]),
        ("silent-threads", 2, [0, 1], [("possible_deadlock", [0, 1], [])]),
        ("threads", 2, [0, 1], [("possible_deadlock", [0, 1], [])]),
    ],
)
def test_a_slow_job_is_not_called_deadlocked(job, scenario, ranks, waiters, expected):
    with hang(job, ranks, scenario) as process:
        status = job.status_when(waiting(*waiters))
        assert (status["deadlock"], findings(status)) == (None, expected)
        goes_on(job, process)
    assert job.report()["run"]["complete"]


@pytest.mark.parametrize("scenario", ["ring-of-threads", "many-requests"])
def test_neither_mpis_own_threads_nor_many_requests_leave_a_doubt(job, scenario):
    with hang(job, 2, scenario):
        assert job.status_when(waiting(0, 1))["deadlock"] == [0, 1]


def test_a_slow_callback_of_finalize_is_no_deadlock(any_job):
    with any_job.running(2, "faults", "slow-callback") as process:
        status = any_job.status_when(waiting(0, 1))
        assert status["deadlock"] is None and "a callback" in status["findings"][0]["text"]
        goes_on(any_job, process)


def test_a_message_that_a_gap_hides_makes_no_deadlock(job):
    with hang(job, 3, "early", gap=True) as process:
        assert findings(job.status_when(waiting(0, 1))) == [("slow", [2], [0])]
        goes_on(job, process)


@GAPS
@pytest.mark.parametrize("scenario", ["open-send", "hidden-send"])
def test_an_open_send_from_before_a_gap_leaves_a_doubt(any_job, gap, scenario):
    with hang(any_job, 2, scenario, gap):
        status = any_job.status_when(waiting(0, 1))
    assert findings(status) == [("possible_deadlock" if gap else "deadlock", [0, 1], [])]


def test_a_rank_that_is_slow_to_leave_a_window_is_not_deadlocked(job):
    with hang(job, 2, "slow-free") as process:
        assert job.status_when(waiting(0, 1))["deadlock"] is None
        goes_on(job, process)


@pytest.mark.unsanitized
def test_a_busy_job_is_never_called_deadlocked(job):
    with job.running(2, "messages", "shuffled", 10**9, env={"LIBPROF_LIMIT": "1M"}):
        assert [job.status()["deadlock"] for _ in range(20)] == 20 * [None]


def test_a_stopped_rank_is_named_and_its_time_goes_on(any_job):
    with hang(any_job, 2, "absent") as process:
        pid = any_job.status_when(waiting(0))["ranks"][1]["pid"]
        os.kill(pid, signal.SIGSTOP)
        try:
            first = any_job.status_when(lambda status: status["ranks"][1]["state"] == "stopped")
            outside_s = first["ranks"][1]["outside"][0]["time_s"] + 0.3
            status = any_job.status_when(
                lambda now: now["ranks"][1]["outside"][0]["time_s"] > outside_s
            )
            text = any_job.prof("status", "--check").stdout
        finally:
            os.kill(pid, signal.SIGCONT)
        assert findings(status) == [("stopped", [1], [0]), ("absent", [1], [0])]
        assert "1 running, 1 stopped" in text and "Stopped: rank 1 is stopped" in text
        goes_on(any_job, process)


def test_a_hang_after_the_stop_time_is_explained(any_job):
    with any_job.running(3, "hangs", "ring", "late", env={"LIBPROF_STOP": "1ms"}):
        assert any_job.status_when(deadlocked)["deadlock"] == [0, 1, 2]


@pytest.mark.unsanitized
def test_many_ranks_fold_into_few_lines(any_job):
    with hang(any_job, 26, "ring"):
        any_job.status_when(deadlocked)
        assert places(any_job) == ["0-25: MPI_Recv"]


def test_watch_refreshes_until_the_job_ends(any_job):
    with (
        hang(any_job, 2, "absent") as process,
        any_job.start(PROF, "status", "--watch", "--json", "--interval", "0.1") as watch,
    ):
        views = (json.loads(line) for line in watch.stdout)
        assert findings(next(view for view in views if view["findings"])) == [("absent", [1], [0])]
        goes_on(any_job, process)
        assert {rank["state"] for rank in list(views)[-1]["ranks"]} == {"finished"}
        assert watch.wait() == 0
    assert_whole(any_job.report(), 7)


def test_watch_with_check_returns_at_a_deadlock(any_job):
    with hang(any_job, 2, "ring"):
        done = any_job.prof("status", "--watch", "--check", "--interval", "0.2", status=3)
    assert "Deadlock" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize("route", ["", "nccl_old"])
@pytest.mark.parametrize("scenario", ["absent", "absent_at_once", "order"])
def test_nccl_collectives(any_job, scenario, route):
    env = with_doubles(route, "nccl_queued")
    with any_job.running(3, "gpu", "mpi", scenario, "id", env=env):
        status = any_job.status_when(waiting(0, 1, 2) if scenario == "order" else waiting(0, 1))
    assert calls(status)[0] == [("ncclAllReduce", None, None)]
    assert findings(status) == (
        [("deadlock", [0, 1, 2], []), ("order", [2], [0, 1])]
        if scenario == "order"
        else [("absent", [2], [0, 1])]
    )
