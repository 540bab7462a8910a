"""What docs/centres.md tells an administrator: the modules, the task prolog and Apptainer.

The tests under real Slurm and Apptainer run in scripts/soak, where those are installed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import slurm
from cluster import Cluster
from harness import BUILD, ROOT, Workspace, assert_whole
from test_hosts import NETWORK
from torch_jobs import PYTHON, SCRIPT

LMOD = Path("/usr/share/lmod/lmod/init/bash")
NOBODY = 65534
INJECTIONS = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH", "NCCL_PROFILER_PLUGIN"]
MARK = f'{sys.executable} -c "import nvtx; nvtx.mark(__name__)"'


@pytest.fixture(scope="module")
def prefix():
    """An installation that has been moved, and that other users can read."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        for component in "own", "python", "bundled":
            command = ["cmake", "--install", BUILD, "--prefix", "first", "--component", component]
            Workspace(folder, None).run(*command)
        yield (folder / "first").rename(folder / "libprof-1.0")


def from_page(heading, prefix):
    """The blocks of commands under a heading."""
    page = (ROOT / "docs/centres.md").read_text().replace("/opt/libprof", str(prefix))
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.S)


def linked(prefix, to):
    """A further installation, whose share/ a test may change."""
    shutil.copytree(prefix / "share/libprof", to / "share/libprof")
    for name in "bin", "lib":
        (to / name).symlink_to(prefix / name)
    return to


def login(job, prefix, script, env=None, **options):
    """Runs a script in a shell that has Lmod, with the job's folder as the home directory."""
    if not LMOD.exists():
        pytest.skip("Lmod is not installed")
    start = f"source {LMOD}; module use {prefix}/share/libprof/modulefiles; set -e\n"
    env = {"HOME": job.folder, "SCRATCH": "", "PYTHONPATH": "", "MODULEPATH": ""} | (env or {})
    # Lmod would keep a cache in the home directory, if the machine were slow.
    return job.run("bash", "-c", start + script, env=env | {"LMOD_IGNORE_CACHE": 1}, **options)


def variables(text):
    """What `env -0` printed, without Lmod's own records."""
    pairs = (entry.split("=", 1) for entry in text.split("\0") if entry)
    own = re.compile(r"_$|SHLVL|_ModuleTable|__LMOD_|LOADEDMODULES|_LMFILES_")
    return {name: value for name, value in pairs if value and not own.match(name)}


def sizes_of_runs(job):
    reports = [job.report(run) for run in job.runs()]
    for report in reports:
        assert report["run"]["complete"]
    return sorted(report["run"]["ranks"] for report in reports)


# The modules


def test_a_plain_mpirun_leaves_a_run(job, prefix):
    (job.folder / "work").mkdir()
    (job.folder / "work/app").symlink_to(job.program("halo"))
    (commands,) = from_page("The modules", prefix)
    commands = commands.replace("mpirun", f"mpirun.{job.mpi}")
    done = login(job, prefix, f"cd work\n{commands}")
    assert "halo.c:" in done.stdout and done.stderr == ""
    assert os.listdir(job.folder / "work") == ["app"]
    assert_whole(job.report(), 800)


def test_the_tools_alone_record_nothing(any_job, prefix):
    script = f"""
        module load libprof-always
        module load libprof
        mpirun.mpich -n 2 {any_job.program("halo")} >&2
        ls ${{MANPATH%%:*}}/man1/prof.1
        {sys.executable} -c 'import libprof; print(libprof.__file__)'
        env -0"""
    env = {"SCRATCH": any_job.folder / "scratch", "MANPATH": "/usr/share/man"}
    page, package, rest = login(any_job, prefix, script, env).stdout.split("\n", 2)
    assert page.startswith(str(prefix)) and package.startswith(str(prefix))
    ours = {name: value for name, value in variables(rest).items() if name.startswith("LIBPROF")}
    assert ours == {"LIBPROF_DIR": f"{any_job.folder}/scratch/libprof-out"}
    assert os.listdir(any_job.folder) == []


@pytest.mark.parametrize(
    "own",
    [{}, {"LD_PRELOAD": "libm.so.6", "LIBPROF_DIR": "/my logs", "LIBPROF_MODE": "summary"}],
    ids=["bare", "with the user's own"],
)
def test_unloading_restores_the_environment(any_job, prefix, own):
    unload = from_page("Opting out", prefix)[0]
    # The inner shell starts with the preload, as that of a batch script does.
    script = f"""
        env -0 > before
        module load libprof-always
        module load libprof-always
        env -0 > loaded
        bash -c '{unload} env -0 > inner; {MARK}'
        {unload}
        env -0 > after"""
    path = ":".join(dict.fromkeys(os.environ["PATH"].split(":")))  # Lmod drops repeats.
    assert login(any_job, prefix, script, own | {"PATH": path}).stderr == ""
    before, loaded, inner, after = (
        variables((any_job.folder / name).read_text())
        for name in ("before", "loaded", "inner", "after")
    )
    assert before == inner == after and not any_job.logs.exists()
    assert loaded["LD_PRELOAD"] == f"{prefix}/lib/libprof.so" + (":libm.so.6" if own else "")
    assert loaded["LIBPROF_DIR"] == own.get("LIBPROF_DIR", str(any_job.logs))


