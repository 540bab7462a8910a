"""`import libprof` inside a job: regions, pauses and JAX's compilations."""

import csv
import functools
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import libprof
import pytest
from harness import (
    DOUBLES,
    LIBRARY,
    PROGRAMS,
    USUAL_SAMPLES,
    by_name,
    counts,
    sampled_functions,
    warnings_in,
    with_doubles,
)
from timeline import mean_step

MIB = 1 << 20
TRACED = {"LD_PRELOAD": LIBRARY}
SIZES = ["code_bytes", "argument_bytes", "output_bytes", "temp_bytes"]
pytestmark = pytest.mark.filterwarnings("ignore::libprof.TraceWarning")
traced_or_not = pytest.mark.parametrize("env", [{}, TRACED], ids=["bare", "traced"])


def script(job, *arguments, env=TRACED, launcher=(), python=sys.executable):
    """What each process printed. Any warning of Python's is an error."""
    command = [*launcher, python, "-W", "error::DeprecationWarning:__main__"]
    done = job.run(*command, PROGRAMS / "scripted.py", *arguments, env=env)
    assert warnings_in(done.stderr) == [] and "Warning" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def about(mib):
    return pytest.approx(mib * MIB, abs=5 * MIB)


@pytest.mark.unsanitized
@traced_or_not
@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_a_region_has_its_own_peak_and_leaves_the_processs_alone(any_job, env, version):
    (told,) = script(any_job, "measure", env=env, python=any_job.python(version))
    added = {name: told[name]["peak_added_bytes"] for name in ("high", "low", "none", "outer")}
    assert added == {"high": about(300), "low": about(100), "none": about(0), "outer": about(150)}
    assert (told["low"]["kept_bytes"], told["outer"]["kept_bytes"]) == (about(0), about(50))
    assert told["own_peak"] == about(told["high"]["peak_bytes"] / MIB)
    assert (told["inner"]["peak_bytes"], told["inner"]["peak_unavailable"]) == (
        None,
        "`memory` is False",
    )
    assert 0.2 <= told["inner"]["time_s"] < told["outer"]["time_s"]
    assert (told["threads"], told["modules"]) == (1, [])
    if not env:
        assert told["run"] is None and not any_job.logs.exists()
        return
    (folder,) = any_job.runs()
    assert told["run"] == {"trace_dir": str(folder), "run_id": folder.name}
    run = libprof.open(folder)
    ranges = run.ranges.set_index("name")
    for name in "high", "low", "none", "outer", "inner":
        # The range lies around the time that the region gives.
        assert told[name]["time_s"] <= 1.01 * (ranges.end_s[name] - ranges.begin_s[name])
    assert ranges.begin_s["outer"] < ranges.begin_s["inner"] < ranges.end_s["outer"]
    assert run.samples.thread.nunique() == 1


def test_a_decorator_covers_recursion_threads_generators_and_coroutines(any_job):
    (told,) = script(any_job, "decorate")
    assert told["results"] == [2, [1], [0.05, 0.1]]
    assert told["descend"]["count"] == 11 and told["descend"]["time_s"] >= 0.03
    assert min(told["shared"]) >= 0.1
    assert told["produce"]["time_s"] >= 0.04 and told["serve"]["total_s"] >= 0.15
    assert libprof.open(any_job.logs).ranges["name"].value_counts().to_dict() == {
        "recursive": 11,
        "shared": 2,
        "</b> caf\u00e9": 2,
        "decorate.<locals>.produce": 1,
    }


@pytest.mark.unsanitized
@traced_or_not
def test_a_forked_child_measures_itself_and_python_does_not_warn_of_threads(any_job, env):
    child, parent = script(any_job, "fork", env=env, python=any_job.python("3.13"))
    assert child["is_child"] and child["inner"]["peak_added_bytes"] == about(100)
    assert child["outer"]["peak_bytes"] is None and "forked" in child["outer"]["peak_unavailable"]
    assert parent["outer"]["peak_added_bytes"] == about(0)


@pytest.mark.unsanitized
def test_an_exception_passes_and_the_device_is_not_waited_for():
    waits = []
    with pytest.raises(KeyError), libprof.region("failing", lambda: waits.append(1)) as region:
        raise KeyError
    assert (waits, region.count, region.peak_device_bytes) == ([1], 1, None)
    with libprof.region("lazy", sync=lambda: waits.append(result)):
        result = 2
    assert waits == [1, 2]
    for name, sync in ("", None), (3, None), ("called", 0):
        with pytest.raises(TypeError):
            libprof.region(name, sync)


