"""Writes what functions.table says of each function's meaning, as a source file for `prof`."""

from __future__ import annotations

import argparse
from pathlib import Path

from function_table import Function, read_meanings, read_table

_FILE = """\
// Generated from functions.table by generate_meanings.py.
#include "merge/model/functions.h"

std::span<const libprof::FunctionInfo> libprof::FunctionTable() {{
  static constexpr FunctionInfo kTable[] = {{
{rows}  }};
  return kTable;
}}
"""

_TYPES = {"role": "Role", "collective": "CollectiveKind", "effect": "Effect"}


def row(function: Function, meaning: dict[str, str]) -> str:
    plain_name = function.name[:-2] if function.name.endswith("_c") else function.name
    members = [f'.name = "{function.name}"', f'.plain_name = "{plain_name}"']
    members += [
        f".{member} = {kind}::{meaning[member]}"
        for member, kind in _TYPES.items()
        if member in meaning and not (member == "role" and function.persistent)
    ]
    return f"      {{{', '.join(members)}}},\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the source file to write")
    meanings = read_meanings()
    functions = sorted(read_table(), key=lambda function: function.name)
    rows = "".join(row(function, meanings[function.entry]) for function in functions)
    parser.parse_args().file.write_text(_FILE.format(rows=rows))


if __name__ == "__main__":
    main()
