"""Programs whose right answers are known: the findings, their gains, and the report's parts."""

import json
import re
import shutil
import sys

import pytest
from harness import LIBRARY, ROOT, Workspace, counts, needs_perf
from stalls import shared_recording, true_times

sys.path.append(str(ROOT / "tests" / "bench"))

import gains
import generator
from answers import ACCUSATIONS, judge, names_of

CASES = ROOT.parent / "shared" / "cases" / "answers"
# Between them they have each shape, each way to communicate, and a healthy program.
SEEDS = [2, 3, 6, 7, 9]
ROUNDING = 1e-6


def checked(report):
    """Requires what holds of every report, and returns it."""
    efficiency, findings = report["efficiency"], report["findings"]
    walls = [rank["wall_s"] for rank in report["ranks"] if rank["wall_s"] is not None]
    assert 0 <= report["run"]["analysed_share"] <= 1
    for finding in findings:
        assert 0 <= finding["share"] <= 1, finding
        if finding["gain_s"] is None:
            assert finding["gain_unavailable"], finding
        else:
            run_s = efficiency.get("run_s") or max(walls)
            assert 0 <= finding["gain_s"] <= run_s + ROUNDING, finding
        if "delay_s" in finding:
            parts_s = sum(function["time_s"] for function in finding.get("functions", []))
            assert parts_s <= finding["delay_s"] + ROUNDING, finding
    order = [-1 if finding["gain_s"] is None else finding["gain_s"] for finding in findings]
    assert order == sorted(order, reverse=True)
    for rank in report["ranks"]:
        assert rank["wait_s"] is None or 0 <= rank["wait_s"] <= rank["wall_s"], rank
    if efficiency["serialisation"] is not None:
        assert 0 <= efficiency["serialisation"] <= 1 and 0 <= efficiency["transfer"] <= 1
        product = efficiency["serialisation"] * efficiency["transfer"]
        assert product == pytest.approx(efficiency["communication"], abs=ROUNDING)
    return report


def launch(job, ranks, *command):
    env = {"LD_PRELOAD": LIBRARY} | (generator.ENVIRONMENT if ranks > 2 else {})
    return job.run(*job.mpirun(ranks), *command, env=env).stdout


def build(job, source, *flags):
    job.run(f"mpicc.{job.mpi}", *flags, source, "-o", "program")
    return job.folder / "program"


def build_case(job, name):
    if not CASES.is_dir():
        pytest.skip("the programs with known answers are not beside this checkout")
    return build(job, CASES / f"{name}.c", *generator.COMPILER_FLAGS)


@pytest.fixture
def case(tmp_path):
    """Runs a known case, and returns its report and what it printed.

    To save time each runs under one MPI. Over two ranks need Open MPI, which yields as it waits.
    """

    def run(name, *arguments, ranks=2, mpi="openmpi"):
        job = Workspace(tmp_path, mpi)
        output = launch(job, ranks, build_case(job, name), *arguments)
        return checked(job.report()), output

    return run


def kinds(report):
    return {finding["kind"] for finding in report["findings"]}


def accusation(report):
    """The first finding, which must name late ranks."""
    assert report["findings"] and report["findings"][0]["kind"] in ACCUSATIONS, report["findings"]
    return report["findings"][0]


@true_times
def test_a_skipped_call_adds_nothing_to_the_delay(case):
    first = accusation(case("skip", mpi="mpich")[0])
    assert first["ranks"] == [0]
    assert first["delay_s"] == pytest.approx(0.15, rel=0.1)
    assert first["gain_s"] == pytest.approx(0.075, abs=0.02)


@true_times
def test_a_function_that_is_equal_on_both_ranks_is_not_blamed(case):
    needs_perf()
    first = accusation(case("sides")[0])
    assert first["ranks"] == [1]
    assert [function["name"] for function in first["functions"]] == ["boundary"]
    assert first["delay_s"] == pytest.approx(0.4, rel=0.1)
    assert first["gain_s"] == pytest.approx(0.2, abs=0.05)


@true_times
def test_an_even_and_odd_exchange_is_late_by_the_difference(case):
    report, _ = case("parity", mpi="mpich")
    first = accusation(report)
    assert first["ranks"] == [0]
    assert first["delay_s"] == pytest.approx(0.2, rel=0.1)
    assert first["gain_s"] == pytest.approx(0.1, abs=0.03)
    saved_s = sum(place["imbalance_s"] for place in report["critical_path"]["places"])
    assert saved_s == pytest.approx(0.1, abs=0.03)


