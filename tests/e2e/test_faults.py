"""The program is never harmed, and a job that dies keeps its trace. See programs/faults.c."""

import os

import pytest
from harness import LIBRARY, Workspace, assert_whole, counts, files_of, warnings_in

MANY_CALLS = 50000


@pytest.mark.parametrize("death", ["kill", "segv", "abort", "exit"])
def test_a_job_that_dies_keeps_every_call(job, death):
    bare = job.launch(2, "faults", "die", death, preload=False, status=None)
    traced = job.launch(2, "faults", "die", death, status=None)
    assert bare.returncode != 0
    # Hydra's status depends on which rank it reaps first.
    assert traced.returncode == bare.returncode or (job.mpi == "mpich" and traced.returncode != 0)
    report = job.report()
    calls = counts(report)
    # Newer MPICHs return from MPI_Abort, and leave the killing to the launcher.
    in_abort = death == "abort" and not calls.pop("MPI_Abort", 0)
    assert calls == {
        "MPI_Init": 2,
        "MPI_Allreduce": 2 * MANY_CALLS,
        "MPI_Send": 1,
        "MPI_Recv": 1,
        "MPI_Iprobe": 1000,
    }
    assert (report["run"]["complete"], report["run"]["lost_events"]) == (False, 0)
    assert report["run"]["warnings"][0].startswith("ranks 0-1 did not finish MPI_Finalize")
    culprit = "in MPI_Abort" if death == "abort" else "outside MPI after MPI_Iprobe"
    places = [f"  rank 1: {culprit}", "  rank 0: in MPI_Recv from rank 1 with tag 5"]
    assert [line.split(",")[0] for line in report["run"]["warnings"][1].splitlines()[2:]] == places
    assert f"stopped first, {culprit}" in report["run"]["warnings"][1]
    assert report["run"]["first_to_stop"]["rank"] == 1
    assert all(place in job.prof("merge").stderr for place in places)
    unfinished = [e for e in job.timeline().events if e.name.endswith("(unfinished)")]
    assert [(e.rank, e.name, *e.get("peer", "tag")) for e in unfinished] == [
        (0, "MPI_Recv (unfinished)", 1, 5),
        *([(1, "MPI_Abort (unfinished)", None, None)] if in_abort else []),
    ]
    assert all(e.args["site"].startswith("faults+0x") for e in unfinished)


def test_a_fortran_stop_keeps_every_call_and_its_status(job):
    program = job.compile(f"mpif90.{job.mpi}", "stops.f90", "stops")
    bare = job.launch(2, program, preload=False, status=None)
    traced = job.launch(2, program, status=None)
    assert traced.returncode == bare.returncode or (job.mpi == "mpich" and traced.returncode != 0)
    report = job.report()
    assert counts(report) == {"MPI_Init": 2, "MPI_Barrier": 200}
    where = "outside MPI after MPI_Barrier, by exiting with status 5"
    assert report["run"]["first_to_stop"] == {"rank": 1, "certain": True, "where": where}
    assert f"rank 1 stopped first, {where}" in job.prof("merge").stderr


def test_a_process_whose_main_thread_leaves_still_ends(any_job):
    any_job.run(any_job.program("ranges"), "main-leaves", env={"LD_PRELOAD": LIBRARY}, timeout=60)
    assert any_job.report()["run"]["complete"]


def test_error_codes_are_unchanged_and_truncated_messages_match(job):
    job.launch_unchanged(2, "faults", "errors")
    assert_whole(job.report(), 5)
    timeline = job.timeline()
    assert [e.args["note"] for e in timeline.find("MPI_Send", 1)] == ["returned an error"] * 3
    assert timeline.find("MPI_Recv")[-1].get("bytes", "note") == (8, None)


def test_a_failed_request_ends_as_it_would_where_statuses_are_ignored(job):
    assert job.launch_unchanged(2, "requests", "failing").stdout.count("form") >= 16
    bare = job.launch(2, "requests", "fatal", preload=False, status=None)
    assert bool(job.launch(2, "requests", "fatal", status=None).returncode) == bool(bare.returncode)


