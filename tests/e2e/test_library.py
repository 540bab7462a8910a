"""What libprof.so shows to the program that it is loaded into."""

import re
import subprocess
import sys
from fnmatch import fnmatchcase

from harness import LIBRARY, ROOT

sys.path.append(str(ROOT / "preload" / "mpi"))
from function_table import TABLE, read_table  # noqa: E402
from generate_wrappers import exported_names  # noqa: E402


def test_it_exports_only_the_names_that_it_intercepts():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    assert {line.split()[-1] for line in symbols.splitlines()} == set(exported_names(read_table()))


def test_it_needs_only_glibc():
    dynamic = subprocess.check_output(["readelf", "-d", LIBRARY], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert all(re.fullmatch(r"(libc|libm|libdl|libpthread|ld-linux.*)\.so\.\d", n) for n in needed)
    imports = subprocess.check_output(["nm", "-D", "--undefined-only", LIBRARY], text=True)
    assert [line for line in imports.splitlines() if " U " in line and "@GLIBC_" not in line] == []


def exported_functions(job):
    """Of the MPI library itself."""
    libraries = job.run("ldd", job.program("halo")).stdout
    path = re.search(r"libmpi(ch|_abi)?\.so\S* => (\S+)", libraries)[2]
    symbols = job.run("nm", "-D", "--defined-only", path).stdout
    return set(re.findall(r" [TW] (MPI_(?:[A-Z][a-z]|T_)\w*)", symbols))


def test_every_function_is_traced_or_left_out_on_purpose(job):
    patterns = re.sub(r"#.*", "", TABLE.with_name("untraced.list").read_text()).split()
    functions = exported_functions(job)
    assert len(functions) > 400
    traced = {function.name for function in read_table()}
    left_out = {
        name
        for name in functions
        if any(fnmatchcase(name[4:].removesuffix("_c"), pattern) for pattern in patterns)
    }
    assert functions - traced - left_out == set()
    assert left_out & traced == set()


def test_we_export_no_function_that_the_mpi_lacks(job):
    assert {f.name for f in read_table() if f.exported} - exported_functions(job) == set()


def test_the_table_agrees_with_the_real_header(job):
    functions = exported_functions(job)
    # Libraries disagree on which of these parameters are const.
    functions -= {"MPI_Psend_init", "MPI_Pready_list"}
    functions -= {f"MPI_Request_get_status_{form}" for form in ("all", "any", "some")}
    declarations = [
        f"int {f.name}({', '.join(p.c_type for p in f.parameters) or 'void'});"
        for f in read_table()
        if f.name in functions
    ]
    (job.folder / "check.c").write_text("\n".join(["#include <mpi.h>", *declarations]))
    job.run(f"mpicc.{job.mpi}", "-fsyntax-only", "check.c")
