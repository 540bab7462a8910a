"""prof's command line: its errors, options and output."""

import contextlib
import os
import pty
import re
import shutil
import time

import pytest
from harness import LIBRARY, ROOT
from timeline import SAMPLED_ROW, Timeline, tool_data


@pytest.fixture
def halo(any_job):
    any_job.launch(3, "halo")
    return any_job


@pytest.mark.parametrize("command", ["merge", "report", "view"])
def test_bad_runs_are_named(any_job, command):
    def error(*run):
        done = any_job.prof(command, *run, status=1)
        assert done.stdout == ""
        return done.stderr

    assert "libprof-out does not exist" in error()
    assert "nowhere does not exist" in error("nowhere")
    (any_job.folder / "empty").mkdir()
    assert "empty holds no trace" in error("empty")
    (any_job.folder / "notes.txt").write_text("not a trace at all")
    assert "notes.txt is not a libprof trace" in error("notes.txt")
    (any_job.folder / "notes.txt").rename(any_job.folder / "empty" / "rank-0.trace.pb")
    assert "empty/rank-0.trace.pb is not a libprof trace" in error("empty")
    assert os.listdir(any_job.folder) == ["empty"]


def test_a_single_trace_leads_to_its_folder(halo):
    assert f"folder: {halo.runs()[0]}\n" in halo.prof("report", halo.trace(0), status=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["frobnicate"],
        ["run"],
        ["run", "--log", "loud", "--", "true"],
        ["report", "--jsn"],
        ["merge", "--ranks", "3-1"],
        ["merge", "--ranks", "1,"],
        ["merge", "--window", "2"],
        ["merge", "--window", "nan:1"],
        ["merge", "--format", "gif"],
        ["view", "--port", "99999"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2(any_job, words):
    done = any_job.prof(*words, status=2)
    assert done.stdout == "" and "--help" in done.stderr


def test_the_text_report(halo):
    done = halo.prof("report", "--all")
    assert done.stderr == ""
    assert re.search(r"^  job +3 ranks on 1 host; MPICH", done.stdout, re.MULTILINE)
    assert re.search(r"^  MPI_Irecv +1,200 ", done.stdout, re.MULTILINE)
    assert "1,200 matched; 0 sends and 0 receives unmatched; 0 received before" in done.stdout
    assert re.search(r"^ +2 +0 +200 +1.56 KiB$", done.stdout, re.MULTILINE)


def test_users_text_stays_text(any_job):
    program = any_job.folder / "<b>\x1b[2J é"
    shutil.copy(any_job.program("halo"), program)
    any_job.run(program, "$(x)\n", os.fsdecode(b"\xff"), env={"LD_PRELOAD": LIBRARY})
    text = any_job.prof("report", "--all").stdout
    assert "\x1b" not in text
    assert r"/<b>\x1b[2J é' $'$(x)\x0a' $'\xff'" in text
    assert any_job.report()["run"]["command"] == [str(program), "$(x)\n", "\ufffd"]
    assert any_job.timeline().find("MPI_Init")[0].args["site"].startswith(r"<b>\x1b[2J é+")


def test_merging_again_replaces_what_xprof_cached(halo):
    path = halo.timeline().path

    def rows():
        events = tool_data(path, "trace_viewer@")["traceEvents"]
        names = [e["args"]["name"] for e in events if e.get("name") == "thread_name"]
        return sum(name.startswith("rank") and not SAMPLED_ROW.search(name) for name in names)

    assert (rows(), Timeline(path).op_stats()["MPI_Waitall"][0]) == (3, 600)
    (path.parent / "notes.txt").write_text("mine")
    timeline = halo.timeline("--ranks", "0,2")
    assert (rows(), timeline.op_stats()["MPI_Waitall"][0]) == (2, 400)
    assert {(s.rank, r.rank) for s, r in timeline.arrows()} == {(0, 2), (2, 0)}
    assert (path.parent / "notes.txt").read_text() == "mine"


def test_a_window_keeps_the_calls_and_arrows_within_it(halo):
    whole = halo.timeline()
    waits = whole.find("MPI_Waitall", 0)
    begin_us, end_us = waits[50].begin_us - 1e-3, waits[59].end_us + 1e-3
    part = halo.timeline("--window", f"{begin_us / 1e6:.12f}:{end_us / 1e6:.12f}")
    assert [e.begin_us for e in part.find("MPI_Waitall", 0)] == [e.begin_us for e in waits[50:60]]
    assert 40 <= len(part.arrows()) <= 66


def test_a_merge_that_fails_leaves_the_last_one_whole(halo):
    path = halo.timeline().path
    before = path.read_bytes()
    assert "It lasted" in halo.prof("merge", "--window", "9999:", status=1).stderr
    assert "named like a trace" in halo.prof("merge", "-o", halo.trace(0), status=1).stderr
    assert "ranks 0 to 2" in halo.prof("merge", "--ranks", "7", status=1).stderr
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*.tmp"))


def test_other_places_for_the_timeline(halo):
    halo.prof("merge", "--output", "one.xplane.pb")
    assert len(Timeline(halo.folder / "one.xplane.pb").arrows()) == 1200
    assert "--logdir 'my board'" in halo.prof("merge", "-o", "my board").stdout
    assert list(halo.folder.glob("my board/plugins/profile/*/*.xplane.pb"))
    assert "--output" in halo.prof("merge", "-o", "one.xplane.pb/inside", status=1).stderr


def test_the_progress_bar_shows_only_on_a_terminal(halo):
    assert halo.prof("merge").stderr == ""
    master, terminal = pty.openpty()
    halo.prof("merge", stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while block := os.read(master, 4096):
            shown += block
    os.close(master)
    *_, last, blank, after = shown.split(b"\r")
    assert last.startswith(b"merging [") and last.endswith(b"100%")
    assert (blank.strip(), after) == (b"", b"") and len(blank) >= len(last)


def test_view_says_how_to_install_xprof(halo):
    assert "pip install xprof" in halo.prof("view", env={"PATH": halo.folder}, status=1).stderr


def test_the_reference_page_has_the_table_of_settings(any_job):
    table = any_job.prof("run", "--settings-table").stdout
    assert "LIBPROF_DIR" in table
    assert table in (ROOT / "docs/reference/commands.md").read_text()


def test_view_keeps_a_timeline_for_each_host(halo):
    def timelines():
        halo.prof("view", env={"PATH": halo.folder}, status=1)
        return {path.name: path.stat().st_ino for path in halo.logs.rglob("*.xplane.pb")}

    halo.prof("merge", "--per-host")
    first = timelines()
    assert "ranks.xplane.pb" not in first and timelines() == first
    os.utime(halo.trace(0), (time.time() + 60,) * 2)
    assert (second := timelines()).keys() == first.keys() and second != first


def test_a_run_is_found_by_its_name(any_job):
    for name, ranks in ("mine", 1), ("mine", 2), ("a/b", 3):
        any_job.launch(ranks, "halo", env={"LIBPROF_NAME": name})
    assert [any_job.report(name)["run"]["ranks"] for name in ("mine", "a/b")] == [2, 3]
    assert len(any_job.status("mine")["ranks"]) == len(any_job.memory("mine")["ranks"]) == 2
    error = any_job.prof("report", "yours", status=1).stderr
    assert "yours does not exist" in error and "`prof runs` lists" in error


def test_a_launch_without_run_is_told_how(any_job):
    assert "`prof run -- mpirun ...`" in any_job.prof("mpirun", "-n", 2, "./app", status=2).stderr
