"""Launches real MPI jobs under the preload, and runs prof on what they leave."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from stalls import begin_span, job_spans
from timeline import Timeline

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PROGRAMS = ROOT / "tests" / "programs"
# From scripts/sanitize: the sanitizer's runtime, which must be loaded before all else.
SANITIZER = os.environ.get("LIBPROF_TEST_SANITIZER")
PRODUCT = ROOT / "build-sanitize" if SANITIZER else BUILD
LIBRARY = PRODUCT / "lib" / "libprof.so"
PROF = PRODUCT / "bin" / "prof"
# For a test that needs as many samples as a user gets by default. A sanitizer makes each one ten
# times as costly, and the sampler keeps to its budget by taking fewer. A higher rate raises that.
USUAL_SAMPLES = {"LIBPROF_SAMPLE": 1000} if SANITIZER else {}
CUDA = ROOT / ".venv" / "cuda"
DOUBLES = BUILD / "tests" / "gpu"
DENY = BUILD / "tests" / "deny"
STENCIL = "void stencil<double>(double*, int)"  # The usual kernel of tests/gpu/scenarios.cc.
TRACE_HEADER_BYTES = 14
DEBIAN_MPIS = ["openmpi", "mpich"]
MPIS = os.environ.get("LIBPROF_TEST_MPIS", "").split() or DEBIAN_MPIS

# For the tests themselves, and for the scripts and notebooks that they start.
PYTHON_PACKAGES = PRODUCT / "lib" / "python3" / "dist-packages"
sys.path.insert(0, str(PYTHON_PACKAGES))
os.environ["PYTHONPATH"] = str(PYTHON_PACKAGES)

ENVIRONMENT = {name: value for name, value in os.environ.items() if "LIBPROF" not in name} | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    # Shared memory and loopback only.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "I_MPI_FABRICS": "shm",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "UCX_TLS": "self,sm",
}
if "PYTEST_XDIST_WORKER" in os.environ:
    # Jobs that run side by side would all take the first cores.
    ENVIRONMENT |= {"OMPI_MCA_hwloc_base_binding_policy": "none"}


def sanitized(command, env):
    """A finding ends its process with status 99, which no test expects."""
    options = "exitcode=99:verify_asan_link_order=0"
    if "LD_PRELOAD" in env or command[:2] == (PROF, "run"):
        env = env | {"LD_PRELOAD": f"{SANITIZER}:{env.get('LD_PRELOAD', '')}".rstrip(":")}
    if command[0] != PROF or command[1:2] == ("run",):
        # The programs' leaks and crashes are their own.
        options += ":detect_leaks=0:handle_segv=0"
    return env | {"ASAN_OPTIONS": options, "UBSAN_OPTIONS": "exitcode=99"}


class Workspace:
    def __init__(self, folder, mpi):
        self.folder = folder
        self.mpi = mpi
        self.logs = folder / "libprof-out"

    def program(self, name):
        return BUILD / "tests" / self.mpi / name

    def compile(self, compiler, source, output, *flags):
        """For what CMake does not build. Returns the output's path."""
        self.run(compiler, "-g", PROGRAMS / source, "-o", output, *flags)
        return self.folder / output

    def compile_fortran(self, source, output, *flags):
        """The same, but it skips the test where an MPI that is not Debian's cannot build it."""
        compiler = f"mpif90.{self.mpi}"
        if self.mpi not in ("openmpi", "mpich") and (
            not shutil.which(compiler)
            or self.run(compiler, PROGRAMS / source, "-o", output, *flags, status=None).returncode
        ):
            pytest.skip("this MPI has no such binding for this compiler")
        return self.compile(compiler, source, output, *flags)

    def folding(self, mode, *preloads):
        """The environment in which programs/folding.c breaks into a process's exit."""
        shim = self.compile("cc", "folding.c", "folding.so", "-shared", "-fPIC")
        preload = ":".join(map(str, [shim, *preloads]))
        return {"LD_PRELOAD": preload, "FOLDING": mode, "FOLDING_STEP": 0}

    def mpirun(self, ranks):
        return [f"mpirun.{self.mpi}", "-n", ranks]

    @contextlib.contextmanager
    def start(self, *command, env=None, **options):
        """A process in a group of its own, all of which ends with the block."""
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder}
        if SANITIZER:
            env = sanitized(command, env or {})
        end_span = begin_span()
        with subprocess.Popen(
            [str(word) for word in command],
            env=ENVIRONMENT | {name: str(value) for name, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            text=True,
            errors="backslashreplace",
            start_new_session=True,
            **defaults | options,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGTERM)
                    try:
                        process.wait(30)
                    except subprocess.TimeoutExpired:
                        # Open MPI 4.1's launcher can deadlock in PMIx_server_finalize as it ends.
                        os.killpg(process.pid, signal.SIGKILL)
                if command[0] != PROF or "run" in command[1:2]:
                    job_spans.append(end_span())

    def run(self, *command, status=0, timeout=240, **options):
        with self.start(*command, **options) as process:
            stdout, stderr = process.communicate(timeout=timeout)
        # Unlike an assertion, these earn no test a further try.
        if re.search("Sanitizer|runtime error: ", stderr or ""):
            pytest.fail(stderr)
        if status not in (None, process.returncode):
            pytest.fail(f"status {process.returncode}, not {status}: {command}\n{stdout}\n{stderr}")
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def launch(self, ranks, program, *arguments, preload=True, env=None, **options):
        """As a user does, with the preload on the launcher."""
        env = ({"LD_PRELOAD": LIBRARY} if preload else {}) | (env or {})
        return self.run(*self.mpirun(ranks), self.program(program), *arguments, env=env, **options)

    def launch_unchanged(self, *arguments, **options):
        """Launches with and without the preload, and requires the same output and status."""
        bare = self.launch(*arguments, preload=False, **options)
        traced = self.launch(*arguments, **options)
        assert lines_of_ranks(traced) == lines_of_ranks(bare)
        assert traced.returncode == bare.returncode
        return traced

    def require_support(self, *arguments, **options):
        """Skips the test if this MPI fails the launch even unprofiled."""
        try:
            works = not self.launch(
                *arguments, preload=False, status=None, timeout=30, **options
            ).returncode
        except subprocess.TimeoutExpired:
            works = False
        if not works:
            pytest.skip("this build of MPI fails the program without the preload too")

    def for_mpi4py(self):
        """Points the wheel, which holds no MPI, at this one."""
        libraries = self.run("ldd", self.program("halo")).stdout.splitlines()
        (library,) = (line.split()[2] for line in libraries if line.strip().startswith("libmpi"))
        if "libmpi_abi" in library:
            pytest.skip("the wheel has no module for the standard ABI")
        (self.folder / "lib").mkdir()
        name = "libmpi.so.40" if "openmpi" in self.mpi else "libmpi.so.12"
        (self.folder / "lib" / name).symlink_to(library)
        return {
            "MPI4PY_LIBMPI": library,
            "LD_LIBRARY_PATH": f"{os.path.dirname(library)}:{self.folder}/lib",
        }

    def python(self, version):
        """Skips the test where the machine has no such Python."""
        pythons = [
            *Path.home().glob(f".pyenv/versions/{version}.*/bin/python"),
            shutil.which(f"python{version}"),
        ]
        if not pythons[0] or self.run(pythons[0], "-V", status=None).returncode:
            pytest.skip(f"this machine has no Python {version}")
        return pythons[0]

    def prof(self, *arguments, **options):
        return self.run(PROF, *arguments, **options)

    def report(self, *arguments):
        return json.loads(self.prof("report", "--json", *arguments).stdout)

    def memory(self, *arguments, **options):
        return json.loads(self.prof("memory", "--json", *arguments, **options).stdout)

    def status(self, *arguments):
        return json.loads(self.prof("status", "--json", *arguments).stdout)

    def assert_check(self, *arguments, is_slower):
        """Runs `prof compare --fail-above 5%`. Its result rests on true times, so it is asserted,
        as other statuses are not."""
        done = self.prof("compare", "--fail-above", "5%", *arguments, status=None)
        if done.returncode not in (0, 3):
            pytest.fail(done.stderr)
        assert (done.returncode == 3) == is_slower, done.stdout + done.stderr
        return done

    @contextlib.contextmanager
    def running(self, ranks, program, *arguments, env=None):
        """A profiled job, from when all its ranks record. It is cancelled with the block."""
        env = {"LD_PRELOAD": LIBRARY} | (env or {})
        command = [*self.mpirun(ranks), self.program(program), *arguments]
        with self.start(*command, env=env) as process:
            self.wait_for_ranks(ranks)
            yield process

    def wait_for_ranks(self, ranks):
        """A rank's file of buffers is empty until the rank has chosen where to keep them."""

        def are_ready():
            files = self.logs.glob("runs/*/*.buffers")
            with contextlib.suppress(FileNotFoundError):  # Renamed, as a process becomes a rank.
                return sum(path.stat().st_size > 0 for path in files) == ranks

        eventually(are_ready)

    def status_when(self, condition, *arguments):
        """The first status of a live job that meets `condition`."""
        seen = [None]

        def met():
            seen[0] = self.status(*arguments)
            return condition(seen[0])

        try:
            eventually(met, seconds=60)
        except TimeoutError:
            pytest.fail(json.dumps(seen[0], indent=1))
        return seen[0]

    def runs(self):
        return sorted((self.logs / "runs").iterdir())

    def trace(self, rank):
        (run,) = self.runs()
        return run / f"rank-{rank}.trace.pb"

    def timeline(self, *arguments):
        self.prof("merge", *arguments)
        (path,) = self.logs.glob("plugins/profile/*/*.xplane.pb")
        return Timeline(path)


def eventually(condition, seconds=120):
    """Waits until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if value := condition():
            return value
        time.sleep(0.1)
    raise TimeoutError


def needs_perf():
    """Skips the test on a host that denies a process the perf events of its own threads."""
    if subprocess.run([DENY, "probe"], check=False).returncode:
        pytest.skip("this host denies perf events")


def sampled_functions(report):
    return by_name(report["samples"]["functions"], "time_s")


def files_of(run):
    """Less what prof adds."""
    names = {path.name for path in run.iterdir() if not path.name.startswith(".cache-")}
    return sorted(names - {"names.json", "summary.json", "labels.json"})


def split_frames(path):
    """A trace's header, and then its frames."""
    data = path.read_bytes()
    pieces = [data[:TRACE_HEADER_BYTES]]
    at = TRACE_HEADER_BYTES
    while at < len(data):
        size = 5 + sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[at + 1 : at + 5]))
        pieces.append(data[at : at + size])
        at += size
    return pieces


