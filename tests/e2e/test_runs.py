"""`prof runs`, `prof compare` and `prof scaling`, on real runs."""

import csv
import io
import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest
from harness import LIBRARY, PROF, ROOT, USUAL_SAMPLES, Workspace, line_of, with_doubles
from stalls import shared_recording, true_times

TOOLS = Path(sys.executable).parent
AWKWARD = '=1+1, "é" <b>|*x*'
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]


def profile(job, name, percent, *options, ranks=2, scenario="solve"):
    command = [*job.mpirun(ranks), job.program("solver"), scenario, percent]
    job.prof("run", "--name", name, *options, "--", *command)


def commit(job):
    job.run(*GIT, "commit", "--allow-empty", "-m", "A change")
    return job.run("git", "rev-parse", "HEAD").stdout.strip()


@shared_recording
def recorded(folder):
    job = Workspace(folder, "mpich")
    job.run("git", "init", "-b", "trunk")
    commits = [commit(job)]
    profile(job, "before", 0, "--repeat", 3, "--warmup", 1, "--tag", "size=64")
    profile(job, "again", 0, "--repeat", 3, "--tag", "size=64")
    profile(job, "alone", 0, "--tag", "size=64", ranks=1)
    commits.append(commit(job))
    profile(job, "after", 20, "--repeat", 3, "--tag", "size=64")
    return job.logs, commits


@pytest.fixture
def store(recorded, any_job):
    shutil.copytree(recorded[0], any_job.logs, symlinks=True)
    return any_job


def result(job, *arguments, **options):
    return json.loads(job.prof(*arguments, "--json", **options).stdout)


def refusal(job, *arguments):
    return job.prof("compare", "--fail-above", "5%", *arguments, status=1).stderr


def runs(job, *arguments):
    return result(job, "runs", *arguments)["runs"]


def names(job, *arguments):
    return [run["name"] for run in runs(job, *arguments)]


def timings(run):
    return {timed["name"]: timed for timed in run["timings"]}


def test_runs_are_listed_with_what_nobody_asked_for(store, recorded):
    listed = runs(store)
    assert [run["name"] for run in listed] == 3 * ["before"] + 3 * ["again"] + ["alone"] + 3 * [
        "after"
    ]
    first = listed[0]
    assert (first["commit"], first["branch"], listed[-1]["commit"]) == (
        recorded[1][0],
        "trunk",
        recorded[1][1],
    )
    assert (first["ranks"], first["nodes"], first["gpus"], first["tags"]) == (
        2,
        1,
        0,
        {"size": "64"},
    )
    assert "MPICH" in first["mpi_library"] and any("libmpi" in name for name in first["libraries"])
    assert (first["xprof"], first["parts"]["kernels_s"]) == (None, None)
    parts = [first["parts"][f"{part}_s"] for part in ("compute", "waiting", "transfer", "gpu_wait")]
    assert sum(parts) == pytest.approx(first["time_s"])
    assert first["time_s"] == pytest.approx(store.report(first["trace"])["efficiency"]["run_s"])
    store.prof("merge", first["id"])
    assert list(Path(runs(store)[0]["xprof"]).glob("*.xplane.pb"))


@true_times
def test_timings_keep_the_first_apart_and_show_the_slow_rank(store):
    timed = timings(runs(store)[-1])
    assert set(timed) == {"run", "step", "iteration", "assemble", "solve", "exchange"}
    assemble, solve = timed["assemble"], timed["solve"]
    assert (assemble["count"], timed["step"]["count"]) == (6, 6)
    assert assemble["first_s"] > 0.09 > assemble["max_s"] >= assemble["mean_s"] >= assemble["min_s"]
    assert solve["slowest"]["rank"] == 1 and solve["imbalance"] > 1.04
    assert solve["ranks"][1]["mean_s"] > solve["mean_s"] > solve["ranks"][0]["mean_s"]
    assert "region solve" in store.prof("runs", "--run", "alone", "--timings").stdout


def test_each_gpu_has_the_time_of_what_a_region_launched(any_job):
    any_job.run(any_job.program("gpu"), "leak", env=with_doubles())
    (run,) = runs(any_job)
    (kernel,) = any_job.report()["gpu"]["kernels"]
    (device,) = timings(run)["scratch"]["devices"]
    assert (device["count"], run["gpus"]) == (80, 1)
    assert device["total_s"] == pytest.approx(kernel["time_s"])
    assert run["parts"]["kernels_s"] > 0 and run["peak_device_bytes"] == 296 << 20


