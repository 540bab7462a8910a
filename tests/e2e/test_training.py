"""Unmodified PyTorch jobs on Gloo: their ranks, collectives, steps and findings."""

import sqlite3
import sys

import pytest
from harness import LIBRARY, PROF, Workspace, assert_whole, by_name, counts, matrix, warnings_in
from timeline import mean_step
from torch_jobs import DELAY, LOOPBACK, PROFILED, PYTHON, SCRIPT, STEPS, line, torchrun, train


def phases(report, key="count"):
    return by_name(report["phases"], key)


@pytest.fixture(scope="module")
def slow_loader(tmp_path_factory):
    job = Workspace(tmp_path_factory.mktemp("slow"), "mpich")
    job.run(PROF, "run", "--", *torchrun(), SCRIPT, "slow_loader", env=LOOPBACK)
    return job


def assert_the_loader_of_rank_1_is_first(report):
    first = report["findings"][0]
    assert (first["kind"], first["ranks"], first["cause"]) == ("late_rank", [1], "data_loading")
    assert first["source"]["line"] == line("loader")
    assert 0.75 * STEPS * DELAY < first["gain_s"] < 1.2 * STEPS * DELAY


@pytest.mark.true_times
def test_a_slow_loader_is_named_with_its_rank_line_and_gain(slow_loader):
    report = slow_loader.report()
    assert_the_loader_of_rank_1_is_first(report)
    first = report["findings"][0]
    assert (
        first["text"].startswith("Rank 1 waits ") and "a step for its DataLoader" in first["text"]
    )
    longest = report["waits"][0]
    assert (longest["kind"], longest["rank"], longest["caused_by"]) == ("collective", 0, 1)
    assert by_name(report["calls"], "wait_s")["gloo:all_reduce"] > 0.75 * STEPS * DELAY


@pytest.mark.alone
def test_the_workers_are_the_ranks_and_their_steps_have_phases(slow_loader):
    report = slow_loader.report()
    assert_whole(report, matched=0)
    assert len(slow_loader.runs()) == 1 and [own["rank"] for own in report["ranks"]] == [0, 1]
    assert report["run"]["framework"].startswith("PyTorch 2.")
    assert (report["steps"]["count"], counts(report)["gloo:all_reduce"]) == (STEPS, 2 * STEPS)
    # The last request for a batch finds that there is none.
    each = {"forward": 2 * STEPS, "backward": 2 * STEPS, "optimizer": 2 * STEPS}
    assert phases(report) == each | {"data_loading": 2 * STEPS + 2, "checkpoint": 1}
    (ddp,) = (own for own in report["group_calls"] if own["name"] == "gloo:all_reduce")
    assert (ddp["group"], ddp["datatype"], ddp["line"]) == (
        "default_pg",
        "float32",
        line("backward"),
    )
    assert ddp["bytes"] == 2 * STEPS * 4 * (32 * 64 + 64 + 64 + 1)
    assert [own["children"]["count"] for own in slow_loader.memory()["ranks"]] == [1, 1]
    # It has grown all through its import.
    assert {own["kind"] for own in slow_loader.memory()["findings"]} <= {"oversubscribed"}
    assert "MPI" not in slow_loader.prof("report", "--all").stdout


@pytest.mark.alone
def test_the_timeline_and_the_exports_have_the_collectives(slow_loader):
    timeline = slow_loader.timeline()
    posts = [own for own in timeline.find("gloo:all_reduce", 0) if "part" not in own.args]
    assert len(posts) == STEPS == len(timeline.find("training step", 1))
    numbers = [int(own.args["number"]) for own in posts]
    assert numbers == sorted(set(numbers)) and posts[0].args["datatype"] == "float32"
    assert {timeline.parent(own).name for own in timeline.find("waiting", 0)} >= {"gloo:all_reduce"}
    assert timeline.op_stats()["gloo.all_reduce"][0] == 4 * STEPS
    slow_loader.prof("merge", "--format", "sqlite", "-o", "run.sqlite")
    query = "SELECT count(*) FROM waits"
    assert sqlite3.connect(slow_loader.folder / "run.sqlite").execute(query).fetchone()[0] >= STEPS
    slow_loader.prof("merge", "--format", "otf2", "-o", "otf2")
    slow_loader.run("otf2-print", "--silent", "-Werror", *slow_loader.folder.glob("otf2/*.otf2"))


def test_the_overview_has_the_loading_and_the_waiting_for_it(slow_loader):
    step = mean_step(slow_loader.timeline().path)
    # One rank of two sleeps that long in its loader, and the other waits for it.
    assert min(step["infeedTimeMs"], step["deviceCollectivesTimeMs"]) > 0.4 * 1000 * DELAY
    parts = ("infeedTimeMs", "deviceCollectivesTimeMs", "deviceComputeTimeMs")
    assert sum(step[part] for part in parts) == pytest.approx(step["stepTimeMs"])