def test_errno_is_unchanged(job):
    job.launch(1, "faults", "errno")
    assert counts(job.report())["MPI_Send"] == MANY_CALLS


def test_fork_system_exec_and_chdir(job):
    job.launch_unchanged(2, "faults", "children")
    report = job.report()
    assert_whole(report, 0)
    assert counts(report) == {
        "MPI_Init": 2,
        "MPI_Finalize": 2,
        "MPI_Allreduce": 2 * (MANY_CALLS + 10),
    }
    assert files_of(job.runs()[0]) == ["rank-0.trace.pb", "rank-1.trace.pb"]


def test_a_program_may_take_our_descriptors(job):
    job.launch(2, "faults", "descriptors")
    report = job.report()
    assert_whole(report, 0)
    assert counts(report)["MPI_Allreduce"] == 2 * MANY_CALLS


@pytest.mark.parametrize(
    "fault", ["file-limit", pytest.param("no-descriptors", marks=pytest.mark.unsanitized)]
)
def test_chunks_that_cannot_be_written_are_counted(job, fault):
    done = job.launch(2 if fault == "file-limit" else 1, "faults", fault)
    assert done.stderr.count("warning: cannot write the trace") == 1
    report = job.report()
    assert report["run"]["lost_events"] > 0
    assert sum(counts(report).values()) + report["run"]["lost_events"] == len(report["ranks"]) * (
        3 * MANY_CALLS + 2
    )
    assert not report["run"]["complete"]


def test_a_deleted_trace_is_warned_of(any_job):
    assert any_job.launch(1, "faults", "deleted").stderr.count("cannot write the trace") == 1


def test_thousands_of_short_lived_threads(any_job):
    assert not warnings_in(any_job.launch(1, "threads", "thousands").stderr)
    report = any_job.report()
    assert_whole(report, 0)
    assert counts(report)["MPI_Send"] == 5000


def test_a_thread_is_not_cancelled_inside_the_recorder(job):
    job.launch(1, "threads", "cancelled")
    assert counts(job.report())["MPI_Send"] == 100000


def test_calls_from_callbacks_are_recorded_and_timed_once(job):
    job.launch(2, "faults", "callbacks")
    report = job.report()
    assert_whole(report, 4)
    timeline = job.timeline()
    for rank in report["ranks"]:
        outermost = [
            e for e in timeline.events if e.rank == rank["rank"] and e.name.startswith("MPI_")
        ]
        seconds = sum(e.end_us - e.begin_us for e in outermost if e.name != "MPI_Sendrecv") / 1e6
        assert rank["mpi_s"] == pytest.approx(seconds, abs=1e-6)
    assert len(timeline.arrows()) == 4


def test_finalize_from_atexit(job):
    job.launch(2, "faults", "at-exit")
    assert_whole(job.report(), 0)


def test_a_program_with_its_own_protobuf_that_throws_through_us(job):
    done = job.launch_unchanged(1, "own_runtime")
    assert done.stdout == "caught from the handler\nseconds: 42\n"
    report = job.report()
    assert counts(report) == {"MPI_Init": 1, "MPI_Barrier": 1, "MPI_Finalize": 1}
    assert report["run"]["lost_events"] == 1


def test_nowhere_to_write(job):
    (job.folder / "file").touch()
    done = job.launch_unchanged(3, "halo", env={"LIBPROF_DIR": "file/logs"})
    (warning,) = done.stderr.splitlines()
    assert "file/logs: Not a directory" in warning and "LIBPROF_DIR" in warning


def test_a_closed_pipe_on_standard_error_kills_nobody(any_job):
    reader, writer = os.pipe()
    os.close(reader)
    any_job.run(any_job.program("halo"), env={"LD_PRELOAD": LIBRARY}, stderr=writer)
    os.close(writer)
    assert_whole(any_job.report(), 400)


@pytest.mark.soak
def test_256_ranks(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    # On a busy machine MPI_Finalize stops waiting for the launcher, which takes that for a fault.
    env = {"OMPI_MCA_orte_allowed_exit_without_sync": 1}
    job.launch(256, "messages", "chain", env=env, timeout=900)
    report = job.report()
    assert_whole(report, 510)
    assert len(report["ranks"]) == 256