def test_filters_and_new_labels(store, recorded):
    assert names(store, "--where", "ranks<2") == ["alone"]
    assert set(names(store, "--where", "name=alone", "--where", "name=after")) == {"alone", "after"}
    assert set(names(store, "--where", f"commit={recorded[1][1][:7]}")) == {"after"}
    assert "no run has the tag sise" in store.prof("runs", "--where", "sise=64", status=1).stderr
    assert "--run or --where" in store.prof("runs", "--tag", "a=b", status=2).stderr
    store.prof("runs", "--run", "alone", "--tag", "a=b", "--tag", "c=d", "--untag", "size")
    store.prof("runs", "--where", "a=b", "--name", "single", "--untag", "c")
    assert [(run["name"], run["tags"]) for run in runs(store, "--where", "size!=64")] == [
        ("single", {"a": "b"})
    ]
    assert result(store, "runs")["tags"]["size"] == {"64": 9}
    assert (
        "2048 bytes"
        in store.prof("runs", "--run", "single", "--tag", "a=" + 3000 * "b", status=1).stderr
    )


@true_times
def test_a_slow_region_is_caught_and_repeats_are_not(store):
    done = store.assert_check("before", "again", "after", "--json", is_slower=True)
    _, again, after = json.loads(done.stdout)["groups"]
    assert (again["regression"], after["regression"], after["place"]) == (False, True, 3)
    assert after["cause"]["region"] == "solve"
    assert (
        f"before MPI_Allreduce at solver.c:{line_of('solver.c', 'after the solve')} "
        in after["cause"]["site"]
    )
    parts = [part["difference"] for part in after["parts"].values() if isinstance(part, dict)]
    assert sum(parts) == pytest.approx(after["change"]["difference"])
    store.assert_check("before", "again", is_slower=False)
    store.assert_check("after", "before", is_slower=False)
    assert "the region solve" in " ".join(store.prof("compare", "before", "after").stdout.split())
    solve = result(store, "compare", "before", "after", "--region", "solve")["groups"][1]
    assert solve["change"]["relative"] == pytest.approx(0.2, abs=0.08)


@true_times
def test_a_check_that_cannot_be_made_never_passes(store):
    assert "has no baseline" in refusal(store)
    store.prof("runs", "--baseline", "before")
    store.assert_check(is_slower=True)
    store.assert_check("again", is_slower=False)
    assert "is the baseline itself" in refusal(store, "before")
    assert "has no time of sovle" in refusal(store, "--region", "sovle")
    assert "has no kernel time" in refusal(store, "--metric", "kernels")
    assert "names no run" in refusal(store, "missing")
    failing = [*store.mpirun(1), store.program("solver"), "fail"]
    done = store.prof("run", "--repeat", 3, "--", *failing, status=None)
    assert done.returncode != 0 and "stopped after launch 1 of 3" in done.stderr
    assert "state unfinished" in refusal(store)
    shutil.rmtree(runs(store)[0]["trace"])
    assert "the baseline's run" in refusal(store, "again")


@true_times
def test_a_check_judges_the_run_that_the_user_means(store):
    store.prof("runs", "--baseline", "before")
    assert "is the baseline itself" in refusal(store, "baseline", "before")
    store.prof("runs", "--run", "again", "--name", "after")
    assert "only the newest 3 count" in store.assert_check("after", is_slower=True).stderr
    launch = shlex.join(map(str, [*store.mpirun(1), store.program("halo")]))
    store.prof("run", "--", "sh", "-c", f"{launch}; exit 4", status=4)
    assert "state failed" in refusal(store)
    store.prof("run", "--stop", "0.01", "--", *shlex.split(launch))
    assert "has no time" in refusal(store)
    store.prof("run", "--", "sh", "-c", f"{launch}; {launch} other")
    assert "ran different jobs" in refusal(store)
    newest = Path(runs(store)[-1]["trace"])
    for path in newest.iterdir():
        path.unlink()
    (newest / "summary.json").write_text("")
    assert "cannot be read" in refusal(store, "after")


@true_times
def test_a_trend_over_commits(store, recorded):
    (trend,) = result(store, "compare", "--trend", "before", "after")["trends"]
    assert [point["commit"] for point in trend["points"]] == recorded[1]
    assert trend["points"][1]["change"]["relative"] > 0.05


@true_times
def test_summaries_serve_without_traces_and_listing_reads_none(store):
    before = runs(store)
    for path in store.logs.glob("runs/*/rank-*"):
        if path.parent.name != before[0]["id"]:
            path.unlink()
    assert [run["timings"] for run in runs(store)] == [run["timings"] for run in before]
    assert f"{before[-1]['id']} were removed" in store.prof("report", status=1).stderr
    store.assert_check("before", "after", is_slower=True)
    for number in range(1000):
        folder = store.folder / "many" / "runs" / f"copy-{number}"
        folder.mkdir(parents=True)
        shutil.copy(Path(before[0]["trace"]) / "summary.json", folder)
        (folder / "rank-0.trace.pb").write_text("Reading this would give a warning.")
    done = store.prof("runs", "many", store.logs, store.logs)
    assert (done.stdout.splitlines()[0], done.stderr) == ("1,010 runs", "")