@true_times
def test_an_even_and_odd_exchange_with_equal_work_has_nothing_to_save(case):
    report, _ = case("parity", 1)
    assert not kinds(report) & ACCUSATIONS
    assert sum(place["imbalance_s"] for place in report["critical_path"]["places"]) < 0.03


@true_times
@pytest.mark.parametrize(
    ("mode", "mpi"),
    [(0, "mpich"), (1, "openmpi"), (2, "mpich"), (3, "openmpi")],
    ids=["wait", "test", "test-and-sleep", "iprobe"],
)
def test_polling_is_waiting(case, mode, mpi):
    report, _ = case("poll", mode, mpi=mpi)
    efficiency, first = report["efficiency"], accusation(report)
    waiting = sum(rank["wait_s"] for rank in report["ranks"]) / 2 / efficiency["run_s"]
    assert waiting == pytest.approx(0.4, abs=0.03)
    assert efficiency["load_balance"] == pytest.approx(0.6, abs=0.03)
    assert report["steps"]["count"] == 100
    assert first["ranks"] == [0]
    assert first["delay_s"] == pytest.approx(0.8, rel=0.1)
    assert first["gain_s"] == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize(
    ("name", "loops", "share"),
    [("dozing", 5, 1), ("napping", 80, 1), ("napping_denied", 80, 1), ("stirring_denied", 80, 0)],
)
def test_short_loops_of_polls_wait_if_they_only_sleep(any_job, name, loops, share):
    """Stored runs of causes.c, in which the sampler seldom found rank 0 asleep. Perf events were
    allowed in the kernel, in user mode only, and not at all. A loop lasts 11 ms."""
    shutil.unpack_archive(ROOT / "tests" / "formats" / "4" / f"{name}.tar.xz", any_job.folder)
    wait_s = any_job.report(name)["ranks"][0]["wait_s"]
    assert wait_s / (loops * 0.011) == pytest.approx(share, abs=0.07)


@true_times
def test_a_pipeline_has_no_late_rank(case):
    report, _ = case("pipe", 4, ranks=4)
    assert report["findings"][0]["kind"] == "pipeline" and not kinds(report) & ACCUSATIONS
    assert "blocks" in report["findings"][0]["text"]


@true_times
def test_an_idle_master_is_healthy(case):
    report, _ = case("farm", 0, ranks=8)
    assert not kinds(report) & {*ACCUSATIONS, "waiting", "pipeline", "mpi_time"}


@true_times
def test_a_busy_master_is_the_bottleneck(case):
    report, _ = case("farm", 1, ranks=8)
    first = accusation(report)
    assert first["ranks"] == [0]
    run_s = report["efficiency"]["run_s"]
    assert run_s - first["gain_s"] == pytest.approx(0.8, abs=0.05 * run_s)


@true_times
def test_a_straggling_task_is_one_worker_s(case):
    first = accusation(case("farm", 2, ranks=8)[0])
    assert len(first["ranks"]) == 1 and first["ranks"] != [0] and "task" in first["text"]
    assert first["delay_s"] == pytest.approx(0.58, rel=0.1)


@true_times
def test_idling_in_finalize_is_waiting(case):
    report, _ = case("tail", ranks=4)
    first = accusation(report)
    assert first["ranks"] == [0] and "write_result" in names_of(first)
    assert first["delay_s"] == pytest.approx(1, rel=0.1)
    assert first["share"] == pytest.approx(0.5, abs=0.05)
    assert [rank["wait_s"] for rank in report["ranks"][1:]] == pytest.approx(3 * [1], rel=0.1)


@true_times
def test_periodic_output_has_its_period_and_its_function(case):
    needs_perf()
    report, output = case("output", mpi="mpich")
    late = [finding for finding in report["findings"] if finding["kind"] in ACCUSATIONS]
    assert [finding["ranks"] for finding in late] == [[0]]
    assert "write_output" in names_of(late[0])
    assert late[0]["delay_s"] == pytest.approx(float(output.split()[1]), rel=0.1)
    assert (report["steps"]["count"], report["steps"]["period"]) == (200, 10)


