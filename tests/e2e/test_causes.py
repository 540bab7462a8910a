"""Planted causes are named with their rank and their function, under the default settings."""

import sys

import pytest
from harness import DENY, LIBRARY, PROGRAMS, line_of, needs_perf, sampled_functions
from stalls import true_times

# A run has some 60 samples of the late rank, so its split has a standard error of up to 0.05 s.
NOISE_S = 0.2
HOSTS = pytest.mark.parametrize("perf", [True, False], ids=["perf", "denied"])


def launch(job, perf, ranks, *command):
    if perf:
        needs_perf()
    deny = [DENY, "nothing" if perf else "perf_event_open"]
    job.run(*job.mpirun(ranks), *deny, *command, env={"LD_PRELOAD": LIBRARY})
    return job.report()


def planted(job, perf, scenario, ranks=2):
    return launch(job, perf, ranks, job.program("causes"), scenario)


def of_kind(report, kind):
    (finding,) = (finding for finding in report["findings"] if finding["kind"] == kind)
    return finding


def blame(report):
    first = report["findings"][0]
    functions = [function["name"] for function in first.get("functions", [])]
    return first["kind"], first["ranks"], first.get("cause"), functions[:1]


@true_times
@HOSTS
def test_computing(any_job, perf):
    report = planted(any_job, perf, "computing")
    assert blame(report) == ("late_rank", [1], "compute", ["Refine"] if perf else [])
    assert report["ranks"][1]["states"]["running_s"] == pytest.approx(0.8, rel=0.15)
    if not perf:
        return
    assert "Refine, called from Steps" in report["findings"][0]["text"]
    assert report["findings"][-1]["kind"] == "hotspot"
    hottest, line = report["samples"]["functions"][0], report["samples"]["lines"][0]
    assert (hottest["name"], hottest["spread"]["max_rank"]) == ("Refine", 1)
    assert hottest["time_s"] == pytest.approx(0.6, abs=NOISE_S) and hottest["spread"]["min_s"] == 0
    assert (line["function"], line["line"]) == ("Refine", line_of("causes.c", "refine"))


@true_times
@HOSTS
def test_a_rank_that_sleeps_is_blocked_and_not_told_of_its_binding(any_job, perf):
    report = planted(any_job, perf, "blocked")
    assert blame(report) == ("late_rank", [1], "blocked", ["Nap"])
    assert report["findings"][0]["functions"][0]["callers"] == ["Steps", "Blocked"]
    assert report["ranks"][1]["states"]["blocked_s"] == pytest.approx(0.6, abs=NOISE_S)
    assert "binding" not in str(report["findings"]) + any_job.prof("memory").stdout


@true_times
@HOSTS
def test_writing(any_job, perf):
    report = planted(any_job, perf, "writing")
    assert blame(report) == ("late_rank", [1], "io", ["Checkpoint"])
    path = str(any_job.folder / "checkpoint.bin")
    finding = of_kind(report, "io")
    assert (finding["ranks"], finding["file"], report["files"][0]["file"]) == ([1], path, path)
    split = report["time_split"]
    assert split["io_s"] == pytest.approx(0.6, abs=NOISE_S)
    between = sum(rank["wall_s"] - rank["startup_s"] for rank in report["ranks"])
    assert sum(split.values()) == pytest.approx(between, rel=0.01)


@true_times
@HOSTS
def test_a_shared_core(any_job, perf):
    report = planted(any_job, perf, "crowded")
    assert blame(report) == ("late_rank", [1], "preempted", ["Refine"] if perf else [])
    assert of_kind(report, "binding")["ranks"] == [1]
    assert report["ranks"][1]["states"]["preempted_s"] == pytest.approx(0.6, abs=0.12)


@true_times
def test_more_work_on_a_shared_core_is_still_work(any_job):
    report = planted(any_job, True, "overloaded")
    assert of_kind(report, "late_rank")["cause"] == "compute"
    assert of_kind(report, "binding")["ranks"] == [1]