def test_damaged_and_newer_files_are_named(store):
    newest = runs(store)[-1]
    summary = Path(newest["trace"]) / "summary.json"
    summary.write_text("{")
    assert "summary.json is damaged" in store.prof("runs").stderr
    assert runs(store)[-1] == newest
    summary.write_text('{"format_version": 2}')
    store.prof("runs", "--baseline", "before")
    assert "summary.json is of format version 2" in refusal(store)


def test_jobs_write_side_by_side_and_a_running_one_is_not_summarised(any_job):
    command = [*any_job.mpirun(1), any_job.program("solver"), "solve", 0]
    with any_job.start(PROF, "run", "--name", "one", "--repeat", 2, "--", *command) as one:
        any_job.run(
            *command,
            env={"LD_PRELOAD": LIBRARY, "LIBPROF_NAME": "two", "LIBPROF_TAGS": r"a=b\,c,d=e"},
        )
        assert one.wait() == 0
    assert sorted(names(any_job)) == ["one", "one", "two"]
    assert runs(any_job, "--run", "two")[0]["tags"] == {"a": "b,c", "d": "e"}
    with any_job.running(1, "memory", "plateau"):
        live = runs(any_job)[-1]
        assert (live["state"], live["time_s"]) == ("running", None)
        assert not (any_job.folder / live["trace"] / "summary.json").exists()


def test_a_command_with_no_mpi_has_a_time(any_job):
    any_job.prof("run", "--", "sleep", "0.3")
    assert runs(any_job)[0]["time_s"] >= 0.29


@true_times
def test_lost_efficiency_adds_up(store):
    (curve,) = result(store, "scaling", "--weak", "--where", "name=alone", "--where", "name=after")[
        "curves"
    ]
    one, two = curve["points"]
    assert (one["x"], one["efficiency"], two["x"], two["value"]["count"]) == (1, 1, 2, 3)
    assert two["efficiency"] == pytest.approx(one["value"]["mean"] / two["value"]["mean"])
    assert sum(two["lost"].values()) == pytest.approx(1 - two["efficiency"])
    assert two["lost"]["imbalance"] > 0.03 and "MPI_Allreduce" in curve["growing"][0]["site"]
    split = two["lost_communication"]
    assert split["serialisation"] + split["transfer"] == pytest.approx(two["lost"]["communication"])


def test_what_summary_mode_did_not_see_is_not_known(store):
    profile(store, "totals", 0, "--mode", "summary", "--tag", "size=64", scenario="many")
    (run,) = runs(store, "--run", "totals")
    assert (run["parts"]["waiting_s"], run["parts"]["transfer_s"]) == (None, None)
    assert "summary mode" in run["parts"]["waiting_unavailable"] and run["mpi_s"] > 0
    compared = result(store, "compare", "before", "totals", "--metric", "transfer")
    assert compared["metric"]["name"] == "mpi" and "not known" in " ".join(compared["warnings"])
    assert "not known" in store.prof("compare", "before", "totals").stdout
    totals = compared["groups"][1]
    assert {(site["part"], site["critical_s"]) for site in totals["sites"]} == {("mpi", None)}
    study = ["scaling", "--weak", "--where", "name=alone", "--where", "name=totals"]
    point = result(store, *study)["curves"][0]["points"][1]
    assert point["lost"] and point["lost_communication"] is None
    assert "summary mode" in point["lost_communication_unavailable"]
    row = list(csv.DictReader(io.StringIO(store.prof(*study, "--csv", "-").stdout)))[1]
    assert row["lost_communication"] and row["lost_serialisation"] == row["lost_transfer"] == ""


def python_run(job, name, env, text):
    script = "import time\nfrom mpi4py import MPI\nworld = MPI.COMM_WORLD\n" + dedent(text)
    (job.folder / "app.py").write_text(script)
    job.prof("run", "--name", name, "--", *job.mpirun(2), sys.executable, "app.py", env=env)


@true_times
def test_time_does_not_move_between_the_lines_that_follow_the_same_work(any_job):
    env = any_job.for_mpi4py()
    text = """
        for step in range(30):
            time.sleep(0.012 if world.rank == {} else 0.01)
            if world.rank == 0:
                world.Send(b"x", 1)
                world.Recv(bytearray(1), 1)
            else:
                world.Recv(bytearray(1), 0)
                world.Send(b"x", 0)
        """
    for slow in (0, 1):
        python_run(any_job, f"slow{slow}", env, text.format(slow))
    sites = result(any_job, "compare", "slow0", "slow1")["groups"][1]["sites"]
    (work,) = (site for site in sites if site["part"] == "compute" and site["after_s"] > 0.05)
    assert work["after_s"] == pytest.approx(work["before_s"], rel=0.1)
    assert abs(work["critical_s"]) < 0.05


