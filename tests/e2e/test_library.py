"""What libprof.so shows to the program that it is loaded into."""

import re
import subprocess
import sys

from harness import LIBRARY, ROOT

sys.path.append(str(ROOT / "preload" / "mpi"))
from function_table import read_table  # noqa: E402


def test_it_exports_only_the_names_that_it_intercepts():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    assert {line.split()[-1] for line in symbols.splitlines()} == {f.name for f in read_table()}


def test_it_needs_only_glibc():
    dynamic = subprocess.check_output(["readelf", "-d", LIBRARY], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert all(re.fullmatch(r"(libc|libm|libdl|libpthread|ld-linux.*)\.so\.\d", n) for n in needed)
    imports = subprocess.check_output(["nm", "-D", "--undefined-only", LIBRARY], text=True)
    assert [line for line in imports.splitlines() if " U " in line and "@GLIBC_" not in line] == []


def test_the_table_agrees_with_the_real_header(job):
    declarations = [
        f"int {f.name}({', '.join(p.c_type for p in f.parameters) or 'void'});"
        for f in read_table()
    ]
    (job.folder / "check.c").write_text("\n".join(["#include <mpi.h>", *declarations]))
    job.run(f"mpicc.{job.mpi}", "-fsyntax-only", "check.c")
