"""What Perfetto's UI, ViTE and OTF2's Python bindings show of the exports."""

import re
import shutil
from collections import Counter, defaultdict
from xml.etree import ElementTree

import pytest
from harness import ROOT, Workspace, line_of, needs_perf, simulate
from perfetto_ui import PerfettoUi
from test_exports import Perfetto, export

SVG = "{http://www.w3.org/2000/svg}"
REGION = f"parallel hybrid.c:{line_of('hybrid.c', 'region')} in Relax"
SLICES = "SELECT t.name AS track, s.name, ts, ts + dur FROM slice s JOIN track t ON t.id = track_id"


@pytest.fixture(scope="module")
def ui(browser):
    return PerfettoUi(browser)


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    needs_perf()
    job = Workspace(tmp_path_factory.mktemp("hybrid"), "mpich")
    job.launch(2, job.compile("mpicc.mpich", "hybrid.c", "hybrid", "-fopenmp"))
    return job


def stored(job, name):
    shutil.unpack_archive(ROOT / "tests" / "formats" / f"{name}.tar.xz", job.logs / "runs")


def show(ui, job, *options):
    """Opens the export, and requires that the trace processor has all that the file holds."""
    path = export(job, "perfetto", *options)
    ui.open(path)
    assert ui.query("SELECT name FROM stats WHERE value != 0 AND severity != 'info'") == []
    trace = Perfetto(path)
    assert Counter(ui.query(SLICES)) == Counter(own[:4] for own in trace.slices)
    flows = ui.query(
        "SELECT a.ts AS sent, b.ts FROM flow JOIN slice a ON a.id = slice_out "
        "JOIN slice b ON b.id = slice_in"
    )
    assert Counter(flows) == Counter((own["from"], own["to"]) for own in trace.flows.values())
    counters = defaultdict(list)
    for name, unit, value in ui.query(
        "SELECT name, unit, value FROM counter JOIN counter_track t ON t.id = track_id ORDER BY ts"
    ):
        counters[name, unit].append(value)
    assert counters == trace.counters
    return trace


@pytest.mark.unsanitized
def test_perfetto_shows_the_ranks_in_order_and_the_manuals_query_runs(ui, any_job):
    simulate(any_job, 12, 20)
    assert len(show(ui, any_job).flows) == any_job.report()["messages"]["matched"] > 0
    assert list(ui.groups()) == ["whole run", *(f"rank {rank}" for rank in range(12))]
    (query,) = re.findall(
        r"```sql\n(.*?)```", (ROOT / "docs/reference/exports.md").read_text(), re.S
    )
    assert {(waiter, type(cause)) for waiter, cause, _ in ui.query(query)} >= {("rank 0", int)}
    assert any("(folded)" in own[1] for own in show(ui, any_job, "--max-events", 1000).slices)


@pytest.mark.unsanitized
def test_perfetto_shows_openmp_samples_and_files(ui, hybrid):
    show(ui, hybrid)
    rows = [re.sub(r"rank 1 | \(.*", "", row) for row in ui.groups()["rank 1"] if "(" in row]
    assert rows[:5] == [
        "thread 0",
        "thread 0 OpenMP",
        "thread 0 functions",
        "thread 0 I/O",
        "thread 1 OpenMP",
    ]
    nested = ui.query("SELECT a.name AS o, b.name FROM slice a JOIN slice b ON b.parent_id = a.id")
    assert nested.count((REGION, "work")) == 40 and ("main", "Load") in nested


@pytest.mark.unsanitized
def test_perfetto_shows_gpus_and_a_killed_jobs_warning(ui, any_job):
    stored(any_job, "2/train")
    assert show(ui, any_job).flows
    assert [name.partition(" (")[0] for name in ui.groups()][-2:] == ["GPU 0", "GPU 1"]
    shutil.rmtree(any_job.logs)
    stored(any_job, "2/ranges_killed")
    assert "main (unfinished)" in {own[1] for own in show(ui, any_job).slices}
    notes = ui.query(
        "SELECT DISTINCT extract_arg(source_arg_set_id, 'description') FROM track "
        "WHERE id IN (SELECT track_id FROM slice)"
    )
    assert len(notes) == 1 and "did not finish" in notes[0][0]