@true_times
@pytest.mark.parametrize("prefix", [[], [DENY, "nothing"]], ids=["as it is", "unprivileged"])
def test_page_faults_are_put_down_to_the_code_that_takes_them(any_job, prefix):
    needs_perf()
    command = [*any_job.mpirun(1), *prefix, any_job.program("causes"), "faulting"]
    any_job.run(*command, env={"LD_PRELOAD": LIBRARY, "LIBPROF_SAMPLE": 500})
    report = any_job.report()
    finding = of_kind(report, "page_faults")
    assert (finding["ranks"], [own["name"] for own in finding["functions"]]) == ([0], ["Scratch"])
    assert 0.2 < finding["share"] < 0.75
    # A sample that waited for user mode would nearly always find the thread here, for 1.2 s.
    assert sampled_functions(report)["Between"] == pytest.approx(0.65, abs=0.25)


@true_times
def test_time_outside_mpi(any_job):
    report = planted(any_job, False, "outside")
    assert of_kind(report, "outside_mpi")["time_s"] == pytest.approx(2 * 1.2, abs=0.2)
    for rank in report["ranks"]:
        assert rank["lifetime_s"] - rank["wall_s"] == pytest.approx(1.2, abs=0.1)


@true_times
@pytest.mark.parametrize(
    "scenario, function, perf",
    [("compute", "größer", True), ("compute", "größer", False), ("gc", "collect", False)],
)
def test_python(any_job, scenario, function, perf):
    report = launch(any_job, perf, 2, sys.executable, PROGRAMS / "causes.py", scenario)
    assert blame(report) == ("late_rank", [1], scenario, [function])


@true_times
def test_time_in_a_python_library_is_traced_to_the_users_function(any_job):
    report = launch(any_job, True, 2, sys.executable, PROGRAMS / "causes.py", "library")
    # Three functions of `copy` take about as long as each other, so any of them may come first.
    functions = report["findings"][0]["functions"]
    callers = {own["callers"][0] for own in functions if own["name"] != "duplicate"}
    assert callers == {"duplicate"}
    assert "called from duplicate (" in report["findings"][0]["text"]


@true_times
def test_a_second_caller_is_named_where_all_ranks_share_the_first(any_job):
    report = launch(any_job, True, 2, sys.executable, PROGRAMS / "causes.py", "evaluation")
    assert "größer, called from loss under evaluate (" in report["findings"][0]["text"]


@pytest.mark.parametrize("version", [f"3.{minor}" for minor in range(9, 15)])
def test_each_python_has_its_lines_among_native_frames_and_its_collector(any_job, version):
    command = [any_job.python(version), PROGRAMS / "causes.py"]
    report = launch(any_job, True, 2, *command, "callback")
    line = report["samples"]["lines"][0]
    assert (line["function"], line["line"]) == ("größer", line_of("causes.py", "sum"))
    assert "_PyEval_EvalFrameDefault" not in sampled_functions(report)
    paths = [path["frames"] for path in report["paths"] if "größer" in path["frames"]]
    assert any(path.index("größer") > path.index("through_c") + 1 for path in paths)
    states = launch(any_job, False, 2, *command, "gc")["ranks"][1]["states"]
    assert states["gc_s"] > states["running_s"] * 0.8


def test_status_has_pythons_line_with_perf_events_denied(any_job):
    def lines(status):
        stacks = status["ranks"][1]["stacks"] if len(status["ranks"]) == 2 else []
        return [
            [frame["line"] for frame in stack["frames"] if "causes.py" in (frame["file"] or "")]
            for stack in stacks
        ]

    wait, late = (line_of("causes.py", mark) for mark in ("wait", "late"))
    deny = [DENY, "perf_event_open"]
    command = [*any_job.mpirun(2), *deny, sys.executable, PROGRAMS / "causes.py", "wait"]
    with any_job.start(*command, env={"LD_PRELOAD": LIBRARY}):
        any_job.wait_for_ranks(2)
        any_job.status_when(
            lambda s: lines(s)[:1] == [[wait, late]] and lines(s).count([wait]) == 20
        )
        assert "ranks 0-1, 40 threads: blocked" in any_job.prof("status").stdout
