"""What prof keeps beside a run, so that it need not analyse it again."""

import json
import os
import shutil
import stat

import pytest
from harness import PROF, counts, simulate

STRANGER = 54321


def cached(run):
    """Tells one file from another that has taken its place."""
    return {path.name: path.stat().st_ctime_ns for path in run.glob(".cache-*")}


def test_all_commands_share_one_analysis(any_job):
    run = simulate(any_job, 70, 20, "drift")
    commands = [
        ("report", "--html", "page.html"),
        ("report",),
        ("report", "--json"),
        ("memory", "--json"),
        ("compare", run, run),
        ("merge", "-o", "timeline.pb"),
    ]

    def results(*options):
        printed = [any_job.prof(*command, *options) for command in commands]
        files = [(any_job.folder / name).read_bytes() for name in ("page.html", "timeline.pb")]
        return [(done.stdout, done.stderr) for done in printed], files

    anew = results("--no-cache")
    assert cached(run) == {}
    (run / "summary.json").unlink()
    any_job.prof(*commands[0], umask=0o002)
    first = cached(run)
    assert results() == anew and cached(run) == first != {}
    # Whoever may read the run can copy it, and nobody else can plant a result.
    assert {stat.S_IMODE((run / name).stat().st_mode) for name in first} == {0o644}


def test_a_run_that_has_grown_is_read_anew(any_job):
    run = simulate(any_job, 4, 10)
    late = shutil.move(run / "rank-3.trace.pb", any_job.folder)
    whole = any_job.trace(0).read_bytes()
    any_job.trace(0).write_bytes(whole[: len(whole) // 2])
    assert counts(any_job.report())["MPI_Allreduce"] == 20
    shutil.move(late, run)
    assert counts(any_job.report())["MPI_Allreduce"] == 30
    any_job.trace(0).write_bytes(whole)
    assert counts(any_job.report())["MPI_Allreduce"] == 40


def test_a_live_run_is_not_cached(any_job):
    with any_job.running(2, "hangs", "ring"):
        any_job.report()
        assert cached(any_job.runs()[0]) == {}


def test_another_prof_trusts_none_of_it(any_job):
    run = simulate(any_job, 4, 10)
    report, first = any_job.report(), cached(run)
    other = shutil.copy(PROF, any_job.folder)
    assert json.loads(any_job.run(other, "report", "--json").stdout) == report
    assert not first.items() & cached(run).items()


def test_other_steps_are_not_taken_for_those_cached(any_job):
    any_job.launch(2, "solver", "solve", 12)
    found = any_job.report()
    named = any_job.report("--steps", "solve", "--no-cache")
    assert any_job.report("--steps", "solve") == named != found == any_job.report()


@pytest.mark.parametrize("harm", ["cut", "changed", "planted"])
def test_a_damaged_or_planted_cache_is_made_again(any_job, harm):
    if harm == "planted" and os.geteuid() != 0:
        pytest.skip("only root can make another user's file")
    run = simulate(any_job, 4, 10)
    report = any_job.report()
    for path in run.glob(".cache-*"):
        content = path.read_bytes()
        if harm == "planted":
            os.chown(path, STRANGER, STRANGER)
        else:
            path.write_bytes(content[:-9] + (b"" if harm == "cut" else b"something"))
    harmed = cached(run)
    assert any_job.report() == report and not harmed.items() & cached(run).items()


@pytest.mark.unsanitized
def test_a_run_in_a_read_only_folder_opens(any_job):
    run = simulate(any_job, 4, 10)
    report = any_job.report("--no-cache")
    run.chmod(0o555)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = any_job.run(*unprivileged, PROF, "report", "--json")
    assert json.loads(done.stdout) == report and cached(run) == {}


@pytest.mark.parametrize("part", [0.001, 0.3, 0.999])
def test_a_window_of_an_analysed_run_is_that_of_a_fresh_one(any_job, part):
    simulate(any_job, 6, 8000)
    length_s = any_job.report()["ranks"][0]["wall_s"]
    window = f"{part * length_s:.6f}:{(part + 0.005) * length_s:.6f}"

    def shown(*options):
        timeline = any_job.timeline("--window", window, *options)
        arrows = sorted((send.begin_us, send.rank, end.end_us) for send, end in timeline.arrows())
        for event in timeline.events:
            event.args.pop("flow", None)
        return timeline.events, arrows

    events, arrows = shown()
    assert (events, arrows) == shown("--no-cache")
    assert arrows and any(event.name == "waiting" for event in events)
