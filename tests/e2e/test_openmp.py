"""OpenMP's regions under GCC's runtime and LLVM's, with no rebuild."""

import pytest
from harness import LIBRARY, Workspace, line_of, needs_perf, sampled_functions
from stalls import true_times

# The last has GCC's calls answered by LLVM's runtime.
BUILDS = {
    "gcc": ["-cc=gcc", "-fopenmp"],
    "clang": ["-cc=clang", "-fopenmp"],
    "mixed": ["-cc=gcc", "-fopenmp", "-Wl,--as-needed", "-l:libomp.so.5"],
}
TOOL = """
#include <stdio.h>
static int Start(void* look_up, int device, void* data) { return puts("own tool") > 0; }
static void End(void* data) {}
void* ompt_start_tool(unsigned version, const char* runtime) {
  static void* tool[3] = {Start, End};
  return tool;
}
"""
HOST = """
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>
int main(int argc, char** argv) {
  MPI_Init(0, 0);
  void* plugins[3];
  for (int at = 1; at < argc; ++at) plugins[at - 1] = dlopen(argv[at], RTLD_LAZY);
  sleep(1);
  for (int at = 1; at < argc; ++at) ((void (*)(void))dlsym(plugins[at - 1], "Uneven"))();
  return MPI_Finalize();
}
"""
SOLVER = """
#include <mpi.h>
namespace mesh {
[[gnu::noipa]] void Relax(int rounds) {
#pragma omp parallel
  for (volatile int round = 0; round < rounds; round = round + 1) continue;
}
}
int main() { MPI_Init(0, 0); mesh::Relax(1000); return MPI_Finalize(); }
"""
RUNTIMES = pytest.mark.parametrize("build", ["gcc", "clang"])


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    job = Workspace(tmp_path_factory.mktemp("regions"), "mpich")
    return {
        name: job.compile("mpicc.mpich", "regions.c", name, *flags)
        for name, flags in BUILDS.items()
    }


def kinds(report):
    return {finding["kind"]: finding for finding in report["findings"]}


@true_times
@RUNTIMES
def test_a_serial_section(any_job, programs, build):
    needs_perf()
    # The default rate gives a thread only 50 samples, too few for the functions' times below.
    any_job.launch(1, programs[build], "serial", env={"LIBPROF_SAMPLE": 500})
    report = any_job.report()
    assert report["efficiency"]["threads"] == pytest.approx(0.7, abs=0.03)
    finding = kinds(report)["serial_section"]
    assert finding["share"] == pytest.approx(0.3, abs=0.03)
    assert finding["functions"][0]["name"] == "Prepare" and "thread_imbalance" not in kinds(report)
    assert report["time_split"]["openmp_idle_s"] == pytest.approx(0.15, abs=0.03)
    # A worker that spins meanwhile is in neither.
    times = sampled_functions(report)
    planted = {"Prepare", "Serial", f"[{build}]"}
    assert sum(time for name, time in times.items() if name not in planted) < 0.03, times
    assert sum(times.values()) == pytest.approx(0.7, abs=0.15)


@true_times
def test_a_region_with_a_large_frame_is_not_called_serial(any_job, programs):
    needs_perf()
    any_job.launch(1, programs["gcc"], "large_frame", env={"LIBPROF_SAMPLE": 500})
    functions = kinds(any_job.report())["serial_section"]["functions"]
    assert [function["name"] for function in functions] == ["Prepare"]


@true_times
@RUNTIMES
def test_an_uneven_region(any_job, programs, build):
    any_job.launch(1, programs[build], "uneven")
    report = any_job.report()
    assert report["efficiency"]["threads"] == pytest.approx(0.6, abs=0.03)
    region = kinds(report)["thread_imbalance"]["region"]
    assert (region["function"], region["line"]) == ("Uneven", line_of("regions.c", "uneven"))
    events = any_job.timeline().events
    assert sum(event.name.startswith("parallel regions.c:") for event in events) == 50
    work = {}
    for event in (event for event in events if event.name == "work"):
        work[event.row] = work.get(event.row, 0) + event.args["work_ns"] / 1e9
    assert sorted(work.values()) == pytest.approx([0.1, 0.5], abs=0.03)


