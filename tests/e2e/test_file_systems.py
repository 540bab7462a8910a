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


@pytest.mark.parametrize("options", [[], ["-o", "direct_io"]], ids=["mappable", "unmappable"])
def test_off_a_local_file_system_the_buffers_stay_on_the_node_until_prof_collects(any_job, options):
    local = any_job.folder / "local"
    local.mkdir()
    with mounted(any_job, *options) as view:
        env = {"LIBPROF_DIR": view, "TMPDIR": local}
        done = any_job.launch(2, "faults", "die", "kill", env=env, status=None)
    assert not warnings_in(done.stderr) and len(os.listdir(local)) == 2

    # From another node, the copies have all but the last moment, in which nothing happened.
    local.rename(any_job.folder / "away")
    report = any_job.report()
    assert (counts(report), report["run"]["lost_events"]) == (DIED, None)
    (any_job.folder / "away").rename(local)
    for _ in range(2):
        report = any_job.report()
        assert (counts(report), report["run"]["lost_events"], os.listdir(local)) == (DIED, 0, [])


@pytest.mark.parametrize("by", ["prof", "library"])
def test_what_any_killed_run_left_is_collected(any_job, by):
    env = {"LIBPROF_BUFFER_DIR": any_job.folder / "local"}
    any_job.launch(2, "faults", "die", "kill", env=env, status=None)
    env["LIBPROF_DIR"] = "other"

    def is_collected():
        if by == "prof":
            any_job.prof("run", "true", env=env)
        else:
            any_job.launch(1, "halo", env=env)
        return not os.listdir(env["LIBPROF_BUFFER_DIR"])

    eventually(is_collected, seconds=30)
    assert any_job.report()["run"]["lost_events"] == 0


def test_the_record_of_a_command_that_turns_out_to_be_traced_leaves_nothing(any_job):
    any_job.prof("run", "--buffer-dir=local", any_job.program("halo"))
    assert len(any_job.runs()) == 1 and not os.listdir(any_job.folder / "local")


def test_mapped_buffers_cannot_be_written_by_accident(any_job):
    with any_job.running(2, "hangs", "ring"):
        any_job.status_when(lambda status: status["deadlock"])
        assert [path.stat().st_mode & 0o222 for path in any_job.logs.rglob("*.buffers")] == [0, 0]


def test_a_buffer_folder_that_could_raise_a_signal_is_not_used(any_job):
    with mounted(any_job) as view:
        env = {"LIBPROF_BUFFER_DIR": view, "LIBPROF_DIR": "logs"}
        (warning,) = warnings_in(any_job.launch(2, "halo", env=env).stderr)
    assert "would kill the program" in warning
    assert_whole(any_job.report("logs"), 800)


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
    (any_job.folder / "local").rename(any_job.folder / "away")
    assert 190_000 < counts(any_job.report())["MPI_Send"] <= 217_000
    (any_job.folder / "away").rename(any_job.folder / "local")
    assert counts(any_job.report())["MPI_Send"] == 217_000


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
