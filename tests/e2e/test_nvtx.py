"""NVTX, and the real CUDA and NCCL libraries with no GPU."""

import shutil
import signal
import sys

import pytest
from harness import (
    CUDA,
    LIBRARY,
    ROOT,
    assert_whole,
    by_name,
    counts,
    files_of,
    lines_of_ranks,
    warnings_in,
)

PRELOAD = {"LD_PRELOAD": LIBRARY}
WIDE = "wide \u00e9\u4e16\U0001f600"
FORMS = {"step": 3, WIDE: 3, "registered": 1, "</script>\x1b[2J": 1}
FORMS |= {"first": 1, "second": 1, "on the worker": 1}


def test_every_form_of_range_is_recorded_around_mpi(job):
    job.launch_unchanged(2, "ranges", "forms")
    report = job.report()
    assert_whole(report, 0)
    assert by_name(report["regions"]) == {n: 2 * c for n, c in (FORMS | {"main": 1}).items()}
    assert by_name(report["regions"], "domain")["registered"] == "solver"
    assert by_name(report["regions"], "time_s")[WIDE] >= 0.06
    assert by_name(report["marks"]) == {"tick": 6, "destructor": 2}
    assert files_of(job.runs()[0]) == ["rank-0.trace.pb", "rank-1.trace.pb"]
    assert "\x1b" not in job.prof("report", "--all").stdout

    timeline = job.timeline()
    main, init, finalize = (timeline.find(n, 1)[0] for n in ("main", "MPI_Init", "MPI_Finalize"))
    assert main.begin_us < init.begin_us < finalize.end_us < main.end_us
    assert timeline.find("registered")[0].args["payload"] == "-5"
    assert float(timeline.find(r"</script>\x1b[2J")[0].args["payload"]) == 2.5
    assert [row.split(" (")[0] for row in timeline.rows if row.startswith("rank 1")] == [
        "rank 1 thread 0 NVTX",
        "rank 1 thread 0 NVTX +1",
        "rank 1 thread 0 NVTX solver",
        "rank 1 thread 0",
        'rank 1 thread 1 "worker" NVTX',
    ]
    assert timeline.find("first")[0].row != timeline.find("second")[0].row


def test_nvtx_may_begin_after_mpi_has_ended(any_job):
    any_job.launch(2, "ranges", "nothing", "late")
    report = any_job.report()
    assert_whole(report, 0)
    assert by_name(report["marks"]) == {"destructor": 2}


def test_the_switch_leaves_nvtx_alone(any_job):
    any_job.launch(2, "ranges", "barrier", env={"LIBPROF_NVTX": "off"})
    report = any_job.report()
    assert (report["regions"], counts(report)["MPI_Barrier"]) == ([], 2)


def test_a_process_with_no_mpi_is_a_run_of_its_own(any_job):
    for _ in range(2):
        any_job.run(any_job.program("ranges"), "alone", "forms", env=PRELOAD)
    assert [files_of(run) for run in any_job.runs()] == 2 * [["rank-0.trace.pb"]]
    report = any_job.report()
    assert_whole(report, 0)
    assert by_name(report["regions"]) == FORMS
    assert (report["run"]["ranks"], report["run"]["mpi_library"]) == (1, None)
    assert report["ranks"][0]["wall_s"] >= 0.03
    assert "MPI calls, all ranks" not in any_job.prof("report", "--all").stdout


def test_mpi_with_no_launcher_keeps_the_run_that_nvtx_began(job):
    done = job.run(job.program("ranges"), "barrier", env=PRELOAD)
    assert done.stderr.count("tracing to") == len(job.runs()) == 1
    report = job.report()
    assert_whole(report, 0)
    assert (counts(report)["MPI_Barrier"], by_name(report["regions"])["main"]) == (1, 1)


def test_a_wrong_guess_of_the_rank_is_corrected_by_mpi(job):
    stale = {"RANK": 5, "WORLD_SIZE": 8, "MASTER_ADDR": "elsewhere"}
    job.launch(1, "ranges", "barrier", env=stale | {"WORLD_SIZE": 6})
    assert job.report()["ranks"][0]["rank"] == 5
    shutil.rmtree(job.logs)
    job.launch(2, "ranges", "barrier", env=stale)
    report = job.report(*job.runs())
    assert_whole(report, 0)
    assert (len(job.runs()), report["run"]["ranks"]) == (1, 2)
    assert by_name(report["regions"]) == {"main": 2, "barrier": 2}