@true_times
def test_sleeps_between_polls_are_waiting(any_job):
    text = """
        for step in range(30):
            time.sleep(0.02 if world.rank == 0 else 0)
            request = world.Ibarrier()
            while not request.Test():
                time.sleep(0.001)
        """
    python_run(any_job, "polls", any_job.for_mpi4py() | USUAL_SAMPLES, text)
    (run,) = runs(any_job)
    assert run["parts"]["waiting_s"] == pytest.approx(0.3, rel=0.2)
    # Python's own start and end are in it too. With the sleeps it would be over 0.6.
    assert 0.24 < run["parts"]["compute_s"] < 0.5


def test_tags_stay_text_in_every_output(store, browser):
    store.prof(
        "runs",
        "--run",
        "before",
        "--run",
        "alone",
        "--tag",
        f"backend={AWKWARD}",
        "--name",
        AWKWARD,
    )
    options = ["--series", "name", "--where", f"backend={AWKWARD}"]
    done = store.prof(
        "scaling", *options, "--csv", "--plot", "s.svg", "--html", "s.html", "--jhp-csv", "j.csv"
    )
    assert {row["series"] for row in csv.DictReader(io.StringIO(done.stdout))} == {"'" + AWKWARD}
    assert AWKWARD in "".join(ElementTree.parse(store.folder / "s.svg").getroot().itertext())
    assert (
        result(store, "scaling", "j.csv", "--series", "backend")["curves"][0]["label"]
        == f"backend={AWKWARD}"
    )
    markdown = store.prof("compare", "after", AWKWARD, "--markdown", "--html", "c.html").stdout
    assert r'=1+1, "é" \<b\>\|\*x\* |' in markdown
    store.prof("compare", "--trend", "--html", "t.html")
    for name in "s.html", "c.html", "t.html":
        page = browser.new_page()
        page.goto((store.folder / name).as_uri())
        assert AWKWARD in page.inner_text("body") and page.locator("b").count() == 0
        assert page.locator("svg").bounding_box()["height"] > 200


@pytest.mark.unsanitized
def test_the_real_jhp_plots_our_csv(store):
    ours = result(
        store,
        "scaling",
        "--where",
        "name!=after",
        "--where",
        "name!=again",
        "--region",
        "solve",
        "--jhp-csv",
        "ours.csv",
    )
    back = result(store, "scaling", "ours.csv")
    assert back["curves"][0]["points"][1]["efficiency"] == pytest.approx(
        ours["curves"][0]["points"][1]["efficiency"], rel=1e-4
    )
    plot = ["plot", "-f", "ours.csv", "-sc", "data", "-pt", "mean_time", "-o", "jhp.svg"]
    store.run(TOOLS / "jhp", *plot, env={"MPLBACKEND": "Agg"})
    assert "ours-solve-mean_time-float32-MPI" in (store.folder / "jhp.svg").read_text()


@pytest.mark.unsanitized
@true_times
def test_the_real_calibrax_flags_the_regression(store):
    store.prof("runs", "--baseline", "before")
    store.prof("runs", "--calibrax", "theirs")
    done = store.run(TOOLS / "calibrax", "check", "--data", "theirs", status=1)
    flagged = re.search(r"time_s on solver/solve: \+([\d.]+)%", done.stdout)
    assert float(flagged[1]) == pytest.approx(20, abs=12)
    store.prof("runs", "--run", "before", "--calibrax", "same")
    store.run(TOOLS / "calibrax", "check", "--data", "same")
    (store.folder / "same" / "baselines" / "main.json").write_text("{}")
    assert "did not write it" in store.prof("runs", "--calibrax", "same", status=1).stderr


@pytest.mark.unsanitized
def test_the_real_calibrax_finds_each_repeats_trace(store):
    first, gone, last = (store.logs / "runs" / run["id"] for run in runs(store, "--run", "before"))
    for path in gone.glob("rank-*"):
        path.unlink()
    store.prof("runs", "--calibrax", "theirs")
    manual = (ROOT / "docs/reference/runs.md").read_text()
    script = re.search(r"```python\n(.*?)```", manual, re.S)[1]
    script = script.replace("store.latest()", f"store.load('{first.name}')")
    done = store.run(sys.executable, "-c", f"{script}\nprint(*run.metadata['missing_traces'])")
    assert done.stdout.splitlines() == [f"{first.name} {first}", f"{first.name} {last}", gone.name]
    assert last.name in store.prof("merge", last).stdout
