"""`libprof.open`: frames, reports and the list of runs, also in a real notebook."""

import json
import shutil
import sqlite3

import libprof
import nbclient
import nbformat
import pandas
import pytest
from harness import LIBRARY, PROF, ROOT, counts, simulate, with_doubles
from playwright.sync_api import expect

TABLES = {
    name: name
    for name in [
        "calls",
        "messages",
        "waits",
        "kernels",
        "ranges",
        "cuda_calls",
        "sites",
        "communicators",
        "ranks",
    ]
} | {"samples": "stack_samples", "memory": "samples", "gpu_memory": "gpu_samples"}
pytestmark = pytest.mark.filterwarnings("error::libprof.TraceWarning")


def rows_of(frame):
    return [
        tuple(None if pandas.isna(value) else value for value in row)
        for row in frame.itertuples(index=False)
    ]


def assert_same_as_sqlite(job, run, *options):
    job.prof("merge", "--format", "sqlite", "-o", "run.sqlite", *options)
    database = sqlite3.connect(job.folder / "run.sqlite")
    for name, table in TABLES.items():
        frame, cursor = getattr(run, name), database.execute(f"SELECT * FROM {table}")
        assert list(frame.columns) == [column[0] for column in cursor.description]
        assert rows_of(frame) == cursor.fetchall(), name


def test_the_frames_are_sqlites_tables_and_agree_with_the_report(any_job):
    any_job.launch(4, "messages", "wildcards")
    run = libprof.open(any_job.logs)
    assert_same_as_sqlite(any_job, run)
    report = run.report()
    assert report == any_job.report() and run.id == report["run"]["id"]
    assert run.calls.groupby("name", observed=True)["count"].sum().to_dict() == counts(report)
    assert run.messages.matched.sum() == report["messages"]["matched"] > 0
    assert run.calls["name"].sort_values().tolist() == sorted(run.calls["name"])
    assert run.calls[run.calls["name"] == "MPI_Init"].peer.isna().all()
    assert run.kernels.empty and not run.waits.empty and not run.memory.empty
    run.calls.loc[0, "time_s"] = 1


def test_the_frames_of_a_gpu(any_job):
    any_job.launch(2, "gpu", "mpi", "halo", env=with_doubles())
    run = libprof.open(any_job.logs)
    assert_same_as_sqlite(any_job, run)
    assert set(run.kernels.kind) >= {"kernel"} and not run.cuda_calls.empty


def test_a_part_of_a_run_that_takes_many_batches(any_job):
    whole = libprof.open(simulate(any_job, 8, 1000))
    calls = whole.calls
    begin, end = (round(calls.begin_s.quantile(share), 6) for share in (0.4, 0.6))
    part = whole.narrow(ranks=[5, 1, 2, 3]).narrow(window=(begin, end))
    inside = calls["rank"].isin([1, 2, 3, 5]) & (calls.end_s >= begin) & (calls.begin_s <= end)
    assert len(calls) > 80_000 and rows_of(part.calls) == rows_of(calls[inside]) != []
    options = ["--ranks", "1-3,5", "--window", f"{begin}:{end}"]
    assert_same_as_sqlite(any_job, part, *options)
    assert part.report() == any_job.report(*options)
    assert eval(repr(part)).report() == part.report()
    assert set(whole.narrow(ranks=calls["rank"].max()).calls["rank"]) == {7}
    assert len(whole.narrow(ranks=range(100_000), window=(None, 1e3)).calls) == len(calls)


def test_predictions_are_those_of_prof_whatif(any_job):
    any_job.launch(2, "halo")
    run = libprof.open(any_job.logs)
    for keywords, options in [
        ({"balance": True}, "--balance"),
        ({"speedup": {"main": 2}, "latency": 5e-6}, "--speedup main=2 --latency +5us"),
        ({"like_the_others": 0, "network": "ideal"}, "--like-the-others 0 --network ideal"),
    ]:
        printed = any_job.prof("whatif", "--json", *options.split()).stdout
        assert run.whatif(**keywords) == json.loads(printed)