def test_children_join_the_run_without_taking_a_rank(job):
    job.launch_unchanged(2, "ranges", "children")
    report = job.report()
    assert_whole(report, 0)
    assert (len(job.runs()), report["run"]["ranks"]) == (1, 2)
    assert [(rank["rank"], rank.get("child_of")) for rank in report["ranks"]] == [
        *[(0, None), (1, None)],
        *[(2, 0), (3, 0), (4, 1), (5, 1)],
    ]
    assert by_name(report["regions"]) == {"main": 2, "forked": 2}
    assert "child of rank 1" in job.timeline().find("forked")[1].row


def test_with_no_launcher_a_programs_children_are_its_ranks(any_job):
    any_job.run(any_job.program("ranges"), "alone", "children", env=PRELOAD)
    report = any_job.report()
    assert_whole(report, 0)
    assert (len(any_job.runs()), report["run"]["ranks"]) == (1, 3)


def test_a_worker_that_records_first_does_not_pass_for_its_rank(any_job):
    torchrun = {"RANK": 1, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1"}
    any_job.run(any_job.program("ranges"), "alone", "children", env=PRELOAD | torchrun)
    report = any_job.report()
    assert [(r["rank"], r.get("child_of")) for r in report["ranks"]] == [(1, None), (2, 1), (3, 1)]
    assert any_job.trace(1).exists() and any_job.timeline().find("forked")[0].rank > 1


@pytest.mark.parametrize(
    "how", ["fork ranks_first", "fork workers_first", "spawn ranks_first", "fork killed"]
)
def test_the_workers_of_a_rank_that_named_itself_stay_in_its_run(any_job, how):
    script = ROOT / "tests" / "programs" / "workers.py"
    any_job.run(sys.executable, script, *how.split(), env=PRELOAD)
    report = any_job.report()
    assert (len(any_job.runs()), by_name(report["regions"])) == (1, {"load": 4})
    assert [rank.get("child_of") for rank in report["ranks"]] == [None, None, 0, 0, 1, 1]
    assert {event.rank for event in any_job.timeline().find("end")} == {0, 1}
    assert report["run"]["complete"] == ("killed" not in how)


def test_a_kill_loses_no_range_and_leaves_the_open_one_unfinished(any_job):
    any_job.run(any_job.program("ranges"), "alone", "killed", env=PRELOAD, status=-signal.SIGKILL)
    report = any_job.report()
    assert by_name(report["regions"]) == FORMS | {"open": 1}
    assert [region["name"] for region in report["regions"] if region["unfinished"]] == ["open"]
    assert (report["run"]["complete"], report["run"]["lost_events"]) == (False, 0)
    assert "did not exit normally" in report["run"]["warnings"][0]
    assert any_job.timeline().find("open (unfinished)")


def test_limits_are_kept_and_what_passes_them_is_counted(any_job):
    any_job.run(any_job.program("ranges"), "alone", "many", env=PRELOAD)
    report = any_job.report()
    regions = by_name(report["regions"])
    assert (len(regions), regions["repeated"], regions["unique 49999"]) == (25002, 25000, 1)
    assert (regions["deep"], report["run"]["lost_events"]) == (4096, 5000 - 4096)
    assert "x" * (16384 - 3) + "..." in by_name(report["marks"])


def test_a_damaged_frame_costs_only_its_own_ranges(any_job):
    any_job.run(any_job.program("ranges"), "alone", "many", env=PRELOAD)
    whole = any_job.report()
    trace = bytearray(any_job.trace(0).read_bytes())
    trace[len(trace) // 2] ^= 1
    any_job.trace(0).write_bytes(trace)
    report = any_job.report()
    missing = sum(by_name(whole["regions"]).values()) - sum(by_name(report["regions"]).values())
    lost = report["run"]["lost_events"] - whole["run"]["lost_events"]
    assert 0 < missing < 5000 and abs(lost - 2 * missing) <= 2
    assert "is damaged" in report["run"]["warnings"][0]


def test_another_tools_injection_is_kept_and_named(any_job):
    other = {"NVTX_INJECTION64_PATH": "/opt/other.so", "CUDA_INJECTION64_PATH": "/opt/other.so"}
    done = any_job.launch(2, "ranges", "barrier", env=other)
    (warning,) = warnings_in(done.stderr)
    assert "NVTX_INJECTION64_PATH names another tool, /opt/other.so" in warning
    report = any_job.report()
    assert (report["regions"], report["gpu"]) == ([], None)
    assert "CUDA_INJECTION64_PATH names another tool" in report["gpu_unavailable"]


@pytest.mark.parametrize("how", ["launcher", "prof run"])
def test_a_librarys_constructor_is_early_enough(any_job, how):
    (any_job.folder / "early.c").write_text(
        "#include <nvtx3/nvToolsExt.h>\n"
        '__attribute__((constructor)) void Early(void) { nvtxMarkA("early"); }'
    )
    any_job.run("gcc", "-shared", "-fPIC", f"-I{CUDA}/include", "early.c", "-o", "early.so")
    program = any_job.compile(
        "mpicc.mpich", "halo.c", "halo", "-Wl,--no-as-needed", any_job.folder / "early.so"
    )
    if how == "launcher":
        any_job.run(*any_job.mpirun(1), program, env=PRELOAD)
    else:
        any_job.prof("run", "--", program)
    assert by_name(any_job.report()["marks"]) == {"early": 1}


def test_pythons_ranges_are_recorded(job):
    script = ROOT / "tests" / "programs" / "annotated.py"
    job.run(*job.mpirun(2), sys.executable, script, env=PRELOAD | job.for_mpi4py())
    report = job.report()
    assert_whole(report, 0)
    assert {(r["domain"], r["name"]): r["count"] for r in report["regions"]} == {
        ("", "set up"): 2,
        ("", "started"): 2,
        ("model", "step"): 6,
    }
    timeline = job.timeline()
    steps = timeline.find("step", 1)
    assert [int(step.args["payload"]) for step in steps] == [0, 1, 2]
    for step, barrier in zip(steps, timeline.find("MPI_Barrier", 1)):
        assert step.begin_us < barrier.begin_us < barrier.end_us < step.end_us


def test_a_program_from_nvcc_runs_unchanged_and_real_nccls_payloads_are_decoded(any_job):
    program = any_job.compile(
        CUDA / "bin" / "nvcc",
        "saxpy.cu",
        "saxpy",
        *("-ccbin", "mpicxx.mpich", f"-L{CUDA}/lib64", "-l:libnccl.so.2"),
        f"-Xlinker=-rpath,{CUDA}/lib64",
    )
    bare = any_job.run(*any_job.mpirun(2), program)
    traced = any_job.run(*any_job.mpirun(2), program, env=PRELOAD)
    assert lines_of_ranks(traced) == lines_of_ranks(bare) and "y ends in 504" in bare.stdout
    assert warnings_in(traced.stderr) == []

    report = any_job.report()
    assert_whole(report, 0)
    regions = by_name(report["regions"])
    assert (regions["whole"], regions["step"], regions["ncclAllReduce"]) == (2, 8, 2)
    if "cudaMalloc gave 0" in bare.stdout:
        assert by_name(report["gpu"]["kernels"]) == {"Saxpy(float, float*)": 8}
    else:
        assert report["gpu"] is None and report["gpu_unavailable"]
    operations = report["nccl"]["operations"]
    assert by_name(operations, "max_bytes") == {"AllReduce": 32, "Broadcast": 40, "SendRecv": 200}
    assert {(entry["time_s"], entry["bus_bytes_per_s"]) for entry in operations} == {(None, None)}
    calls = [event for event in any_job.timeline().events if event.row.startswith("rank 0 NCCL")]
    assert [(call.name, *call.get("bytes", "root", "peer")) for call in calls] == [
        ("ncclAllReduce", 32, None, None),
        ("ncclBroadcast", 40, 3, None),
        ("ncclSend", 200, None, 6),
    ]