def test_unloading_keeps_what_was_set_later(any_job, prefix):
    script = """
        module load libprof-always
        export LIBPROF_MODE=trace LD_PRELOAD=libm.so.6:$LD_PRELOAD NCCL_PROFILER_PLUGIN=mine
        module unload libprof-always
        echo $LIBPROF_MODE $LD_PRELOAD $NCCL_PROFILER_PLUGIN ${LIBPROF_DIR-none}"""
    assert login(any_job, prefix, script).stdout == "trace libm.so.6 mine none\n"


def test_other_programs_print_nothing_and_leave_nothing(any_job, prefix):
    (any_job.folder / "hello.c").write_text("int main(void) { return 0; }\n")
    (any_job.folder / "tmp").mkdir()
    others = ["zsh -fc true", "ssh -F none -TG node", "ssh-keygen -q -N '' -f key", "su --version"]
    others = [f"{line} > /dev/null" for line in others if shutil.which(line.split()[0])]
    script = f"""
        module load libprof-always
        grep -q libprof.so /proc/self/maps
        sh -c 'make -s hello && ./hello'
        mpicc.mpich hello.c -o hello
        tar cz hello | tar xz
        git init -q repository
        {sys.executable} -c 'import multiprocessing, numpy; multiprocessing.Pool(2).map(abs, [1])'
        {"; ".join(others)}
        rm -rf hello* key* repository"""
    done = login(any_job, prefix, script, {"TMPDIR": any_job.folder / "tmp"})
    assert (done.stdout, done.stderr) == ("", "")
    assert [path.name for path in any_job.folder.rglob("*")] == ["tmp"]


def test_prof_works_under_the_preload(any_job, prefix):
    """The prof that runs the job is of another installation, whose library must be the only one."""
    script = f"""
        module load libprof-always
        {BUILD}/bin/prof run --warmup 1 --mode trace -- \
            mpirun.mpich -n 2 sh -c 'echo $LD_PRELOAD >> preloads; exec {any_job.program("halo")}'
        prof merge > /dev/null
        mpirun.mpich -n 2 prof report --json > report"""
    assert "warning" not in login(any_job, prefix, script).stderr
    assert (any_job.folder / "preloads").read_text().split() == 2 * [f"{BUILD}/lib/libprof.so"]
    assert len(any_job.runs()) == 1
    assert_whole(json.loads((any_job.folder / "report").read_text()), 800)


def test_a_program_that_is_merely_called_prof_is_recorded(any_job, prefix):
    shutil.copy(any_job.program("halo"), any_job.folder / "prof")
    login(any_job, prefix, "module load libprof-always; ./prof")
    assert sizes_of_runs(any_job) == [1]


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_an_excluded_program_and_its_children_lose_only_libprof(any_job, prefix, shell):
    env = {
        "LD_PRELOAD": f"libm.so.6 {prefix}/lib/libprof.so",
        "LIBPROF_EXCLUDE": f"other,{shell}",
        "NCCL_PROFILER_PLUGIN": "mine",
    }
    script = f'{MARK}; echo "$1"; env -0; exit 7'
    done = any_job.run("env", shell, "-c", script, "name", "two words", env=env, status=7)
    argument, rest = done.stdout.split("\n", 1)
    seen = [variables(rest).get(name) for name in ["LD_PRELOAD", *INJECTIONS]]
    assert (argument, seen) == ("two words", ["libm.so.6", None, None, "mine"])
    assert not any_job.logs.exists()


def test_a_module_file_may_be_linked_but_not_copied(any_job, prefix):
    (file,) = prefix.glob("share/libprof/modulefiles/libprof-always/*.lua")
    (any_job.folder / "tree").mkdir()
    (any_job.folder / "tree/link.lua").symlink_to(file)
    shutil.copy(file, any_job.folder / "tree/copy.lua")
    done = login(any_job, prefix, "module use tree; module load link; echo $LD_PRELOAD")
    assert done.stdout == f"{prefix}/lib/libprof.so\n"
    done = login(any_job, prefix, "module use tree; module load copy", status=1)
    assert "instead of copying it" in " ".join(done.stderr.split())


# The prolog


def prolog(job, prefix, **env):
    """What it tells Slurm, for a task that has only these variables."""
    words = [f"{name}={value}" for name, value in ({"HOME": "/home/me"} | env).items()]
    done = job.run("env", "-i", *words, prefix / "share/libprof/task-prolog")
    assert done.stderr == ""
    return done.stdout.splitlines()


