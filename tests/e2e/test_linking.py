"""Each caller reaches its own library, and is traced or named. See programs/plugins.c."""

import pytest
from harness import LIBRARY, assert_whole, counts, warnings_in

ONCE_EACH = {"MPI_Init": 2, "MPI_Barrier": 2, "MPI_Finalize": 2}
SOLVED = "Solve 4321;"


def plugin(job, name, *flags, compiler="cc"):
    return job.compile(compiler, "plugins.c", f"{name}.so", "-shared", "-fPIC", "-O2", *flags)


def worker(job):
    return plugin(job, "worker", "-DWORKER", compiler=f"mpicc.{job.mpi}")


def program(job, with_mpi=False):
    if with_mpi:
        return job.compile(
            f"mpicc.{job.mpi}", "plugins.c", "app", "-DPROGRAM", "-DWORKER", "-rdynamic"
        )
    return job.compile("cc", "plugins.c", "app", "-DPROGRAM")


def solver(job, form):
    if form == "within":
        return plugin(job, "solver", "-DSOLVER", "-DSTUB")
    stub = plugin(job, "stub", "-DSTUB")
    if form == "beside":
        return plugin(job, "solver", "-DSOLVER", stub)
    # As a library does that leaves its MPI to whoever links with it.
    return plugin(job, "both", "-Wl,--no-as-needed", plugin(job, "solver", "-DSOLVER"), stub)


@pytest.mark.parametrize("form", ["beside", "within", "unnamed"])
def test_a_serial_stub_in_one_plugin_and_a_real_mpi_in_another(any_job, form):
    app, stub, real = program(any_job), solver(any_job, form), worker(any_job)
    for words in (
        [stub, "Solve", real, "Start", "Meet", "Solve", "Stop"],
        [real, "Start", stub, "Solve", "Meet", "Stop", "Solve"],
        [real, "Start", "lazy", stub, "Jump", "Solve", "Meet", "Stop"],
        [stub, "global", real, "Start", "Solve", "Meet", "Stop"],
        [real, "Start", "global", stub, "Solve", "Meet", "Stop"],
    ):
        done = any_job.launch_unchanged(2, app, *words)
        assert SOLVED in done.stdout and not warnings_in(done.stderr)
        assert counts(any_job.report()) == ONCE_EACH


def test_a_stub_that_is_bound_deeply_beside_the_programs_own_mpi(job):
    words = [".Start", "deep", "lazy", solver(job, "beside"), ".Meet", "Solve", ".Stop"]
    done = job.launch_unchanged(2, program(job, with_mpi=True), *words)
    assert SOLVED in done.stdout and not warnings_in(done.stderr)
    assert counts(job.report()) == ONCE_EACH


def test_a_second_real_mpi_is_reached_and_named(any_job):
    other = plugin(any_job, "other", "-DWORKER", compiler="mpicc.openmpi")
    words = [worker(any_job), "Start", other, "Start", "Meet", "Stop"]
    done = any_job.run(program(any_job), *words, env={"LD_PRELOAD": LIBRARY})
    assert done.stdout == "Start 0;Start 0;Meet 0;Stop 0;\n"
    report = any_job.report()
    assert counts(report) == {"MPI_Init": 1} and "a second MPI" in " ".join(
        report["run"]["warnings"]
    )


def test_a_serial_stub_runs_untouched_with_one_warning(any_job):
    stub = any_job.compile("cc", "serial_stub.c", "libstub.so", "-DLIBRARY", "-shared", "-fPIC")
    app = any_job.compile("cc", "serial_stub.c", "serial", stub)
    done = any_job.run(app, env={"LD_PRELOAD": LIBRARY})
    assert done.stdout == "42 10\n"
    (warning,) = done.stderr.splitlines()
    assert "not tracing" in warning
    assert not any_job.logs.exists()


@pytest.mark.parametrize(
    ("words", "barriers", "escaped"),
    [
        ("deep {} Meet .Meet Meet", 2, True),
        ("deep {} Meet close .Meet", 1, True),
        ("deep lazy {} .Meet Meet", 2, False),
    ],
)
def test_a_deeply_bound_plugin_is_traced_or_named(any_job, words, barriers, escaped):
    words = [".Start", *words.format(worker(any_job)).split(), ".Stop"]
    done = any_job.launch(2, program(any_job, with_mpi=True), *words)
    report = any_job.report()
    assert counts(report)["MPI_Barrier"] == 2 * barriers
    for warnings in warnings_in(done.stderr), report["run"]["warnings"]:
        assert sum("worker.so may have escaped" in text for text in warnings) == escaped


@pytest.mark.parametrize("flag", ["-fsecond-underscore", "-fno-underscoring"])
def test_fortrans_other_spellings(job, flag):
    job.launch(2, job.compile_fortran("spelling.f90", "app", flag))
    assert counts(job.report()) == ONCE_EACH


@pytest.mark.parametrize("where", ["prof run", "launcher", "before", "after"])
def test_another_pmpi_tool_keeps_working(job, where):
    tool = job.compile(f"mpicc.{job.mpi}", "other_tool.c", "tool.so", "-shared", "-fPIC")
    command = [*job.mpirun(2), job.program("halo")]
    if where == "prof run":
        done = job.prof("run", *command, env={"LD_PRELOAD": tool})
    elif where == "launcher":
        done = job.run(*command, env={"LD_PRELOAD": f"{tool}:{LIBRARY}"})
    else:
        preload = f"{tool}:{LIBRARY}" if where == "before" else f"{LIBRARY}:{tool}"
        done = job.run(*job.mpirun(2), "env", f"LD_PRELOAD={preload}", job.program("halo"))
    assert done.stderr.count("the other tool saw 400 sends") == 2 and not warnings_in(done.stderr)
    assert_whole(job.report(), 800)
    site = job.timeline().find("MPI_Isend")[0].args["site"]
    assert site.startswith("tool.so+" if where == "before" else "halo+")
