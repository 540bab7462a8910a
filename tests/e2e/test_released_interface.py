"""Scripts that follow the released manual still work: tests/formats/released_interface.toml."""

import json
import re
import shlex
import shutil
import sqlite3
import zipfile

import pytest
import tomllib
from harness import BUILD, ROOT, Workspace, with_doubles, with_nvml

FORMATS = ROOT / "tests" / "formats"
RELEASED = tomllib.loads((FORMATS / "released_interface.toml").read_text())
STORED = [
    *("1/killed", "1/wildcards", "2/ranges_killed", "2/train", "3/leak", "3/sampled"),
    *("4/children_and_pool", "4/hung_polling", "4/stuck"),
]


def unpack(job, name):
    shutil.unpack_archive(FORMATS / f"{name}.tar.xz", job.logs / "runs")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A folder in which the released commands have run. Stored runs keep the verdicts fixed."""
    job = Workspace(tmp_path_factory.mktemp("store"), "mpich")
    for name in "1/wildcards", "2/train", "3/leak":
        unpack(job, name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    job.run(*git, "init")
    for message in "First", "Second":
        job.run(*git, "commit", "--allow-empty", "-m", message)
        job.prof("run", "--dir", "commits", "--", *job.mpirun(1), job.program("halo"))
    for command in RELEASED["commands"]:
        job.prof(*shlex.split(command))
    return job


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs that together fill every part of the JSON."""
    job = Workspace(tmp_path_factory.mktemp("runs"), "mpich")
    job.launch(2, "whole_api", "one-sided")
    job.launch(2, "whole_api", "files")
    job.launch(2, "memory", "objects")
    job.launch(1, "gpu", "mpi", "paused", "MPI_Pcontrol", env=with_doubles())
    job.launch(1, "gpu", "mpi", "exhaust", env=with_nvml(), status=None)
    job.run(job.program("gpu"), "everything", env=with_doubles())
    for name in STORED:
        unpack(job, name)
    return job


def keys_in(value, holder=""):
    """Pairs of an object's path and one of its keys."""
    if isinstance(value, list):
        for entry in value:
            yield from keys_in(entry, holder)
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield holder, key
            yield from keys_in(entry, f"{holder}.{key}".lstrip("."))


def missing_keys(job, command, argument_lists):
    outputs = [json.loads(job.prof(command, "--json", *own).stdout) for own in argument_lists]
    assert {output["schema"] for output in outputs} == {1}
    released = RELEASED["json"][command].items()
    return {(path, key) for path, keys in released for key in keys.split()} - set(keys_in(outputs))


@pytest.mark.parametrize("command", ["report", "status", "memory", "runs"])
def test_the_json_of_a_run_has_its_keys(runs, command):
    assert missing_keys(runs, command, [[run] for run in runs.runs()]) == set()


def test_the_json_of_a_study_has_its_keys(store):
    checks = [["before", "after", "--fail-above", "5000%"], ["after", "after"]]
    checks += [["--trend", "--dir", "commits"]]
    assert missing_keys(store, "compare", checks) == set()
    for ranks in 2, 4:
        store.run(BUILD / "tests" / "simulate", f"study/runs/on-{ranks}", ranks, 20)
    assert missing_keys(store, "scaling", [["study"]]) == set()


@pytest.mark.parametrize(("command", "status"), RELEASED["statuses"].items())
def test_exit_statuses(store, command, status):
    store.prof(*shlex.split(command), status=status)


def test_the_commands_leave_their_files(store):
    assert [name for name in RELEASED["files"] if not list(store.folder.glob(name))] == []
    with zipfile.ZipFile(store.folder / "ticket.zip") as bundle:
        assert set(RELEASED["bundle"].split()) <= set(bundle.namelist())


def test_tables_begin_with_their_columns(store):
    def first_row(name):
        return (store.folder / name).read_text().splitlines()[0].split(",")

    columns = RELEASED["scaling_csv"].split()
    assert first_row("scaling.csv")[: len(columns)] == columns
    assert len(first_row("jhp.csv")) == RELEASED["jhp_csv_columns"]

    database = sqlite3.connect(store.folder / "run.sqlite")
    assert database.execute("PRAGMA user_version").fetchone() == (1,)
    for table, names in RELEASED["sqlite"].items():
        found = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
        assert found[: len(names.split())] == names.split(), table


def test_settings_keep_their_variables_and_values(any_job):
    table = any_job.prof("run", "--settings-table").stdout
    variables = dict(re.findall(r"^\| `--([\w-]+)[^`]*` \| `(\w+)`", table, re.M))
    values = {}
    for option, words in RELEASED["settings"].items():
        variable, *values[option] = words.split()
        assert variables[option] == variable
    for at in range(max(map(len, values.values()))):
        options = [f"--{option}={own[at]}" for option, own in values.items() if at < len(own)]
        any_job.prof("run", *options, "--", "true")


def test_the_help_has_the_remaining_options(any_job):
    for command, words in RELEASED["help"].items():
        listed = re.findall(r"[\w-]+", any_job.prof(command, "--help").stdout)
        assert set(words.split()) <= set(listed), command