def lines_of_ranks(done):
    """What a job printed, whichever order its launcher passed the ranks' lines on in."""
    return sorted(done.stdout.splitlines())


def source_line(program, site):
    """The text of the line that a site in the timeline stands for."""
    address = int(site.split("+")[1], 16) - 1
    place = subprocess.check_output(["addr2line", "-e", program, hex(address)], text=True)
    path, line = place.split()[0].rsplit(":", 1)
    return Path(path).read_text().splitlines()[int(line) - 1]


def line_of(source, mark):
    """The number of the one line of a test program that ends with that comment."""
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = (at + 1 for at, line in enumerate(lines) if re.search(f"  [/#!]+ {mark}$", line))
    return number


def counts(report):
    return by_name(report["calls"])


def by_name(entries, key="count"):
    return {entry["name"]: entry[key] for entry in entries}


def with_doubles(*faults, **variables):
    """The environment of a process that is profiled on the doubles of tests/gpu."""
    return {
        "LD_PRELOAD": LIBRARY,
        "LIBPROF_CUPTI_LIBRARY": DOUBLES / "libcupti.so.13",
        "GPU_DOUBLE": ",".join(faults),
    } | variables


def with_nvml(*faults, **variables):
    return with_doubles(*faults, LD_LIBRARY_PATH=DOUBLES / "nvml", **variables)


def alone(job, scenario, *faults, argument="", **variables):
    """Runs a scenario on the doubles, with no MPI. Returns the finished process and its report."""
    done = job.run(job.program("gpu"), scenario, argument, env=with_doubles(*faults, **variables))
    return done, job.report()


def simulate(job, ranks, steps, *options):
    """Writes a halo exchange with tests/bench/simulate.cc, and returns the run's folder."""
    folder = job.logs / "runs" / "halo"
    job.run(BUILD / "tests" / "simulate", folder, ranks, steps, *options)
    return folder


def warnings_in(stderr):
    return [line for line in stderr.splitlines() if line.startswith("libprof: warning")]


def matrix(report):
    cells = report["messages"]["matrix"]
    return {(cell["from"], cell["to"]): (cell["count"], cell["bytes"]) for cell in cells}


def assert_whole(report, matched):
    """The run is complete, and has that many messages, all matched and none backwards."""
    assert report["run"]["warnings"] == []
    assert (report["run"]["complete"], report["run"]["lost_events"]) == (True, 0)
    totals = {key: value for key, value in report["messages"].items() if key != "matrix"}
    assert totals == {
        "matched": matched,
        "unmatched_sends": 0,
        "unmatched_receives": 0,
        "backwards": 0,
    }