def test_the_prolog_adds_the_preload_and_the_defaults(any_job, prefix):
    (any_job.folder / "noisy").write_text("echo export NOISE=1; exit 1\n")
    own = {"LD_PRELOAD": "libm.so.6 libdl.so.2", "LIBPROF_MODE": "trace", "BASH_ENV": "noisy"}
    assert prolog(any_job, prefix, **own) == [
        f"export LD_PRELOAD={prefix}/lib/libprof.so:libm.so.6:libdl.so.2",
        "export LIBPROF_DIR=/home/me/libprof-out",
        "export LIBPROF_LOG=warn",
        "export LIBPROF_EXCLUDE=apptainer,singularity",
    ]


def test_the_prolog_leaves_a_preloaded_task_alone(any_job, prefix):
    library = BUILD / "lib/libprof.so"
    assert prolog(any_job, prefix, LD_PRELOAD=library) == []
    assert prolog(any_job, prefix, LD_PRELOAD=library, LIBPROF_INVOCATION=1, NO_LIBPROF=1) == []


def test_opting_out_of_the_prolog(any_job, prefix):
    library = prefix / "lib/libprof.so"
    assert prolog(any_job, prefix, NO_LIBPROF=1, LD_PRELOAD="libm.so.6") == []
    assert prolog(any_job, prefix, NO_LIBPROF=1, LD_PRELOAD=library)[0] == "unset LD_PRELOAD"
    inherited = {"LD_PRELOAD": f"{library}:libm.so.6", "NCCL_PROFILER_PLUGIN": "mine"}
    assert prolog(any_job, prefix, NO_LIBPROF=1, **inherited) == [
        "export LD_PRELOAD=libm.so.6",
        "unset CUDA_INJECTION64_PATH",
        "unset NVTX_INJECTION64_PATH",
    ]


def test_a_library_that_cannot_be_preloaded_is_refused(any_job, prefix):
    spaced = linked(prefix, any_job.folder / "my tools")
    missing = linked(prefix, any_job.folder / "missing")
    (missing / "lib").unlink()
    for broken in spaced, missing:
        (line,) = prolog(any_job, broken)
        assert line.startswith("print libprof: warning: not tracing")
    done = login(any_job, missing, "module load libprof-always", status=1)
    assert "cannot be preloaded" in " ".join(done.stderr.split())


def test_the_centres_own_defaults(any_job, prefix):
    site = linked(prefix, any_job.folder / "site")
    settings = from_page("Defaults, and where the logs go", prefix)[0]
    (site / "share/libprof/site.sh").write_text(settings)
    lines = prolog(any_job, site, SLURM_JOB_USER="alice")
    assert [line for line in lines if re.search("_DIR|_SAMPLE", line)] == [
        "export LIBPROF_DIR=/scratch/profiles/alice",
        "export LIBPROF_SAMPLE=20",
    ]
    script = (
        "for m in libprof{,-always}; do module -q load $m; echo $LIBPROF_DIR $LIBPROF_SAMPLE; done"
    )
    assert login(any_job, site, script, {"USER": "alice"}).stdout.splitlines() == [
        "/scratch/profiles/alice",
        "/scratch/profiles/alice 20",
    ]


# Real Slurm


@pytest.fixture
def under_slurm(tmp_path, prefix):
    """Starts Slurm with further lines of slurm.conf, and runs a script on its first node."""
    if not slurm.is_installed():
        pytest.skip(f"it needs the packages {slurm.PACKAGES}")
    cluster = Cluster()
    state = tmp_path / "slurm"
    state.mkdir()

    def run(job, configuration, script, mpi_plugin="none"):
        with slurm.running(cluster, state, configuration) as env:
            env |= NETWORK | {"HOME": job.folder, "SCRATCH": "", "SLURM_MPI_TYPE": mpi_plugin}
            return job.run(*slurm.on_node(cluster, state, 1), "bash", "-ec", script, env=env)

    try:
        try:
            cluster.create()
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces need root and iproute2: {error}")
        yield run
    finally:
        cluster.remove()


def mpi_plugin_of(job):
    return "pmix" if job.mpi == "openmpi" else "pmi2"


@pytest.mark.soak
def test_a_user_tries_the_prolog(job, prefix, under_slurm):
    (job.folder / "app").symlink_to(job.program("halo"))
    step = from_page("The Slurm task prolog", prefix)[1]
    done = under_slurm(job, "", f"export SLURM_NNODES=2\n{step}srun -n 2 ./app", mpi_plugin_of(job))
    assert "libprof" not in done.stderr and len(job.runs()) == 1
    assert_whole(job.report(), 1600)