@pytest.mark.unsanitized
def test_what_is_decorated_stays_what_it_was():
    region = libprof.region("method")

    class Solver:
        twice = region(staticmethod(lambda x: 2 * x))
        own_class = region(classmethod(lambda cls: cls))
        size = region(property(lambda _: 3))
        cached = region(functools.lru_cache(lambda _, x: x))

    solver = Solver()
    assert (solver.twice(2), solver.own_class(), solver.size) == (4, Solver, 3)
    assert (solver.cached(1), solver.cached(1), Solver.cached.cache_info().hits) == (1, 1, 1)
    assert region.count == 5
    with pytest.raises(TypeError, match="decorate its method"):
        region(Solver)
    waits = []
    timed = libprof.region(functools.partial(pow, 2), sync=lambda: waits.append(1), memory=False)
    assert (timed(3), timed.region.name, timed.region.peak_bytes, waits) == (8, "pow", None, [1, 1])


@pytest.mark.unsanitized
def test_a_pytorch_that_cannot_say_whether_it_compiles(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.compiler", SimpleNamespace())
    with libprof.region("old") as region:
        assert region.time_s is None
    assert region.count == 1


@pytest.mark.unsanitized
def test_a_frameworks_peak_is_given_only_where_it_is_known(monkeypatch):
    stats = {"bytes_in_use": 10, "peak_bytes_in_use": 50}
    gpu = SimpleNamespace(memory_stats=lambda: stats)
    bridge = SimpleNamespace(_backends={"double": SimpleNamespace(local_devices=lambda: [gpu])})
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", bridge)
    region = libprof.region("step", sync=lambda: None)
    with region:
        stats["peak_bytes_in_use"] = 80
    assert (region.peak_device_bytes, region.peak_device_unavailable) == (80, None)
    with region:
        stats["bytes_in_use"] = 20
    assert region.peak_device_bytes is None and "80 bytes" in region.peak_device_unavailable
    with region:
        del stats["bytes_in_use"]
    assert region.peak_device_bytes is None and "does not tell" in region.peak_device_unavailable


def assert_only_the_middle_is_traced(job, ranks):
    run = libprof.open(job.logs)
    assert run.ranges["name"].value_counts().to_dict() == {
        "traced": 10 * ranks,
        "paused by libprof.pause()": 2 * ranks,
    }
    report = job.report()
    (warning,) = report["run"]["warnings"]
    assert warning.startswith("libprof.pause() left out a part of rank")
    assert report["run"]["complete"] and report["run"]["analysed_share"] < 0.5
    (summary,) = json.loads(job.prof("runs", "--json").stdout)["runs"]
    assert [own["name"] for own in summary["timings"] if own["kind"] == "region"] == ["traced"]
    assert summary["notes"] == ["its pauses are left out"]
    assert "spin" in sampled_functions(report)
    for pause in run.ranges[run.ranges.domain == "libprof"].fillna({"end_s": 1e9}).itertuples():
        own = run.samples[(run.samples["rank"] == pause.rank) & run.samples.function.notna()]
        assert not own.at_s.between(pause.begin_s + 0.01, pause.end_s - 0.01).any()
    return report


def test_a_pause_leaves_out_ranges_and_samples(any_job):
    assert script(any_job, "narrow", env={}) == [None]
    script(any_job, "narrow", env=TRACED | USUAL_SAMPLES)
    assert_only_the_middle_is_traced(any_job, 1)


def test_a_pause_leaves_out_mpis_calls_and_each_rank_knows_the_run(job):
    env = TRACED | USUAL_SAMPLES | job.for_mpi4py()
    told = script(job, "narrow", "mpi", env=env, launcher=job.mpirun(2))
    (folder,) = job.runs()
    assert sorted((own["rank"], own["run_id"]) for own in told) == [
        (rank, folder.name) for rank in (0, 1)
    ]
    report = assert_only_the_middle_is_traced(job, 2)
    assert counts(report)["MPI_Barrier"] == 20 and report["run"]["paused_events"] >= 2 * 40


def test_waiting_for_a_paused_rank_is_not_called_moving_data(any_job):
    script(any_job, "pause_one", env=TRACED | any_job.for_mpi4py(), launcher=any_job.mpirun(2))
    text = " ".join(any_job.prof("report").stdout.split())
    assert "waiting for ranks that were not traced" in text and "without waiting" not in text


@pytest.mark.unsanitized
@pytest.mark.true_times
def test_steps_waits_and_gains_leave_out_the_pauses_of_any_rank(any_job):
    script(any_job, "checkpoint", env=TRACED | any_job.for_mpi4py(), launcher=any_job.mpirun(2))
    run = libprof.open(any_job.logs)
    report = run.report()
    assert report["steps"]["count"] == 10
    assert report["steps"]["median_s"] == pytest.approx(0.04, rel=0.1)
    assert [rank["wait_s"] for rank in report["ranks"]] == pytest.approx([0.2, 0], abs=0.04)
    # Python's imports and its end are in the run too, and vary. The pauses would add 1 s.
    calls = run.calls.groupby("name")
    whole_s = calls.begin_s.max()["MPI_Finalize"] - calls.end_s.min()["MPI_Init_thread"]
    assert report["efficiency"]["run_s"] == pytest.approx(whole_s - 1, abs=0.04)
    assert report["ranks"][1]["states"]["blocked_s"] == pytest.approx(0.4, rel=0.15)
    assert report["findings"][0]["gain_s"] == pytest.approx(0.1, rel=0.2)
    told = run.whatif(speedup={"solve": 2})
    assert told["measured_s"] - told["predicted_s"] == pytest.approx(0.2, rel=0.1)
    step = mean_step(any_job.timeline().path)
    assert [step["deviceComputeTimeMs"], step["deviceCollectivesTimeMs"]] == pytest.approx(
        [30, 10], abs=3
    )
    (summary,) = libprof.runs(any_job.logs).timings
    (step,) = (own for own in summary if (own["kind"], own["name"]) == ("region", "step"))
    assert step["ranks"][0]["mean_s"] == pytest.approx(0.04, rel=0.1)


def test_a_pause_that_is_only_in_the_totals_is_left_out_too(any_job):
    env = TRACED | {"LIBPROF_MODE": "summary"} | any_job.for_mpi4py()
    script(any_job, "overflow", env=env, launcher=any_job.mpirun(1))
    run = libprof.open(any_job.logs)
    report = run.report()
    assert "paused by libprof.pause()" not in set(run.ranges["name"])
    assert any("libprof.pause()" in warning for warning in report["run"]["warnings"])
    assert by_name(report["regions"])["work"] == 150_000
    assert report["ranks"][0]["wall_s"] < report["ranks"][0]["lifetime_s"] - 1


@pytest.mark.unsanitized
def test_a_loaders_worker_has_its_regions_and_is_no_rank(any_job):
    script(any_job, "load")
    report = any_job.report()
    rank, worker = report["ranks"]
    assert (report["run"]["ranks"], worker["child_of"], worker["compute_s"]) == (1, 0, None)
    assert by_name(report["regions"])["item"] == 12 and rank["compute_s"] > 0.2
    assert report["efficiency"]["load_balance"] == 1


def test_a_region_waits_for_the_gpu_and_a_pause_stops_its_trace(any_job):
    (times,) = script(any_job, "launch", DOUBLES / "libcuda.so.1", env=with_doubles())
    assert min(times) >= 0.09
    kernels = libprof.open(any_job.logs).kernels
    assert dict(zip(kernels["name"], kernels.op)) == {"first": "in first", "last": "in last"}
    assert "libprof.pause() paused the GPU trace" in any_job.prof("report").stderr


@pytest.mark.unsanitized
def test_a_region_does_not_break_the_graph_of_torch_compile(any_job):
    assert script(any_job, "compile_with_torch", env={}) == [[1, 0, 1]]


def test_the_four_sizes_are_those_of_the_real_jhp(any_job):
    env = TRACED | {"JAX_PLATFORMS": "cpu", "MPLBACKEND": "Agg"}
    (told,) = script(any_job, "compile_with_jax", env=env)
    assert (told["compilations"], told["count"], told["is_same"]) == (1, 5, True)
    ((*_, code, arguments, output, temporaries),) = csv.reader(
        (any_job.folder / "theirs.csv").read_text().splitlines()
    )
    theirs = [code, arguments, output, temporaries]
    assert (arguments, output) == (str(128 * 128 * 4), str(128 * 4)) and int(temporaries) > 0
    assert [str(told[size]) for size in SIZES] == theirs

    printed = any_job.prof("scaling", "--jhp-csv", "-").stdout
    rows = {row[0]: row for row in csv.reader(printed.splitlines())}
    assert rows.pop("solve")[15:] == theirs
    assert rows and all(row[15:] == 4 * ["N/A"] for row in rows.values())
    (again,) = csv.reader([any_job.prof("scaling", "theirs.csv", "--jhp-csv", "-").stdout])
    assert again[15:] == theirs
    (run,) = json.loads(any_job.prof("runs", "--json").stdout)["runs"]
    first_s = by_name(run["timings"], "first_s")["solve"]
    (compiled,) = (own["compilation"] for own in run["timings"] if "compilation" in own)
    assert compiled == {key: told[key] for key in ("time_s", *SIZES)}
    (jit_ms,) = (float(row[9]) for row in csv.reader(printed.splitlines()) if row[0] == "solve")
    assert jit_ms == pytest.approx(1000 * (told["time_s"] + first_s), abs=1e-3)

    ((_, kept),) = libprof.open(any_job.logs).compilations.iterrows()
    assert [str(kept[size]) for size in SIZES] == theirs and "tanh" in told["jaxpr"]
    for kind in "jaxpr", "stablehlo", "hlo":
        assert Path(kept[f"{kind}_file"]).read_text() == told[kind]

    entry = Path(kept.hlo_file).with_suffix(".json")
    entry.write_text(entry.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(libprof.Error, match="format version 2"):
        _ = libprof.open(any_job.logs).compilations
    entry.write_text("{")
    with pytest.warns(libprof.TraceWarning, match="is damaged"):
        assert libprof.open(any_job.logs).compilations.empty