OPERATIONS = {"all_reduce": 14, "all_gather": 6, "send": 2, "recv": 2} | dict.fromkeys(
    ("broadcast", "reduce", "reduce_scatter", "gather", "scatter", "all_to_all", "barrier"), 3
)
BYTES = {"all_gather": 240, "broadcast": 40, "reduce_scatter": 360, "gather": 120, "scatter": 120}


def of_backend(report, backend, key="count"):
    pairs = ((name.split(":"), value) for name, value in by_name(report["calls"], key).items())
    return {operation: value for (own, operation), value in pairs if own == backend}


def test_every_operation_has_its_group_size_type_and_line(any_job):
    train(any_job, "operations", 3)
    report = any_job.report()
    assert_whole(report, matched=2)
    assert of_backend(report, "gloo") == OPERATIONS | {"monitored_barrier": 3}
    assert BYTES.items() < of_backend(report, "gloo", "bytes").items()
    assert matrix(report) == {(0, 1): (1, 40), (1, 2): (1, 40)}
    keys = ("group", "group_size", "count", "bytes", "datatype")
    by_line = {own["line"]: tuple(own[key] for key in keys) for own in report["group_calls"]}
    assert by_line[line("longs")] == ("default_pg", 3, 3, 72, "int64")
    assert by_line[line("pair")] == ("pair (group 1)", 2, 2, 80, "float32")
    waits = {(own["name"], own["line"]) for own in report["sites"] if own.get("awaits")}
    assert ("gloo:all_reduce", line("awaited")) in waits and line("posted") in by_line
    assert {name for name, _ in waits} == {f"gloo:{name}" for name in OPERATIONS}


def test_a_backend_that_only_enqueues_has_its_calls_and_no_waits(any_job):
    train(any_job, "enqueued", 3)
    report = any_job.report()
    assert_whole(report, matched=0)
    assert of_backend(report, "fake") == OPERATIONS | {"all_to_all": 6}
    assert BYTES.items() < of_backend(report, "fake", "bytes").items()
    assert report["waits"] == [] and report["ranks"][0]["wait_s"] is None


def test_fsdp_s_own_collectives_are_seen(any_job):
    train(any_job, "sharded", 2)
    report = any_job.report()
    assert of_backend(report, "gloo") == {"all_gather": 2 * STEPS, "reduce_scatter": 2 * STEPS}
    assert report["steps"]["count"] == STEPS and phases(report)["forward"] == 2 * STEPS


@pytest.mark.true_times
def test_a_single_process_that_waits_for_its_data(any_job):
    train(any_job, "alone", 0, env={"LIBPROF_TORCH": "ops"})
    report = any_job.report()
    first = report["findings"][0]
    assert (first["kind"], first["source"]["line"]) == ("data_loading", line("loader"))
    assert first["gain_s"] == pytest.approx(STEPS * DELAY, rel=0.15)
    assert report["efficiency"]["run_s"] == pytest.approx(STEPS * DELAY, rel=0.25)
    operators = by_name([own for own in report["regions"] if own["domain"] == "torch ops"])
    assert operators["aten::linear"] == 2 * STEPS and "aten::addmm" not in operators
    # With nothing to communicate, XProf's overview needs no stand-in for a GPU.
    timeline = any_job.timeline()
    step = mean_step(timeline.path)
    assert step["infeedTimeMs"] > 0.9 * 1000 * DELAY and set(timeline.op_stats()) == {"IDLE"}
    assert step["infeedTimeMs"] + step["hostComputeTimeMs"] == pytest.approx(step["stepTimeMs"])


@pytest.mark.true_times
def test_an_optimizer_s_closure_is_not_its_own_time(any_job):
    train(any_job, "closure", 0)
    report = any_job.report()
    assert report["steps"]["count"] == STEPS == phases(report)["optimizer"]
    assert phases(report, "time_s")["optimizer"] < STEPS * 0.01 / 4


@pytest.mark.true_times
def test_pauses_of_the_collector_that_move_between_the_ranks(any_job):
    train(any_job, "collecting", 2)
    first = any_job.report()["findings"][0]
    assert (first["kind"], first["ranks"], first["cause"]) == ("waiting", [0, 1], "gc")


@pytest.mark.true_times
def test_the_first_step_compiles(any_job):
    train(any_job, "compiling", 2)
    report = any_job.report()
    first = report["findings"][0]
    # If one rank compiles for much longer, it explains the warm-up, which is then left out.
    has_late_rank = any(finding["kind"] == "late_rank" for finding in report["findings"])
    assert first["kind"] == "warm_up" or (first["kind"] == "compilation" and has_late_rank)
    assert first["phase"] == "compilation"
    assert report["steps"]["count"] == STEPS and phases(report)["backward"] == 2 * STEPS


@pytest.mark.true_times
def test_a_healthy_job_accuses_nobody(any_job):
    train(any_job, "healthy", 2)
    kinds = {finding["kind"] for finding in any_job.report()["findings"]}
    assert not kinds & {"late_rank", "slow_rank", "data_loading", "outside_mpi", "serial_section"}


