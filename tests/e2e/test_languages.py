"""Fortran, Python and Julia: each call once, under its C name."""

import json
import re
import shutil
import sys

import pytest
from harness import (
    BUILD,
    LIBRARY,
    PROGRAMS,
    Workspace,
    assert_whole,
    by_name,
    counts,
    line_of,
    matrix,
)

FORTRAN_CALLS = {
    **dict.fromkeys(
        ["Init", "Comm_dup", "Comm_set_name", "Allreduce", "Allgather", "Send", "Recv"], 2
    ),
    **dict.fromkeys(["Irecv", "Isend", "Waitany", "File_open", "File_write_all", "File_close"], 2),
    **{"Type_create_hindexed": 4, "Type_free": 4},
    **{"Waitall": 4, "Barrier": 2, "Comm_free": 2, "Finalize": 2},
}


@pytest.mark.parametrize("binding", [1, 2, 3], ids=["mpif.h", "mpi", "mpi_f08"])
def test_fortran(job, binding):
    flags = [f"-DBINDING={binding}", "-fallow-argument-mismatch", "-w"]
    program = job.compile_fortran("bindings.F90", "bindings", *flags)
    job.launch_unchanged(2, program)
    report = job.report()
    assert_whole(report, 4)
    assert counts(report) == {f"MPI_{name}": count for name, count in FORTRAN_CALLS.items()}
    timeline = job.timeline()
    assert [send.get("bytes", "communicator") for send, _ in timeline.arrows()] == [
        (size, "solver") for size in (4, 8, 12, 12)
    ]
    assert timeline.find("MPI_Allgather")[0].get("bytes", "received_bytes") == (12, 24)
    assert timeline.find("MPI_File_write_all")[0].get("file", "bytes") == ("out.bin", 16)
    # By the instruction, since gfortran gives calls through an interface no line of their own.
    code = job.run("objdump", "-d", "--no-show-raw-insn", program).stdout
    callees = {
        f"bindings+0x{after}": name
        for name, after in re.findall(r"<(mpi_\w+?)(?:_f08|_f08ts)?_@plt>\n(?= *(\w+):)", code)
    }
    for call in (e for e in timeline.events if e.name.startswith("MPI_")):
        assert callees[call.args["site"]] == call.name.lower()


def test_array_sections_are_the_programs_calls_alone(job):
    if job.mpi not in ("openmpi", "mpich"):
        pytest.skip("its mpi_f08 may need another compiler")
    program = job.compile(f"mpif90.{job.mpi}", "sections.f90", "sections")
    job.launch(2, program)
    report = job.report()
    assert_whole(report, 100)
    calls = {"Init": 2, "Send": 100, "Recv": 100, "Bcast": 200, "Finalize": 2}
    calls |= {"Type_contiguous": 2, "Type_free": 2}
    assert counts(report) == {f"MPI_{name}": count for name, count in calls.items()}
    assert matrix(report) == {(0, 1): (100, 50 * 16 + 50 * 32)}
    assert {site["where"].split(":")[0] for site in report["sites"]} == {"sections.f90"}
    assert job.memory()["unfreed"] == []


def check_objects(job, python, env=None):
    done = job.launch_unchanged(2, python, PROGRAMS / "objects.py", env=env)
    assert done.stdout == "{'answer': 42} 6.0\n"
    report = job.report()
    assert_whole(report, 4)
    calls = {name.removesuffix("_c"): count for name, count in counts(report).items()}
    assert [calls[f"MPI_{name}"] for name in ("Send", "Mrecv", "Recv", "Allreduce")] == [2, 1, 1, 2]
    assert len(job.timeline().arrows()) == 4


def test_debians_mpi4py(tmp_path):
    check_objects(Workspace(tmp_path, "openmpi"), "/usr/bin/python3")


def test_the_mpi4py_wheel(job):
    check_objects(job, sys.executable, job.for_mpi4py())


def test_mpi4py_futures_in_one_world(job):
    words = [sys.executable, "-m", "mpi4py.futures", PROGRAMS / "futures.py"]
    assert job.launch(3, *words, env=job.for_mpi4py()).stdout == "55\n"
    report = job.report()
    assert_whole(report, report["messages"]["matched"])
    assert sum(count for (_, to), (count, _) in matrix(report).items() if to == 0) >= 10


def test_mpi4py_futures_with_spawned_workers(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    env = {"OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    assert job.launch(1, "/usr/bin/python3", PROGRAMS / "futures.py", env=env).stdout == "55\n"
    report = job.report()
    assert_whole(report, report["messages"]["matched"])
    assert report["run"]["ranks"] == 3
    assert sum(count for (_, to), (count, _) in matrix(report).items() if to == 0) >= 10


@pytest.mark.skipif(not shutil.which("julia"), reason="no julia on PATH; scripts/compat adds one")
def test_julia(any_job):
    env = {"ENABLE_JITPROFILING": 1, "JITDUMPDIR": any_job.folder}
    done = any_job.launch_unchanged(
        2, shutil.which("julia"), PROGRAMS / "ccall.jl", "libmpich.so.12", env=env
    )
    assert done.stdout == "3.0\n"
    report = json.loads(any_job.prof("report", "--json", env=env).stdout)
    assert matrix(report) == {(0, 1): (1, 24), (1, 0): (1, 24)}
    assert f"ccall.jl:{line_of('ccall.jl', 'end')}" in by_name(report["sites"], "where").values()


def test_calls_through_a_dlopen_handle_are_explained(any_job):
    script = (
        "import ctypes; m = ctypes.CDLL('libmpich.so.12'); m.MPI_Init(None, None); m.MPI_Finalize()"
    )
    stderr = any_job.run(sys.executable, "-c", script, env={"LD_PRELOAD": LIBRARY}).stderr
    (warning,) = stderr.splitlines()
    assert "nothing was traced" in warning and "dlopen" in warning and "RTLD_DEFAULT" in warning


def test_a_plugin_loaded_with_deepbind_is_explained(job):
    # Not from Python: Debian's has its own copy of `environ`, so a deeply bound MPI finds none.
    host = BUILD / "tests" / "plugin_host"
    done = job.launch(1, host, job.program("libhalo.so"), env={"DEEPBIND": 1})
    assert done.stdout.startswith("heat") and done.stderr.count("without RTLD_DEEPBIND") == 1