@pytest.mark.soak
def test_each_step_of_each_job_is_a_run(job, prefix, under_slurm):
    (job.folder / "app").symlink_to(job.program("halo"))
    whole_job, one_step = from_page("Opting out", prefix)[1].splitlines()
    (job.folder / "job.sh").write_text(f"""#!/bin/bash -e
#SBATCH --nodes=2 --ntasks=4 --wait
srun ./app
srun -n 2 ./app
{one_step}
NO_LIBPROF=1 srun -n 2 {MARK}
mpirun.{job.mpi} -n 3 ./app
LD_PRELOAD=libm.so.6 srun -n 2 printenv LD_PRELOAD > preloads
""")
    configuration = from_page("The Slurm task prolog", prefix)[0]
    under_slurm(job, configuration, f"{whole_job}\nsbatch job.sh", mpi_plugin_of(job))
    assert sizes_of_runs(job) == [2, 3, 4]
    preloads = (job.folder / "preloads").read_text().split()
    assert preloads == 2 * [f"{prefix}/lib/libprof.so:libm.so.6"]
    assert not any("libprof" in path.read_text() for path in job.folder.glob("slurm-*.out"))


@pytest.mark.soak
def test_torchrun_on_two_nodes_is_one_run(any_job, prefix, under_slurm):
    meeting = "--nnodes 2 --rdzv-backend c10d --rdzv-endpoint node1:29500"
    script = f"GLOO_SOCKET_IFNAME=eth0 srun -N 2 {PYTHON} -m torch.distributed.run {meeting}"
    configuration = from_page("The Slurm task prolog", prefix)[0]
    under_slurm(any_job, configuration, f"{script} {SCRIPT} healthy")
    assert sizes_of_runs(any_job) == [2]
    assert {rank["host"] for rank in any_job.report()["ranks"]} == {"node1", "node2"}


# Real Apptainer


@pytest.fixture
def with_image(prefix):
    """Runs a script as an ordinary user, beside an image that has the only copy of its program."""
    if not shutil.which("apptainer"):
        pytest.skip("Apptainer is not installed")
    with tempfile.TemporaryDirectory() as name:
        job = Workspace(Path(name), "mpich")
        files = {job.program("halo"): "opt/app/halo", "/bin/sh": "bin/sh"}
        needed = job.run("ldd", *files, prefix / "lib/libprof.so").stdout
        files |= {path: path[1:] for path in re.findall(r"(/\S+) \(0x", needed)}
        for source, inside in files.items():
            (job.folder / "root" / inside).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, job.folder / "root" / inside)
        job.run("apptainer", "build", "--sandbox", "app.sif", "root", env={"HOME": job.folder})
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        if user:
            os.chown(job.folder, NOBODY, NOBODY)
        # Only what is bound explicitly is to be seen inside.
        env = {"APPTAINER_NO_MOUNT": "tmp,home,cwd", "APPTAINER_PWD": "/"}
        # Ranks in different user namespaces cannot share memory through /proc.
        env |= {"UCX_POSIX_USE_PROC_LINK": "n"}

        def run(script):
            return login(job, prefix, f"module load libprof-always\n{script}", env, **user)

        yield job, run


@pytest.mark.soak
def test_a_container_runs_as_if_libprof_were_not_there(with_image):
    job, run = with_image
    show = "apptainer exec app.sif sh -c 'echo $LD_PRELOAD $NVTX_INJECTION64_PATH'"
    assert "cannot be preloaded" in run(f"LIBPROF_EXCLUDE= {show}").stderr
    done = run(f"{show}; LD_PRELOAD=$LD_PRELOAD:libm.so.6 {show}")
    assert done.stdout == "\nlibm.so.6\n" and "libprof" not in done.stderr
    (job.folder / "app.sif/.singularity.d/env/90-environment.sh").write_text(
        "export LD_PRELOAD=libc.so.6\n"
    )
    assert run(show).stdout == "libc.so.6\n"


@pytest.mark.soak
def test_a_job_in_containers_is_recorded(with_image, prefix):
    job, run = with_image
    record, name_lines = from_page("Apptainer", prefix)
    *exports, launch = record.splitlines(keepends=True)
    exports = "".join(exports)
    assert "libprof" not in run(exports + launch.replace("mpirun", "mpirun.mpich")).stderr
    assert sizes_of_runs(job) == [2]
    before = run("prof report")
    assert "halo.c:" not in before.stdout and "/opt/app/halo" in before.stderr
    run(exports + name_lines)
    assert "halo.c:" in run("prof report").stdout

    run(exports + "apptainer exec --cleanenv app.sif /opt/app/halo")
    assert sizes_of_runs(job) == [1, 2]
    shutil.copy(job.folder / "app.sif/opt/app/halo", job.runs()[-1])
    assert "halo.c:" in run("prof report --all").stdout
