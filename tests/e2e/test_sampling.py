"""Threads are sampled by default, and the program does not notice."""

import os
import re
import sqlite3

import pytest
from harness import (
    DENY,
    LIBRARY,
    USUAL_SAMPLES,
    by_name,
    line_of,
    needs_perf,
    sampled_functions,
    warnings_in,
)
from stalls import true_times

FAST = {"LIBPROF_SAMPLE": 2000}
KERNEL_6_17 = """
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>
int uname(struct utsname* names) {
  syscall(SYS_uname, names);
  strcpy(names->release, "6.17.0");
  return 0;
}
"""


def denied(job, calls, ranks, *command, env=None):
    program = job.program(command[0])
    env = {"LD_PRELOAD": LIBRARY} | (env or {})
    done = job.run(*job.mpirun(ranks), DENY, calls, program, *command[1:], env=env)
    assert warnings_in(done.stderr) == []
    return job.report()


@pytest.mark.parametrize("sampler", ["auto", "timer"])
def test_no_system_call_is_interrupted_and_no_signal_taken(any_job, sampler):
    if sampler == "auto":
        needs_perf()
    env = FAST | {"LIBPROF_SAMPLER": sampler}
    assert any_job.launch(1, "sampled", "undisturbed", env=env).stdout == "1 tick\n"
    assert any_job.report()["samples"]["functions"][0]["name"] == "Spin"


@pytest.mark.alone
@pytest.mark.unsanitized
def test_many_threads_take_turns_and_no_descriptor_or_locked_memory(any_job):
    needs_perf()
    any_job.launch(1, "sampled", "many", env={"LIBPROF_SAMPLE": 1000})
    report = any_job.report()
    # The sampler queues for a core as they do, and so has not had a turn with each.
    assert report["ranks"][0]["threads"] > 32
    samples = report["samples"]
    assert samples["functions"][0]["name"] == "Spin"
    cpu_s = report["ranks"][0]["wall_s"] * min(len(os.sched_getaffinity(0)), 128)
    assert cpu_s / 3 < samples["functions"][0]["time_s"] + samples["unnamed_s"] < cpu_s * 1.2


@true_times
@pytest.mark.unsanitized
def test_threads_that_the_sampler_did_not_reach_are_not_counted_as_none(any_job):
    any_job.launch(1, "sampled", "fleeting", env={"LIBPROF_SAMPLE": 10})
    (rank,) = any_job.report()["ranks"]
    assert rank["threads"] is None and "did not reach" in rank["threads_unavailable"]
    assert "and more that the sampler did not reach" in any_job.prof("report", "--all").stdout


def test_threads_that_end_after_the_last_tick_have_their_time_counted(any_job):
    any_job.launch(1, "sampled", "late", env={"LIBPROF_SAMPLE": 1})
    any_job.prof("merge", "--format", "sqlite", "--output", "run.db")
    query = "SELECT total(time_s) FROM stack_samples WHERE state != 'blocked'"
    ((on_cpu_s,),) = sqlite3.connect(any_job.folder / "run.db").execute(query)
    assert on_cpu_s > 0.15


def test_threads_that_load_throw_fork_and_cancel_give_the_same_result(any_job):
    assert any_job.launch_unchanged(1, "unwinding", env=FAST).stdout == "2101\n"
    assert any_job.report()["run"]["complete"]


def test_a_kernel_with_no_close_range_is_sampled_and_keeps_no_pipe_open(any_job):
    needs_perf()
    report = denied(any_job, "close_range", 1, "sampled", "piped")
    assert ["Worker", "Spin"] in [path["frames"] for path in report["paths"]]


def test_a_kernel_that_would_hang_on_a_one_shot_event_is_sampled_without_one(any_job):
    needs_perf()
    (any_job.folder / "uname.c").write_text(KERNEL_6_17)
    any_job.run("cc", "-shared", "-fPIC", "uname.c", "-o", "uname.so")
    env = {"LD_PRELOAD": f"{LIBRARY}:{any_job.folder}/uname.so"}
    any_job.launch(1, "sampled", "piped", env=env)
    assert any_job.report()["samples"]["functions"][0]["name"] == "Spin"


def test_a_host_that_allows_no_sampler_is_named(any_job):
    report = denied(any_job, "close_range,unshare", 1, "sampled", "piped")
    assert report["run"]["complete"] and report["ranks"][0]["states"] is None
    assert report["samples"] is None and "unshare" in report["samples_unavailable"]


def test_with_perf_events_denied_the_report_names_the_timer_which_works(any_job):
    report = denied(any_job, "perf_event_open", 1, "sampled", "piped")
    assert report["samples"] is None and "--sampler timer" in report["samples_unavailable"]
    assert "--sampler timer" in " ".join(any_job.prof("report").stdout.split())
    assert report["ranks"][0]["states"]["blocked_s"] > 0.3
    timer = {"LIBPROF_SAMPLER": "timer"}
    report = denied(any_job, "perf_event_open", 1, "sampled", "piped", env=timer)
    assert ["Worker", "Spin"] in [path["frames"] for path in report["paths"]]


