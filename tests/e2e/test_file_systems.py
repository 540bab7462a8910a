"""Node-local buffers, and a job that is watched from another host.

The job writes through a FUSE mount, which has a page cache of its own as a host has, and prof reads
the folder behind it.
"""

import contextlib
import os
import shutil

import pytest
from harness import assert_whole, counts, eventually, warnings_in

DIED = {"MPI_Init": 2, "MPI_Allreduce": 100_000, "MPI_Send": 1, "MPI_Recv": 1, "MPI_Iprobe": 1000}


@contextlib.contextmanager
def mounted(job, *options):
    """The job's view of its log directory."""
    if not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("this needs bindfs and /dev/fuse")
    view = job.folder / "view"
    view.mkdir()
    job.logs.mkdir()
    with job.start("bindfs", "-f", "--no-allow-other", *options, job.logs, view) as server:
        eventually(lambda: server.poll() is not None or view.is_mount())
        if server.poll() is not None:
            pytest.skip(f"FUSE is not allowed here: {server.stderr.read()}")
        yield view


def test_a_hang_is_seen_from_another_host_within_the_flush_time(job):
    with mounted(job) as view:
        env = {"LIBPROF_DIR": view, "LIBPROF_FLUSH": "0.3"}
        with job.running(2, "hangs", "ring", env=env):
            # The kernel would write the pages out after 30 s.
            status = job.status_when(lambda status: status["deadlock"])
            assert status["ranks"][0]["open_calls"][0]["time_s"] < 20
            assert (status["flush_s"], status["ranks"][0]["state"]) == (0.3, "running")
            assert "write theirs out every 300 ms" in job.prof("status").stdout
        status = job.status_when(lambda status: status["age_s"] is None)
        assert [rank.get("presumed") for rank in status["ranks"]] == [None, None]


def test_where_mapping_fails_the_buffers_move_by_themselves(job):
    local = job.folder / "local"
    local.mkdir()
    with mounted(job, "-o", "direct_io") as view:
        done = job.launch(
            2, "faults", "die", "kill", env={"LIBPROF_DIR": view, "TMPDIR": local}, status=None
        )
    (warning,) = warnings_in(done.stderr)
    assert "cannot map files in the log directory" in warning and str(local) in warning
    report = job.report()
    assert (counts(report), report["run"]["lost_events"]) == (DIED, 0)


def test_node_local_buffers_are_removed_at_the_end(job):
    done = job.launch(2, "halo", env={"LIBPROF_BUFFER_DIR": "local/new"})
    assert not warnings_in(done.stderr) and not os.listdir(job.folder / "local" / "new")
    assert_whole(job.report(), 800)


def test_out_of_reach_of_node_local_buffers_their_copies_serve(job):
    local, away = job.folder / "local", job.folder / "away"
    with job.running(2, "hangs", "ring", env={"LIBPROF_BUFFER_DIR": local, "LIBPROF_FLUSH": "0.2"}):
        local.rename(away)
        status = job.status_when(lambda status: status["deadlock"])
        assert [rank["open_calls"][0]["peer"] for rank in status["ranks"]] == [1, 0]
    report = job.report()
    assert counts(report)["MPI_Sendrecv"] == 6 and report["run"]["lost_events"] is None
    assert "had node-local buffers" in report["run"]["warnings"][0]

    away.rename(local)
    assert job.report()["run"]["lost_events"] == 0


def test_a_copy_whose_chunk_has_been_dropped_is_not_counted_again(any_job):
    env = {"LIBPROF_BUFFER_DIR": "local", "LIBPROF_FLUSH": 1, "LIBPROF_MODE": "summary"}
    any_job.launch(1, "hangs", "stale", env=env, status=None)
    assert counts(any_job.report())["MPI_Send"] == 217_000
    shutil.rmtree(any_job.folder / "local")
    assert 190_000 < counts(any_job.report())["MPI_Send"] <= 217_000


def test_a_torn_copy_is_named(any_job):
    env = {"LIBPROF_BUFFER_DIR": "local"}
    any_job.launch(2, "hangs", "dies", "exit", env=env, status=None)
    path = any_job.runs()[0] / "rank-1.buffers"
    assert counts(any_job.report())["MPI_Sendrecv"] == 6
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)
    assert "rank-1.buffers is damaged" in any_job.report()["run"]["warnings"][0]


def test_an_unusable_buffer_folder_gets_one_warning(any_job):
    (any_job.folder / "file").touch()
    done = any_job.launch(
        2, "faults", "die", "kill", env={"LIBPROF_BUFFER_DIR": "file/x"}, status=None
    )
    (warning,) = warnings_in(done.stderr)
    assert "Not a directory" in warning and "LIBPROF_BUFFER_DIR" in warning
    assert counts(any_job.report()) == DIED
