"""`prof runs --prune`, on real runs."""

import contextlib
import json
import os
import shutil
import struct
import sys
import time

import pytest
from harness import PROF, ROOT, Workspace

DAY_S = 86400
STRANGER = 54321
NAMES = ["first", "second", "third", "fourth"]
REMOVED = "were removed, and only its summary is left"
KEPT_FILES = {"summary.json", "labels.json", "names.json"}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    job = Workspace(tmp_path_factory.mktemp("recorded"), "mpich")
    for name, ranks in zip(NAMES, [2, 2, 1, 2], strict=True):
        job.prof("run", "--name", name, "--", *job.mpirun(ranks), job.program("halo"))
    return job.logs


@pytest.fixture
def store(recorded, any_job):
    shutil.copytree(recorded, any_job.logs, symlinks=True)
    return any_job


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def folders(job):
    """Oldest first."""
    return sorted(job.runs(), key=lambda folder: summary_of(folder)["start_unix_s"])


def edit_summary(folder, **changes):
    (folder / "summary.json").write_text(json.dumps(summary_of(folder) | changes))


def backdate(folder, days):
    edit_summary(folder, start_unix_s=time.time() - days * DAY_S)


def sizes(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {path: path.stat().st_size for path in files}


def prune(job, *arguments, **options):
    return json.loads(job.prof("runs", "--prune", "--json", *arguments, **options).stdout)


def prune_all(job, *arguments, **options):
    return prune(job, "--max-size", "0", "--yes", *arguments, **options)


def names(entries):
    return [entry["name"] for entry in entries]


def reasons(result):
    return {entry["name"]: entry["reason"] for entry in result["kept"]}


def has_traces(folder):
    return any(folder.glob("rank-*.trace.pb"))


def listing(job, *arguments):
    """Without what says where the traces are."""
    runs = json.loads(job.prof("runs", "--json", *arguments).stdout)["runs"]
    return [
        {key: value for key, value in run.items() if not key.startswith(("trace", "xprof"))}
        for run in runs
    ]


def test_it_shows_what_it_would_remove_and_then_removes_just_that(store):
    first, second, third, _ = folders(store)
    for folder, days in (first, 40), (second, 31), (third, 29):
        backdate(folder, days)
    store.prof("merge", first)
    store.prof("merge", second, "--per-host")
    store.prof("runs", "--run", "first", "--tag", "note=old")
    before = sizes(store.logs)
    shown = prune(store, "--older-than", "30d")
    text = store.prof("runs", "--prune", "--older-than", "30d").stdout
    assert sizes(store.logs) == before and shown["dry_run"]
    assert text.startswith("Would remove") and "2 of 4 runs" in text and "--yes" in text
    assert first.name in text and third.name not in text

    done = prune(store, "--older-than", "30d", "--yes")
    assert done == shown | {"dry_run": False} and names(done["pruned"]) == NAMES[:2]
    left_bytes = sum(sizes(store.logs).values())
    assert done["left_bytes"] == left_bytes == sum(before.values()) - done["freed_bytes"]
    assert set(os.listdir(first)) == KEPT_FILES and has_traces(third)
    assert not os.listdir(store.logs / "plugins" / "profile")
    again = store.prof("runs", "--prune", "--older-than", "30d", "--yes")
    assert again.stdout.startswith("Nothing to remove") and not again.stderr


def test_age_counts_from_the_end_of_a_run(store):
    first = folders(store)[0]
    backdate(first, 40)
    timings = summary_of(first)["timings"]
    timings[0]["slowest"]["timing"]["mean_s"] = timings[0]["all"]["mean_s"] = 20 * DAY_S
    edit_summary(first, timings=timings)
    assert names(prune(store, "--older-than", "30d")["pruned"]) == []
    assert names(prune(store, "--older-than", "19d")["pruned"]) == ["first"]


def test_the_oldest_go_until_the_size_fits(store):
    everything = prune(store, "--max-size", "0")
    total = everything["freed_bytes"] + everything["left_bytes"]
    without_first = total - everything["pruned"][0]["bytes"]
    for limit, count in (total, 0), (total - 1, 1), (without_first, 1), (without_first - 1, 2):
        result = prune(store, "--max-size", f"{limit}B")
        assert names(result["pruned"]) == NAMES[:count]
        assert result["fits"] and not result["warnings"]
    assert not everything["fits"] and "cannot be reached" in everything["warnings"][0]

    backdate(folders(store)[0], 2)
    both = ["--older-than", "1d", "--max-size"]
    assert names(prune(store, *both, "10GB")["pruned"]) == NAMES[:1]
    assert names(prune(store, *both, f"{without_first - 1}B", "--yes")["pruned"]) == NAMES[:2]
    assert sum(sizes(store.logs).values()) < without_first


def test_where_and_run_narrow_it(store):
    assert names(prune_all(store, "--where", "ranks=1")["pruned"]) == ["third"]
    assert names(prune_all(store, "--run", "second")["pruned"]) == ["second"]
    assert [has_traces(folder) for folder in folders(store)] == [True, False, False, True]


def test_a_copy_in_another_directory_is_pruned_too(store):
    shutil.copytree(store.logs, store.folder / "copy", symlinks=True)
    assert len(prune_all(store, store.logs, "copy", "./copy/")["pruned"]) == 8
    assert not list(store.folder.rglob("rank-*"))


def test_the_answers_stay_the_same(store):
    questions = [["compare", "first", "second"], ["compare", "--trend"], ["scaling"], ["compare"]]

    def answers():
        return [listing(store), *(store.prof(*words, "--json").stdout for words in questions)]

    store.prof("runs", "--baseline", "second")
    store.prof("runs", "--run", "first", "--tag", "note=old")
    before = answers()
    first = folders(store)[0]
    (first / "summary.json").unlink()
    assert names(prune_all(store)["pruned"]) == ["first", "third", "fourth"]
    assert answers() == before
    assert store.prof("runs").stdout.count("no trace") == 3


def test_commands_that_need_the_traces_say_where_they_went(store):
    first, _, _, newest = folders(store)
    prune_all(store, "--run", "first", "--run", "fourth")
    for command in "report", "status", "memory", "merge":
        for words, run in ([], newest), (["first"], first), ([first.name], first), ([first], first):
            error = store.prof(command, *words, status=1).stderr
            assert f"run {run.name} {REMOVED}" in error and "prof compare" in error
    done = store.run(sys.executable, "-c", "import libprof; libprof.open()", status=1)
    assert f"run {newest.name} {REMOVED}" in done.stderr
    shutil.rmtree(newest)
    assert store.report()["run"]["ranks"] == 1


def test_the_baseline_and_its_repeats_keep_their_traces(any_job):
    command = [*any_job.mpirun(1), any_job.program("halo")]
    any_job.prof("run", "--repeat", 2, "--", *command)
    marked, repeat = folders(any_job)
    any_job.prof("runs", "--baseline", marked.name)
    for words in [], ["--run", repeat.name], [repeat], [marked]:
        result = prune_all(any_job, *words)
        assert not result["pruned"] and "baseline" in result["kept"][0]["reason"]
    assert has_traces(marked) and has_traces(repeat)


def test_a_stale_summary_is_made_again_and_a_run_without_one_is_kept(store):
    stale, damaged, newer, unreadable = folders(store)
    whole = summary_of(stale)
    edit_summary(stale, trace_bytes=1, ranks=77)
    (damaged / "summary.json").write_text("{")
    edit_summary(newer, format_version=2)
    (unreadable / "summary.json").unlink()
    for trace in unreadable.glob("rank-*"):
        trace.write_text("This is no trace.")
    result = prune_all(store)
    assert names(result["pruned"]) == NAMES[:2]
    assert summary_of(stale) == whole and summary_of(damaged)["name"] == "second"
    kept = {entry["id"]: entry["reason"] for entry in result["kept"]}
    assert "format version 2" in kept[newer.name] and "not a libprof" in kept[unreadable.name]
    assert has_traces(newer) and has_traces(unreadable)


def test_a_run_whose_summary_cannot_be_written_is_kept(store):
    first = folders(store)[0]
    (first / "summary.json").unlink()
    no_room = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh"]
    done = store.run(*no_room, PROF, "runs", "--prune", "--max-size", "0", "--yes", "--json")
    result = json.loads(done.stdout)
    assert "cannot write" in reasons(result)["first"] and has_traces(first)
    assert names(result["pruned"]) == NAMES[1:]


def test_the_users_own_files_stay(store):
    first = folders(store)[0]
    store.prof("merge", first)
    store.prof("merge", first, "--format", "sqlite")
    timelines = store.logs / "plugins" / "profile" / first.name
    shutil.copy(timelines / "ranks.xplane.pb", timelines / "saved.xplane.pb")
    (timelines / "jax.xplane.pb").write_bytes(b"\x0a\x00\x22\x03jax")
    (first / "rank-9.buffers").mkdir()
    own = ["rank-0.log", "rank-0.usage.csv", "rank-all.usage", ".cache-mine", "rank-9.buffers/a"]
    for name in own:
        (first / name).write_text("mine")
    prune_all(store)
    assert {str(path.relative_to(first)) for path in sizes(first)} - KEPT_FILES == set(own)
    assert sorted(os.listdir(timelines)) == ["jax.xplane.pb", "saved.xplane.pb"]
    assert sizes(store.logs / "exports")


def test_nothing_is_removed_through_a_link(store):
    linked, with_linked_trace, with_linked_timeline, _ = folders(store)
    store.prof("merge", with_linked_timeline)
    timelines = store.logs / "plugins" / "profile" / with_linked_timeline.name
    away = store.folder / "away"
    away.mkdir()
    for number, path in enumerate([linked, with_linked_trace / "rank-1.trace.pb", timelines]):
        path.symlink_to(path.rename(away / str(number)))
    before = sizes(away)
    result = prune_all(store)
    assert sizes(away) == before and names(result["pruned"]) == NAMES[2:]
    assert "symbolic link" in reasons(result)["first"] and "link" in reasons(result)["second"]
    assert (with_linked_trace / "rank-0.trace.pb").exists()
    assert "symbolic link" in result["warnings"][0]


def test_the_log_directory_may_be_a_link_and_its_folder_of_runs_may_not(store):
    (store.folder / "other").mkdir()
    (store.folder / "other" / "runs").symlink_to(store.logs / "runs")
    assert len(prune_all(store, "other")["kept"]) == 4
    (store.folder / "link").symlink_to(store.logs)
    assert names(prune_all(store, "link")["pruned"]) == NAMES


def test_a_read_only_run_is_named_and_skipped(store):
    first = folders(store)[0]
    first.chmod(0o555)
    result = prune_all(store)
    first.chmod(0o755)
    assert reasons(result) == {"first": "its folder is read-only"} and has_traces(first)
    assert names(result["pruned"]) == NAMES[1:]


def test_another_users_run_is_named_and_skipped(store):
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's folder")
    first = folders(store)[0]
    os.chown(first, STRANGER, STRANGER)
    assert reasons(prune_all(store)) == {"first": "its folder belongs to another user"}
    assert has_traces(first)


def silence(folder, seconds):
    """Sets the last heartbeat of each rank back. See Heartbeat in proto/buffer_layout.h."""
    offset = 576 + 24  # The buffer's header, and the fields before unix_ns.
    for path in folder.glob("*.buffers"):
        content = bytearray(path.read_bytes())
        struct.pack_into("<Q", content, offset, int((time.time() - seconds) * 1e9))
        path.unlink()
        path.write_bytes(content)


def test_a_job_that_may_be_running_is_not_touched(any_job):
    # A copy of a live job's folder is what another host sees: a heartbeat, and no process.
    remote = any_job.folder / "remote" / "runs" / "job"
    with any_job.running(2, "hangs", "ring"):
        any_job.status_when(lambda status: status["deadlock"])
        (run,) = any_job.runs()
        assert reasons(prune_all(any_job)) == {"": "it is still running"}
        shutil.copytree(run, remote)
    any_job.status_when(lambda status: {rank["state"] for rank in status["ranks"]} == {"died"})
    assert len(prune_all(any_job)["pruned"]) == 1 and not list(run.glob("rank-*"))

    silence(remote, 3600)
    assert listing(any_job, "remote")[0]["state"] == "unfinished"
    assert "may" in reasons(prune_all(any_job, "remote"))[""]
    silence(remote, -3600)  # It has woken up, and its summary still says that it died.
    assert reasons(prune_all(any_job, "remote")) == {"": "it is still running"}
    silence(remote, 2 * DAY_S)
    assert len(prune_all(any_job, "remote")["pruned"]) == 1


def test_a_rank_that_works_on_after_mpi_finalize_is_not_touched(any_job):
    script = (
        "from mpi4py import MPI; import os, time; MPI.Finalize(); print(flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.01)"
    )
    command = [PROF, "run", "--", *any_job.mpirun(1), sys.executable, "-c", script]
    with any_job.start(*command, env=any_job.for_mpi4py()) as process:
        process.stdout.readline()
        result = prune_all(any_job)
        assert not result["pruned"] and "running" in result["kept"][0]["reason"]
        (any_job.folder / "go").touch()
        assert process.wait(60) == 0
    assert len(prune_all(any_job)["pruned"]) == 1


@pytest.mark.parametrize(("allowed", "fails"), [(0, False), (1, False), (3, False), (1, True)])
def test_an_interruption_leaves_no_partial_run(store, allowed, fails):
    first = folders(store)[0]
    before = listing(store)
    shim = store.compile("cc", "failing_removal.c", "removal.so", "-shared", "-fPIC")
    env = {"LD_PRELOAD": shim, "REMOVALS_ALLOWED": allowed} | (
        {"REMOVAL_FAILS": 1} if fails else {}
    )
    words = ["runs", "--prune", "--run", "first", "--max-size", "0", "--yes"]
    done = store.prof(*words, env=env, status=1 if fails else -9)
    assert ("Input/output error" in done.stderr) == fails
    assert set(os.listdir(first)) - KEPT_FILES
    assert REMOVED in store.prof("report", first, status=1).stderr
    assert listing(store) == before and store.prof("runs").stdout.count("no trace") == 1
    assert names(prune(store, "--older-than", "30d", "--yes")["pruned"]) == ["first"]
    assert set(os.listdir(first)) <= KEPT_FILES


def test_several_at_once_and_a_reader_beside_them_do_no_harm(store):
    model = folders(store)[0]
    whole = summary_of(model)
    copies = [store.folder / "many" / "runs" / f"copy-{number}" for number in range(20)]
    for folder in copies:
        shutil.copytree(model, folder, ignore=shutil.ignore_patterns("summary.json"))
    pruning = ["--prune", "--older-than", "0", "--yes", "--json"]
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(store.start(PROF, "runs", "many", "--no-cache", *words))
            for words in (pruning, ["--json"], pruning, pruning)
        ]
        outputs = [process.communicate(timeout=240) for process in processes]
    assert [process.returncode for process in processes] == [0] * 4
    assert [stderr for _, stderr in outputs] == [""] * 4
    assert not any(json.loads(stdout).get("kept") for stdout, _ in outputs)
    assert [run["state"] for run in json.loads(outputs[1][0])["runs"]] == ["finished"] * 20
    for folder in copies:
        assert set(os.listdir(folder)) <= KEPT_FILES
        assert summary_of(folder) | {"links": None} == whole | {"links": None}


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("--prune", "say what to remove"),
        ("--yes", "requires --prune"),
        ("--older-than 30d", "requires --prune"),
        ("--prune --yes --older-than 30", "not a time with its unit"),
        ("--prune --yes --older-than -1d", "--older-than"),
        ("--prune --yes --older-than 2w", "not a time with its unit"),
        ("--prune --yes --max-size 100", "not a size with its unit"),
        ("--prune --yes --max-size 1,5G", "not a size with its unit"),
        ("--prune --yes --max-size nan", "not a size with its unit"),
        ("--prune --yes --max-size 0 --name first", "Choose runs with --where or --run"),
        ("--prune --yes --max-size 0 --tag size=1", "cannot be combined with --tag"),
    ],
)
def test_wrong_usage_removes_nothing(store, words, error):
    before = sizes(store.logs)
    assert error in store.prof("runs", *words.split(), status=2).stderr
    assert sizes(store.logs) == before


def test_stored_runs_of_every_format(any_job):
    archives = sorted((ROOT / "tests" / "formats").glob("*/*.tar.xz"))
    (any_job.logs / "runs").mkdir(parents=True)
    for path in archives:
        shutil.unpack_archive(path, any_job.folder / "unpacked")
        (run,) = (any_job.folder / "unpacked").iterdir()
        run = run.rename(any_job.logs / "runs" / f"{path.parent.name}-{run.name}")
        for own in run, *run.iterdir():
            os.chown(own, os.geteuid(), -1)
            os.utime(own, (time.time() - 2 * DAY_S,) * 2)
    shutil.copytree(any_job.logs, any_job.folder / "unpruned")
    result = prune_all(any_job)
    assert (len(result["pruned"]), result["kept"]) == (len(archives), [])
    assert not list(any_job.logs.rglob("rank-*"))
    assert len(list(any_job.logs.rglob("report.json"))) == len(archives)
    assert listing(any_job) == listing(any_job, "unpruned")