@true_times
@RUNTIMES
@pytest.mark.parametrize("scenario, efficiency", [("turns", 0.5), ("tasks", 1)])
def test_barriers_and_locks_wait_and_tasks_work(any_job, programs, build, scenario, efficiency):
    any_job.launch(1, programs[build], scenario)
    assert any_job.report()["efficiency"]["threads"] == pytest.approx(efficiency, abs=0.04)


@true_times
def test_time_in_mpi_is_no_work(any_job, programs):
    env = {"OMP_WAIT_POLICY": "passive"}
    any_job.launch(2, programs["gcc"], "calling", env=env)
    # Rank 1 works on both threads. Of rank 0's, one is in MPI and the other waits.
    assert any_job.report()["efficiency"]["threads"] == pytest.approx(2 / 3, abs=0.1)


@pytest.mark.parametrize("build", BUILDS)
def test_every_form_gives_the_same_result_and_counts_once(any_job, programs, build):
    env = {"OMP_WAIT_POLICY": "passive"}
    assert any_job.launch_unchanged(1, programs[build], "forms", env=env).stdout == "1041224\n"
    report = any_job.report()
    counts = {region["line"]: region["count"] for region in report["parallel_regions"]}
    assert counts.pop(line_of("regions.c", "tiny")) == 20000
    assert list(counts.values()) == [1] * 5
    assert any_job.trace(0).stat().st_size < 200_000 and report["run"]["complete"]


@pytest.mark.parametrize("variable", ["OMP_TOOL_LIBRARIES", "LD_PRELOAD"])
def test_a_users_own_tool_is_left_alone(any_job, programs, variable):
    (any_job.folder / "tool.c").write_text(TOOL)
    any_job.run("cc", "-shared", "-fPIC", "tool.c", "-o", "tool.so")
    tool = any_job.folder / "tool.so"
    env = {variable: f"{LIBRARY}:{tool}" if variable == "LD_PRELOAD" else tool}
    assert any_job.launch(1, programs["clang"], "tasks", env=env).stdout == "own tool\n"
    assert any_job.report()["efficiency"]["threads"] is None


def test_plugins_that_bring_their_own_runtimes(any_job):
    library = any_job.run("gcc", "-print-file-name=libgomp.so.1").stdout.strip()
    with open(library, "rb") as original:
        renamed = original.read().replace(b"libgomp.so.1\0", b"libgomp-2.so\0")
    (any_job.folder / "libgomp-2.so").write_bytes(renamed)
    own = ["-Wl,--as-needed", "-L.", "-l:libgomp-2.so", f"-Wl,-rpath,{any_job.folder}"]
    plugins = [
        any_job.compile("mpicc.mpich", "regions.c", f"{at}.so", "-shared", "-fPIC", *flags)
        for at, flags in enumerate([BUILDS["gcc"], BUILDS["gcc"] + own, BUILDS["clang"]])
    ]
    assert "libgomp-2.so" in any_job.run("ldd", plugins[1]).stdout
    (any_job.folder / "host.c").write_text(HOST)
    any_job.run("mpicc.mpich", "host.c", "-o", "host")
    any_job.launch(1, any_job.folder / "host", *plugins)
    (region,) = any_job.report()["parallel_regions"]
    assert (region["count"], region["threads"]) == (150, 2)


@pytest.mark.parametrize("flags", [["-g"], []], ids=["lines", "symbols"])
def test_a_cpp_region_has_its_functions_name(any_job, flags):
    (any_job.folder / "solver.cc").write_text(SOLVER)
    any_job.run("mpicxx.mpich", "-O2", "-fopenmp", *flags, "solver.cc", "-o", "solver")
    any_job.launch(1, any_job.folder / "solver")
    (region,) = any_job.report()["parallel_regions"]
    assert region["function"] == "mesh::Relax(int)"


def test_fortran_has_its_own_names_and_its_formatting_is_io(any_job):
    needs_perf()
    program = any_job.compile("mpif90.mpich", "regions.f90", "regions", "-fopenmp")
    any_job.launch(1, program, env={"OMP_WAIT_POLICY": "passive"})
    report = any_job.report()
    assert [region["function"] for region in report["parallel_regions"]] == ["smooth"]
    assert kinds(report)["io"]["functions"][0]["name"] == "dump"
