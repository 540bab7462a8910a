"""Sanitizers, valgrind and Python's own checks find nothing of ours."""

import pytest
from harness import CUDA, LIBRARY, PROF, assert_whole, by_name

OWN_OPTIONS = 'const char* __asan_default_options(void) { return "detect_leaks=0"; }\n'
RANGE = """
#include <nvtx3/nvToolsExt.h>
int main(void) { nvtxRangePushA("setup"); nvtxRangePop(); return 0; }
"""
FORK = """
import ctypes, os, sys, threading
ctypes.CDLL("./range.so").main()
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
if os.fork() == 0:
    os._exit(0)
os.wait()
"""


def with_range(job, name, *flags):
    (job.folder / "range.c").write_text(RANGE)
    job.run("cc", f"-I{CUDA}/include", "range.c", "-o", name, *flags)
    return job.folder / name


@pytest.mark.parametrize("options", ["", OWN_OPTIONS], ids=["plain", "own-options"])
def test_a_program_with_the_address_sanitizer_is_traced(any_job, options):
    (any_job.folder / "options.c").write_text(options)
    app = any_job.compile("mpicc.mpich", "halo.c", "app", "options.c", "-fsanitize=address")
    env = {} if options else {"ASAN_OPTIONS": "detect_leaks=0"}
    any_job.run(PROF, "run", *any_job.mpirun(2), app, env=env)
    assert_whole(any_job.report(), 800)
    any_job.run(app, env=env | {"LD_PRELOAD": LIBRARY})
    assert_whole(any_job.report(), 400)


@pytest.mark.parametrize("sanitizer", ["address", "leak", "thread", "undefined"])
def test_no_sanitizer_has_a_finding(any_job, sanitizer):
    app = with_range(any_job, "app", f"-fsanitize={sanitizer}")
    any_job.run("setarch", "-R", app, env={"LD_PRELOAD": LIBRARY})
    assert by_name(any_job.report()["regions"]) == {"setup": 1}


def test_valgrind_finds_no_leak(any_job):
    checks = ["--leak-check=full", "--error-exitcode=9"]
    any_job.run("valgrind", *checks, with_range(any_job, "app"), env={"LD_PRELOAD": LIBRARY})
    assert by_name(any_job.report()["regions"]) == {"setup": 1}


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_python_warns_of_a_fork_only_for_its_own_threads(any_job, version):
    python = any_job.python(version)
    with_range(any_job, "range.so", "-shared", "-fPIC")
    for threads in "none", "threads":
        done = any_job.run(python, "-c", FORK, threads, env={"LD_PRELOAD": LIBRARY})
        assert ("multi-threaded" in done.stderr) == (threads == "threads")
        assert by_name(any_job.report()["regions"]) == {"setup": 1}
