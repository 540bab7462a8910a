"""Where the preload is set, who stays asleep, and which processes make one run."""

import os
import shutil
import sys

import pytest
from harness import BUILD, LIBRARY, PROF, Workspace, assert_whole, counts, files_of


def test_one_line_a_job_says_where_the_trace_is(job):
    done = job.launch_unchanged(3, "halo")
    (line,) = done.stderr.splitlines()
    (run,) = job.runs()
    assert str(run) in line and "prof report" in line
    assert files_of(run) == [f"rank-{rank}.trace.pb" for rank in range(3)]
    report = job.report()
    assert_whole(report, 1200)
    assert report["run"]["id"] == run.name
    assert report["run"]["command"] == [str(job.program("halo"))]
    maker = {"open": "Open MPI", "inte": "Intel"}.get(job.mpi[:4], "MPICH")
    assert maker in report["run"]["mpi_library"]
    assert [(rank["rank"], rank["host"]) for rank in report["ranks"]] == [
        (rank, os.uname().nodename) for rank in range(3)
    ]


def test_the_log_can_be_off_and_a_bad_setting_is_named(any_job):
    assert any_job.launch(2, "halo", env={"LIBPROF_LOG": "off"}).stderr == ""
    stderr = any_job.launch(2, "halo", env={"LIBPROF_LOG": "loud"}).stderr
    assert stderr.count("LIBPROF_LOG=loud is not one of off, warn, info, debug") == 1


def test_mistyped_settings_get_one_warning_with_the_nearest(any_job):
    names = ["LIBPROF_DRI", "LIBPROF_cupti", "LIBPROF_LOG_LEVEL", "LIBPROF_ZEBRA", "LIBPROF_ROOT"]
    done = any_job.launch(2, "halo", env=dict.fromkeys(names, "x") | {"LIBPROF_CLOCK": "sytsem"})
    (warning,) = (line for line in done.stderr.splitlines() if "warning" in line)
    for name, nearest in zip(names, ["DIR", "CUPTI", "LOG"]):
        assert (
            f"{name} is not a setting, and is ignored. Did you mean LIBPROF_{nearest}?" in warning
        )
    assert "ZEBRA is not a setting, and is ignored. `prof run --help`" in warning
    assert "using auto. Did you mean system?" in warning and "ROOT" not in warning
    assert any_job.report()["run"]["complete"]


def test_the_preload_on_the_ranks_behind_a_shell(job):
    job.run(
        *job.mpirun(2),
        "env",
        f"LD_PRELOAD={LIBRARY}",
        "sh",
        "-c",
        '"$0"; true',
        job.program("halo"),
    )
    assert_whole(job.report(), 800)


def test_the_preload_on_one_program_of_two(job):
    halo = job.program("halo")
    job.run(*job.mpirun(1), halo, ":", "-n", 1, "env", f"LD_PRELOAD={LIBRARY}", halo)
    report = job.report()
    assert (report["run"]["missing_ranks"], report["run"]["complete"]) == ([0], False)
    assert report["run"]["warnings"][0].startswith("rank 0 left no usable trace")
    assert (report["messages"]["unmatched_sends"], report["messages"]["matched"]) == (400, 0)
    assert [cell["count"] for cell in report["messages"]["matrix"]] == [400, 400]


def test_bystanders_are_untouched(job):
    script = "ls /proc/self/task | wc -l; ls /proc/self/fd; env | grep -c LIBPROF; exit 5"
    bare = job.run("bash", "-c", script, status=5)
    traced = job.run("bash", "-c", script, env={"LD_PRELOAD": LIBRARY}, status=5)
    assert (traced.stdout, traced.stderr) == (bare.stdout, "")
    done = job.run(*job.mpirun(2), "echo", "hello", env={"LD_PRELOAD": LIBRARY})
    assert (done.stdout.split(), done.stderr) == (["hello", "hello"], "")
    assert os.listdir(job.folder) == []


def test_each_launch_of_a_job_script_is_a_run(job):
    launch = f"mpirun.{job.mpi} -n 2 {job.program('messages')}"
    script = f"{launch} chain & {launch} types & wait; {launch} forms"
    job.run("sh", "-c", script, env={"LD_PRELOAD": LIBRARY})
    reports = [job.report(run) for run in job.runs()]
    assert {
        r["run"]["command"][1]: (r["run"]["complete"], r["messages"]["matched"]) for r in reports
    } == {
        "chain": (True, 2),
        "types": (True, 8),
        "forms": (True, 8),
    }
    assert job.report()["run"]["command"][1] == "forms"