@pytest.mark.unsanitized
def test_under_a_low_limit_of_address_space_it_must_be_asked_for(any_job):
    needs_perf()
    command = [*any_job.mpirun(1), "prlimit", f"--as={1 << 30}", any_job.program("causes")]
    any_job.run(*command, "computing", env={"LD_PRELOAD": LIBRARY})
    assert "ulimit -v" in any_job.report()["samples_unavailable"]
    any_job.run(*command, "computing", env={"LD_PRELOAD": LIBRARY, "LIBPROF_SAMPLE": 100})
    assert "Common" in sampled_functions(any_job.report())


def test_it_can_be_switched_off(any_job):
    any_job.launch(1, "sampled", "piped", env={"LIBPROF_SAMPLE": 0})
    report = any_job.report()
    assert report["samples"] is None and "--sample 0" in report["samples_unavailable"]
    assert report["ranks"][0]["states"] is None and report["ranks"][0]["lifetime_s"] > 0.4


@true_times
@pytest.mark.unsanitized
def test_the_samples_do_not_lock_onto_a_step(any_job):
    """Samples in step would give 0.5 or 1. The tolerance is over five standard errors."""
    needs_perf()
    any_job.launch(1, "causes", "periodic", env={"LIBPROF_SAMPLE": 1000})
    times = sampled_functions(any_job.report())
    assert times["Larger"] / (times["Larger"] + times["Smaller"]) == pytest.approx(0.75, abs=0.06)


@true_times
def test_a_worker_counts_while_its_main_thread_is_in_mpi(any_job):
    needs_perf()
    any_job.launch(2, "causes", "overlapping")
    report = any_job.report()
    assert sampled_functions(report)["Background"] == pytest.approx(0.5, abs=0.12)
    assert [rank["threads"] for rank in report["ranks"]] == [2, 1]
    assert report["ranks"][0]["cpus"] == len(os.sched_getaffinity(0))


def test_the_timeline_and_the_database_have_functions_and_files(any_job):
    needs_perf()
    any_job.launch(2, "causes", "writing", env=USUAL_SAMPLES)
    events = [event for event in any_job.timeline().sampled if event.rank == 1]
    path = str(any_job.folder / "checkpoint.bin")
    assert {event.name for event in events if " I/O " in event.row} == {path}
    writes = [event for event in events if event.name == "Checkpoint"]
    assert len(writes) >= 10 and " functions " in writes[0].row
    callers = [
        {e.name for e in events if e.begin_us <= write.begin_us and write.end_us <= e.end_us}
        for write in writes
    ]
    # A call that ends while it is looked at has only its own frame.
    assert sum({"main", "Writing", "Steps"} <= names for names in callers) > len(writes) / 2
    any_job.prof("merge", "--format", "sqlite", "--output", "run.db")
    query = "SELECT DISTINCT rank, function, io_file FROM stack_samples WHERE state = 'io'"
    assert (1, "Checkpoint", path) in sqlite3.connect(any_job.folder / "run.db").execute(query)


def lines_of(rank):
    frames = rank["stacks"][0]["frames"] if rank["stacks"] else []
    return [(f["function"], f["line"]) for f in frames if (f["file"] or "").endswith("causes.c")]


def test_status_has_the_line_that_each_rank_is_stuck_on_live_and_after_a_kill(any_job):
    needs_perf()
    expected = [
        [("Spin", line_of("causes.c", "spin")), ("Stuck", line_of("causes.c", "spinner"))],
        [("Wait", line_of("causes.c", "pause")), ("Stuck", line_of("causes.c", "sleeper"))],
    ]

    def is_stuck(status):
        ranks = status["ranks"]
        return [lines_of(rank)[:2] for rank in ranks[1:]] == [*expected, expected[1]]

    with any_job.running(4, "causes", "stuck"):
        ranks = any_job.status_when(is_stuck)["ranks"]
        assert ranks[2]["stacks"][0]["state"] == "blocked" and ranks[2]["stacks"][0]["age_s"] < 2
        assert "rank 1: running\n" in any_job.prof("status").stdout
    assert is_stuck(any_job.status())
    text = any_job.prof("status").stdout
    assert f"causes.c:{line_of('causes.c', 'spin')} in Spin" in text
    assert re.search(r"rank 1: was running\n    Spin at .*ranks 2-3: was blocked\n", text, re.S)


def test_status_has_a_range_that_began_long_ago(any_job):
    with any_job.running(1, "ranges", "long-open", "no main"):
        status = any_job.status_when(
            lambda status: "last" in by_name(status["ranks"][0]["open_ranges"], "time_s")
        )
        assert [entry["name"] for entry in status["ranks"][0]["open_ranges"]] == ["epoch", "last"]
        assert "0: epoch > last" in any_job.prof("status").stdout