def test_workers_of_spawn_are_ranks(any_job):
    train(any_job, "sharded", 2, "spawn")
    report = any_job.report()
    assert_whole(report, matched=0)
    assert len(any_job.runs()) == 1 and report["run"]["ranks"] == 2 == len(report["ranks"])


def test_an_elastic_restart_is_a_run_of_its_own(any_job):
    any_job.run(*torchrun("--max-restarts", 1), SCRIPT, "restarted", env=PROFILED)
    failed, again = (any_job.report(run) for run in any_job.runs())
    assert not failed["run"]["complete"] and counts(failed)["gloo:barrier"] == 2
    assert again["run"]["complete"] and counts(again)["gloo:barrier"] == 4


@pytest.mark.skipif(sys.executable != PYTHON, reason="only the tests' own Python has mpi4py")
@pytest.mark.true_times
@pytest.mark.parametrize("launcher", ["mpirun", "shell"])
def test_mpi_and_gloo_in_one_process(any_job, launcher):
    """From the shell, each process is an MPI world of its own."""
    env = PROFILED | any_job.for_mpi4py()
    if launcher == "mpirun":
        any_job.run(*any_job.mpirun(2), PYTHON, SCRIPT, "with_mpi", env=env)
    else:
        one = f"WORLD_SIZE=2 {PYTHON} {SCRIPT} with_mpi"
        any_job.run("bash", "-c", f"RANK=0 {one} & RANK=1 {one}; wait", env=env)
    report = any_job.report()
    assert_whole(report, matched=1)
    assert (counts(report)["MPI_Barrier"], counts(report)["gloo:all_reduce"]) == (2, 2 * STEPS)
    assert matrix(report) == {(0, 1): (1, 4)}
    assert_the_loader_of_rank_1_is_first(report)


@pytest.mark.true_times
def test_what_autograds_thread_communicates_is_the_script_s(any_job):
    train(any_job, "device_thread", 2)
    report = any_job.report()
    assert_the_loader_of_rank_1_is_first(report)
    assert by_name(report["phases"], "wait_s")["backward"] > 0.75 * STEPS * DELAY
    assert phases(report)["forward"] == phases(report)["backward"] == 2 * STEPS


def test_a_thread_that_only_saves_is_in_no_phase(any_job):
    train(any_job, "saving_aside", 0)
    report = any_job.report()
    assert "checkpoint" not in phases(report) and report["steps"]["count"] == STEPS
    assert "checkpoint saving in the background" in any_job.prof("report", "--all").stdout


def test_the_program_sees_no_difference(any_job):
    """Its weights, its exceptions, a timeout, its profile, its compiler and its sitecustomize."""
    (any_job.folder / "sitecustomize.py").write_text("import sys\nsys.customised = True\n")
    env = LOOPBACK | {"PYTHONPATH": any_job.folder}
    bare = any_job.run(PYTHON, SCRIPT, "unharmed", 2, env=env)
    (any_job.folder / "meeting").unlink(missing_ok=True)
    traced = any_job.run(PROF, "run", "--", PYTHON, SCRIPT, "unharmed", 2, env=env)
    lines = sorted(traced.stdout.splitlines())
    assert lines == sorted(bare.stdout.splitlines()) and warnings_in(traced.stderr) == []
    assert {f"0 c10d::allreduce_ {STEPS}", "0 gloo:all_reduce True"} < set(lines)
    assert {"0 RuntimeError True", "1 True"} < set(lines)
    assert_whole(any_job.report(), matched=0)


def test_a_release_that_does_not_fit_keeps_its_ranks_samples_and_memory(any_job):
    older = (
        "import importlib.machinery, runpy\n"
        "execute = importlib.machinery.SourceFileLoader.exec_module\n"
        "def exec_module(loader, module):\n"
        "    execute(loader, module)\n"
        "    if module.__name__ == 'torch.version':\n"
        "        module.__version__ = '2.10.0'\n"
        "importlib.machinery.SourceFileLoader.exec_module = exec_module\n"
        f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    )
    done = any_job.run(PYTHON, "-c", older, "healthy", 2, env=PROFILED)
    (warning,) = warnings_in(done.stderr)
    report = any_job.report()
    assert "PyTorch 2.10.0 does not fit" in warning and "not fit" in report["run"]["warnings"][0]
    assert (report["run"]["ranks"], report["calls"], report["phases"]) == (2, [], [])
    assert all(own["states"]["blocked_s"] > 0 for own in report["ranks"])
    assert all(own["children"]["count"] == 1 for own in any_job.memory()["ranks"])


def test_an_import_alone_or_the_setting_leaves_no_trace(any_job):
    script = "import os, torch; torch.save(torch.ones(1), 'one.pt')"
    assert any_job.run(PYTHON, "-c", script, env={"LD_PRELOAD": LIBRARY}).stderr == ""
    script = "import torch; torch.ones(1, requires_grad=True).backward()"
    any_job.run(PYTHON, "-c", script, env={"LD_PRELOAD": LIBRARY, "LIBPROF_TORCH": "off"})
    assert not any_job.logs.exists()