def test_an_options_value_may_be_the_name_of_a_program(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    (tmp_path / "node").symlink_to(shutil.which("true"))
    for options in ["--mca", "mca_base_env_list", "HOME"], ["-x", "LD_PRELOAD=libm.so.6"]:
        command = ["mpirun.openmpi", "--map-by", "node", *options, "-n", 2, job.program("halo")]
        job.prof("run", *command, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
        assert_whole(job.report(), 800)
    assert len(job.runs()) == 2


@pytest.mark.parametrize("on", ["launcher", "ranks"])
def test_launches_with_one_port_stay_apart(any_job, on):
    preload = ["env", f"LD_PRELOAD={LIBRARY}"]
    for ranks in 2, 4, 2:
        before, after = (preload, []) if on == "launcher" else ([], preload)
        command = [*before, *any_job.mpirun(ranks), *after, any_job.program("halo")]
        any_job.run(*command, env={"MPIEXEC_PORT_RANGE": "52340:52360"})
        assert_whole(any_job.report(), 400 * ranks)
    assert len(any_job.runs()) == 3


def test_a_launch_that_lacks_ranks_is_not_filled_up_by_the_next(any_job):
    env = {"MPIEXEC_PORT_RANGE": "52361:52380", "LD_PRELOAD": LIBRARY}
    halo = any_job.program("halo")
    any_job.run(*any_job.mpirun(1), halo, ":", "-n", 1, "env", "-u", "LD_PRELOAD", halo, env=env)
    any_job.run(*any_job.mpirun(2), halo, env=env)
    assert sorted(len(files_of(run)) for run in any_job.runs()) == [1, 2]


def task_of_slurm(rank, ranks, **others):
    variables = {"JOB_ID": 7, "STEP_ID": 0, "PROCID": rank, "STEP_NUM_TASKS": ranks} | others
    return {f"SLURM_{name}": value for name, value in variables.items()}


@pytest.mark.parametrize("start", [f"{PROF} run", f"env LD_PRELOAD={LIBRARY}"], ids=["prof", "env"])
def test_each_command_of_a_tasks_shell_is_a_run(any_job, start):
    marked = f"{sys.executable} -c 'import nvtx, sys; nvtx.mark(sys.argv[1])'"
    script = f"{start} {marked} one; {start} {marked} two; {start} {any_job.program('halo')}; true"
    any_job.run("bash", "-c", script, env=task_of_slurm(0, 1))
    reports = [any_job.report(run)["run"] for run in any_job.runs()]
    assert [(run["ranks"], run["warnings"]) for run in reports] == 3 * [(1, [])]


def test_a_requeued_job_is_a_run_of_its_own(any_job):
    command = [sys.executable, "-c", "import nvtx; nvtx.mark('here')"]
    for restarts, rank in (0, 0), (1, 1), (1, 0):
        any_job.run(
            *command, env=task_of_slurm(rank, 2, RESTART_COUNT=restarts) | {"LD_PRELOAD": LIBRARY}
        )
    assert sorted(len(files_of(run)) for run in any_job.runs()) == [1, 2]


def test_a_child_in_another_folder_joins_its_parents_run(any_job):
    (any_job.folder / "elsewhere").mkdir()
    mark = "import nvtx, subprocess, sys; nvtx.mark('here')"
    start = f"{mark}; subprocess.run([sys.executable, '-c', {mark!r}], cwd='elsewhere')"
    any_job.run(sys.executable, "-c", start, env={"LD_PRELOAD": LIBRARY})
    assert len(any_job.report()["ranks"]) == 2 and not os.listdir(any_job.folder / "elsewhere")


def test_no_launcher(job):
    for _ in range(2):
        job.run(job.program("halo"), env={"LD_PRELOAD": LIBRARY})
    assert len(job.runs()) == 2
    assert_whole(job.report(), 400)


def test_relative_paths_survive_another_working_directory(job):
    (job.folder / "elsewhere").mkdir()
    shutil.copy(LIBRARY, job.folder)
    command = [*job.mpirun(2), "-wdir", "elsewhere", job.program("halo")]
    job.run(*command, env={"LD_PRELOAD": "./libprof.so", "LIBPROF_DIR": "logs"})
    assert_whole(job.report("logs"), 800)


def test_an_mpi_that_arrives_with_a_plugin(job):
    host = BUILD / "tests" / "plugin_host"
    job.run(*job.mpirun(2), host, job.program("libhalo.so"), env={"LD_PRELOAD": LIBRARY})
    assert_whole(job.report(), 800)
    assert job.timeline().find("MPI_Waitall")[0].args["site"].startswith("libhalo.so+")


def test_prof_run(job):
    done = job.prof(
        "run", "--dir", "my logs", "--log=off", "--", *job.mpirun(2), job.program("halo")
    )
    assert (done.stdout, done.stderr) == ("heat after 200 steps: 1000.000\n", "")
    assert counts(job.report("my logs"))["MPI_Allreduce"] == 40


def test_prof_run_leaves_the_command_its_words_status_and_preload(any_job):
    words = ["[a,b]", "--dir", "", "a b", "--"]
    script = 'printf "%s|" "$LD_PRELOAD" "$@"; exit 9'
    done = any_job.prof(
        "run", "sh", "-c", script, "sh", *words, env={"LD_PRELOAD": "libm.so.6"}, status=9
    )
    assert done.stdout.split("|")[:-1] == [f"{LIBRARY}:libm.so.6", *words]
    any_job.prof("run", "--", "sh", "-c", "kill -TERM $$", status=-15)
    assert "no-such-program" in any_job.prof("run", "no-such-program", status=127).stderr


@pytest.mark.parametrize("folder", ["with space", "plain"])
def test_prof_run_finds_the_library_beside_it(job, folder):
    prefix = job.folder / folder
    for source, place in ((PROF, "bin"), (LIBRARY, "lib")):
        (prefix / place).mkdir(parents=True)
        shutil.copy(source, prefix / place)
    job.run(prefix / "bin" / "prof", "run", "--", *job.mpirun(2), job.program("halo"))
    assert_whole(job.report(), 800)