@true_times
def test_waiting_past_the_size_limit_is_not_booked_as_transfer(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    command = [*job.mpirun(2), build_case(job, "middle_imbalance")]
    job.prof("run", "--name", "full", "--", *command)
    job.prof("run", "--name", "cut", "--limit", "1M", "--", *command)
    full, cut = checked(job.report("full")), checked(job.report("cut"))
    assert accusation(full)["ranks"] == [1] and accusation(full)["delay_s"] >= 1.5 * 0.9
    assert full["run"]["analysed_share"] == 1 > cut["run"]["analysed_share"]
    assert "mpi_time" not in kinds(cut) - kinds(full)
    for finding in cut["findings"]:
        if finding["kind"] in ACCUSATIONS:
            assert finding["ranks"] == [1]
            assert finding["delay_s"] == pytest.approx(accusation(full)["delay_s"], rel=0.1)
    assert cut["messages"]["unmatched_sends"] == cut["messages"]["unmatched_receives"] == 0
    job.assert_check("full", "cut", "--metric", "transfer", is_slower=False)


@true_times
def test_one_hiccup_in_a_short_kept_part_is_no_finding(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    job.launch(2, "delays", "hiccup", env={"LIBPROF_LIMIT": "1M"})
    report = checked(job.report())
    assert report["run"]["analysed_share"] < 0.1 and report["ranks"][0]["wait_s"] >= 0.025
    assert not kinds(report) & {*ACCUSATIONS, "waiting", "mpi_time", "warm_up", "slow_steps"}


UNTRACED = """
import os, time, nvtx
for step in range(100):
    with nvtx.annotate("step"):
        late = os.environ["OMPI_COMM_WORLD_RANK"] == "1"
        with nvtx.annotate("load"):
            time.sleep(0.006 if late else 0.001)
        with nvtx.annotate("reduce"):
            time.sleep(0.003 if late else 0.008)
"""


@true_times
def test_with_no_communication_traced_waiting_is_not_known(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    (tmp_path / "train.py").write_text(UNTRACED)
    launch(job, 2, sys.executable, "train.py")
    report = checked(job.report())
    assert all(rank["wait_s"] is None and rank["wait_unavailable"] for rank in report["ranks"])
    assert report["critical_path"]["time_s"] is None
    first = report["findings"][0]
    assert (first["kind"], first["range"], first["ranks"]) == ("slow_region", "load", [1])
    assert first["delay_s"] == pytest.approx(0.5, rel=0.1) and first["gain_s"] is None
    assert (report["steps"]["count"], report["steps"]["range"]) == (100, "step")
    assert "Waiting is not known" in job.prof("report").stdout


@true_times
@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_program_gets_its_answer(tmp_path, seed):
    program = generator.generate(seed)
    if program.burns:
        needs_perf()
    job = Workspace(tmp_path, program.mpi)
    (tmp_path / "program.c").write_text(program.source)
    output = launch(job, program.ranks, build(job, "program.c", *generator.COMPILER_FLAGS))
    verdict = judge(program.truth(output), checked(job.report())["findings"])
    assert not verdict.miss, f"{program.describe()}: {verdict.miss}"


@shared_recording
def uneven(folder):
    """Each of 60 steps has 4 and 12 ms of solve, a barrier, and 5 and 2 ms of the range `mesh`."""
    job = Workspace(folder, "mpich")
    (folder / "program.c").write_text(gains.SOURCE)
    program = build(job, "program.c", *gains.COMPILER_FLAGS)
    launch(job, 2, program, "collective", "steps=60", "solve=4,12", "barrier=1", "refine=5,2")
    return job


@true_times
@pytest.mark.parametrize(
    ("scenario", "saved_ms_a_step"),
    [
        ("--balance", 5.5),
        ("--balance solve", 4),
        ("--balance mesh", 1.5),
        ("--speedup solve=2", 6),
        ("--speedup mesh=5", 4),
        ("--speedup solve=2 --speedup mesh=5", 10),
        ("--speedup solve=0.5", -12),
        # Its solve falls to 4 ms, and its mesh is no longer than the other's.
        ("--like-the-others 1", 8),
        ("--network ideal", 0),
        ("--latency +1ms", -2),
    ],
)
def test_whatif_predicts_each_change(uneven, scenario, saved_ms_a_step):
    if "solve" in scenario:
        needs_perf()
    answer = json.loads(uneven.prof("whatif", *scenario.split(), "--json").stdout)
    assert {"schema", "scenario", "measured_s", "predicted_s", "warnings"} <= set(answer)
    assert answer["measured_s"] == pytest.approx(60 * 0.017, rel=0.1)
    saved_s = answer["measured_s"] - answer["predicted_s"]
    assert saved_s == pytest.approx(60 * saved_ms_a_step / 1000, abs=0.05 * answer["measured_s"])


def test_whatif_answers_in_words_too(uneven):
    text = uneven.prof("whatif", uneven.runs()[0], "--speedup", "mesh=2").stdout
    assert "mesh" in text and "%" in text


@pytest.mark.parametrize(
    ("scenario", "status", "named"),
    [
        ("", 2, "--balance"),
        ("--speedup solve=0", 2, "--speedup"),
        ("--speedup solve", 2, "--speedup"),
        ("--network fast", 2, "--network"),
        ("--latency soon", 2, "--latency"),
        ("--speedup absent=2", 1, "absent"),
        ("--balance absent", 1, "absent"),
        ("--balance libprof-out", 1, "put it before --balance"),
        ("--like-the-others 7", 1, "rank 7"),
    ],
)
def test_whatif_says_what_is_wrong_with_a_scenario(uneven, scenario, status, named):
    done = uneven.prof("whatif", *scenario.split(), status=status)
    assert named in done.stderr and done.stdout == ""


@true_times
def test_two_phases_each_have_their_own_late_rank(uneven):
    findings = checked(uneven.report())["findings"][:2]
    assert [(own["kind"], own["ranks"]) for own in findings] == [
        ("late_rank", [1]),
        ("late_rank", [0]),
    ]
    assert [own["delay_s"] for own in findings] == pytest.approx([0.48, 0.18], rel=0.1)


@true_times
def test_ranks_narrow_the_whole_report(uneven):
    report = checked(uneven.report("--ranks", "1"))
    assert [rank["rank"] for rank in report["ranks"]] == [1]
    assert counts(report)["MPI_Allreduce"] == 60
    assert [site["count"] for site in report["sites"] if site["name"] == "MPI_Allreduce"] == [60]
    assert {wait["rank"] for wait in report["waits"]} == {1}
    # It waits for the other's mesh. What the other waits for its solve is left out.
    assert sum(wait["time_s"] for wait in report["waits"]) == pytest.approx(0.18, abs=0.04)
    assert accusation(report)["ranks"] == [0]


@true_times
def test_a_window_narrows_the_whole_report(uneven):
    lines = uneven.prof("report", "--events", "--json", "--ranks", "1").stdout.splitlines()
    events = map(json.loads, lines)
    ends = [event["begin_s"] for event in events if event["name"] == "MPI_Allreduce"]
    report = checked(uneven.report("--window", f"{ends[19]:.6f}s:{ends[39]:.6f}s"))
    assert counts(report)["MPI_Barrier"] == 2 * 20 and "MPI_Finalize" not in counts(report)
    assert report["efficiency"]["run_s"] == pytest.approx(ends[39] - ends[19], rel=0.02)
    assert report["steps"]["count"] == pytest.approx(20, abs=1)
    assert report["ranks"][0]["wait_s"] == pytest.approx(20 * 0.008, rel=0.1)
    assert accusation(report)["ranks"] == [1]
    assert accusation(report)["delay_s"] == pytest.approx(20 * 0.008, rel=0.1)


@true_times
def test_a_region_narrows_the_whole_report(uneven):
    needs_perf()
    report = checked(uneven.report("--region", "mesh"))
    assert not {"MPI_Barrier", "MPI_Allreduce"} & set(counts(report))
    assert [rank["compute_s"] for rank in report["ranks"]] == pytest.approx([0.3, 0.12], rel=0.1)
    sampled = {function["name"] for function in report["samples"]["functions"]}
    assert "refine" in sampled and "solve" not in sampled
    assert "absent" in uneven.prof("report", "--region", "absent", status=1).stderr


def test_the_report_is_one_screen_unless_all_is_asked_for(uneven):
    first = checked(uneven.report())["findings"][0]["text"]
    screen, whole = uneven.prof("report").stdout, uneven.prof("report", "--all").stdout
    assert len(screen.splitlines()) <= 30 and "--all" in screen
    assert first in re.sub(r"\s+", " ", screen) and first in re.sub(r"\s+", " ", whole)
    for table in "Waiting, all ranks", "MPI call sites, all ranks", "NVTX ranges, all ranks":
        assert table in whole and table not in screen