def visits(anchor):
    """For each group and location, its visits as (names from the outermost, begin, end)."""
    otf2 = pytest.importorskip("otf2")
    done, entered = defaultdict(list), defaultdict(list)
    with otf2.reader.open(str(anchor)) as trace:
        for location, event in trace.events:
            stack = entered[location]
            if isinstance(event, otf2.events.Enter):
                stack.append(event)
            elif isinstance(event, otf2.events.Leave):
                names = tuple(own.region.name for own in stack)
                assert event.region is stack[-1].region
                done[location.group.name, location.name].append(
                    (names, stack.pop().time, event.time)
                )
    assert not any(entered.values())
    return done


@pytest.mark.parametrize("part", ["whole", "window"])
def test_otf2_has_the_timelines_openmp_samples_files_and_steps(hybrid, part):
    options = ()
    if part == "window":
        regions = [own for own in Perfetto(export(hybrid, "perfetto")).slices if own[1] == REGION]
        options = ("--window", f"{regions[10][2] / 1e9:.9f}:")
    rows = visits(export(hybrid, "otf2", *options))
    slices = Perfetto(export(hybrid, "perfetto", *options)).slices

    def compare(own, track):
        # The timeline begins a sampled function before the window, and OTF2 at its edge.
        ours = Counter((names[-1].removesuffix(" (sampled)"), end) for names, _, end in own)
        theirs = Counter((name, end) for row, name, _, end, _ in slices if row.startswith(track))
        assert {key: n for key, n in ours.items() if key[0][0] != "("} == {
            key: n for key, n in theirs.items() if key[0][0] != "("
        }

    for kind, thread in ("OpenMP", 0), ("OpenMP", 1), ("functions", 0), ("I/O", 0):
        compare(rows["rank 1", f"{kind} on thread {thread}"], f"rank 1 thread {thread} {kind}")
    (steps,) = [own for (_, name), own in rows.items() if name == "steps"]
    assert [own[1:] for own in steps] == [own[2:4] for own in slices if own[0] == "Steps"]
    if not options:
        stacks = Counter(names for own in rows.values() for names, _, _ in own)
        assert len(steps) >= 19 and stacks[REGION, "work"] == stacks["work",] == 40
        assert stacks[str(hybrid.folder / "input.pipe"),] > 0
        assert any(names[-2:] == ("Load (sampled)", "(io)") for names in stacks)


def test_otf2_says_what_did_not_finish(any_job):
    stored(any_job, "4/stuck")
    anchor = export(any_job, "otf2")
    assert visits(anchor)["rank 0", "thread 0"][-1][0] == ("MPI_Barrier (unfinished)",)
    assert "did not finish" in any_job.run("otf2-print", "-I", anchor).stdout


def in_vite(job, *options):
    """The rows' labels, and when each arrow begins and ends."""
    if not shutil.which("vite"):
        pytest.skip("ViTE is not installed")
    env = {"QT_QPA_PLATFORM": "offscreen", "HOME": job.folder, "XDG_RUNTIME_DIR": job.folder}
    done = job.run("vite", export(job, "otf2", *options), "-e", "vite.svg", env=env)
    assert "0 errors and 0 warnings" in done.stdout + done.stderr
    picture = ElementTree.parse(job.folder / "vite.svg")
    return (
        [text.text.rpartition("_")[0] for text in picture.iter(f"{SVG}text")],
        [(float(line.get("x1")), float(line.get("x2"))) for line in picture.iter(f"{SVG}line")],
    )


def test_vite_draws_each_message_forwards_even_where_a_window_cuts_some(any_job):
    simulate(any_job, 12, 50)
    labels, arrows = in_vite(any_job)
    assert [name for name in labels if name.startswith("rank")] == [f"rank {n}" for n in range(12)]
    assert len(arrows) == any_job.report()["messages"]["matched"]
    flows = Perfetto(export(any_job, "perfetto")).flows.values()
    # The window begins while that message is on its way.
    slowest = max(flows, key=lambda flow: flow["to"] - flow["from"])
    window = ("--window", f"{(slowest['from'] + slowest['to']) / 2e9:.9f}:")
    _, arrows = in_vite(any_job, *window)
    assert 0 < len(arrows) == len(Perfetto(export(any_job, "perfetto", *window)).flows) < len(flows)
    assert all(begin <= end for begin, end in arrows)


def test_vite_pairs_no_messages_across_a_gap(any_job):
    stored(any_job, "4/many_tags_summary")
    _, arrows = in_vite(any_job)
    assert len(arrows) == any_job.report()["messages"]["matched"]
    assert '"gap in the trace"' in any_job.run("otf2-print", export(any_job, "otf2")).stdout
