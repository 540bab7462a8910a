"""Writes the wrappers for functions.table, and the list of names that libprof.so exports."""

from __future__ import annotations

import argparse
from pathlib import Path

from function_table import TABLE, Function, read_table

_FILE = """\
// Generated from functions.table by generate_wrappers.py.
{includes}

namespace libprof::mpi {{
{wrappers}
}}  // namespace libprof::mpi
"""

_WRAPPER = """
extern "C" [[gnu::visibility("default")]] int {name}({parameters}) {{
  static constexpr Function kFunction("{name}");
  static constinit Next next("{name}");
  return Intercept(kFunction, __builtin_return_address(0), {probe},
                   [&]() LIBPROF_INLINE {{ return next({arguments}); }});
}}
"""


def neutral_type(c_type: str) -> str:
    """The type that carries a parameter in every ABI."""
    if "MPI_" not in c_type:
        return c_type
    if not c_type.endswith("*"):
        return "Handle"
    return "const void*" if c_type.startswith("const ") else "void*"


def wrapper(function: Function) -> str:
    return _WRAPPER.format(
        name=function.name,
        parameters=", ".join(f"{neutral_type(p.c_type)} {p.name}" for p in function.parameters),
        arguments=", ".join(p.name for p in function.parameters),
        probe=function.probe,
    )


def source(functions: list[Function]) -> str:
    probes = sorted(f"probes/{header.name}" for header in TABLE.parent.glob("probes/*.h"))
    includes = "\n".join(f'#include "preload/mpi/{header}"' for header in ["intercept.h", *probes])
    return _FILE.format(includes=includes, wrappers="".join(map(wrapper, functions)))


def version_script(functions: list[Function]) -> str:
    names = "".join(f"    {function.name};\n" for function in functions)
    return f"{{\n  global:\n{names}  local: *;\n}};\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write wrappers.cc and exports.map")
    folder: Path = parser.parse_args().folder
    functions = read_table()
    (folder / "wrappers.cc").write_text(source(functions))
    (folder / "exports.map").write_text(version_script(functions))


if __name__ == "__main__":
    main()