def test_runs_are_listed_and_opened_by_name_and_stay_the_same(any_job, monkeypatch):
    logs = any_job.folder / "-caf\u00e9 runs"
    monkeypatch.setenv("LIBPROF_DIR", str(logs))
    monkeypatch.chdir(any_job.folder)
    opened = []
    for name, ranks in ("small", 1), ("large", 2):
        command = [*any_job.mpirun(ranks), any_job.program("halo")]
        options = ["--name", name, "--tag", f"grid={ranks}x1"]
        any_job.run(PROF, "run", *options, "--", *command, env={"LIBPROF_DIR": logs})
        opened.append(libprof.open())
    assert [len(run.ranks) for run in opened] == [1, 2]
    assert libprof.open("small").id == opened[0].id and libprof.open(logs.name).id == opened[1].id
    runs = libprof.runs(logs.name)
    assert rows_of(runs[["id", "name", "ranks", "tag_grid"]]) == [
        (opened[0].id, "small", 1, "1x1"),
        (opened[1].id, "large", 2, "2x1"),
    ]
    assert (runs.compute_s <= runs.time_s * 1.001).all() and runs.start.is_monotonic_increasing
    assert list(libprof.runs(where={"grid": "2x1"})["name"]) == ["large"]
    assert libprof.runs(where={"grid": "9x9"}).time_s.empty


def test_a_mistake_raises_its_cause_and_a_missing_rank_is_warned_of(any_job):
    with pytest.raises(libprof.Error, match="nowhere does not exist. Profile a program first"):
        libprof.open(any_job.folder / "nowhere")
    run = libprof.open(simulate(any_job, 4, 10))
    for ask, cause in [
        (lambda: run.narrow(ranks=9).calls, "The run has ranks 0 to 3"),
        (lambda: run.narrow(ranks=[]).calls, "`ranks` is empty"),
        (lambda: run.narrow(window=(900, None)).waits, "after the run has ended"),
        (lambda: run.narrow(window=(2, 1)).report(), "is not BEGIN:END"),
        (lambda: run.report(region="--all"), "names no NVTX range"),
        (lambda: run.narrow(window=(-1, None)).calls, "is not BEGIN:END.*1.5:$"),
        (lambda: run.narrow(window=0.5), "`window` is two times"),
        (lambda: libprof.open(libprof.current_run()), "not traced"),
        (run.whatif, "name a change"),
        (lambda: run.narrow(ranks=0).whatif(balance=True), "is of all ranks"),
    ]:
        with pytest.raises(libprof.Error, match=cause):
            ask()
    (run.folders[0] / "rank-2.trace.pb").unlink()
    with pytest.warns(libprof.TraceWarning, match="^rank 2 left no usable trace"):
        assert set(run.calls["rank"]) == {0, 1, 3}
    # It has been told.
    assert len(run.ranks) == 3


@pytest.mark.unsanitized
def test_the_notebook_goes_from_a_run_to_a_plot_and_a_prediction(any_job, browser):
    program = shutil.copy(any_job.program("halo"), any_job.folder / '"><b>halo')
    any_job.run(*any_job.mpirun(2), program, env={"LD_PRELOAD": LIBRARY})
    notebook = nbformat.read(ROOT / "docs/examples/notebook.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": any_job.folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.data for output in outputs if "data" in output]
    assert sum("image/png" in data for data in shown) == 2
    told = json.loads(any_job.prof("whatif", "--balance", "--json").stdout)
    assert f"balanced: {told['predicted_s']:.4f} s" in outputs[-1].text

    (frame,) = (data["text/html"] for data in shown if "iframe" in data.get("text/html", ""))
    page = browser.new_page()
    page.set_content(frame)
    expect(page.frame_locator("iframe").locator("h1")).to_have_text(str(program))
    expect(page.frame_locator("iframe").get_by_text("parallel efficiency").first).to_be_visible()
    assert page.locator("b").count() == 0
    page.close()
