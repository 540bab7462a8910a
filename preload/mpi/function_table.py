"""Reads functions.table, whose header gives its format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

TABLE = Path(__file__).with_name("functions.table")

_PROTOTYPE = re.compile(r"([\w|*+]+)\((.*)\)")
_MEANING = re.compile(r"@(role|collective|effect)=(\w+) (.+)")
_PARAMETER = re.compile(r"(.+?) ?(\w+)")


@dataclass(frozen=True)
class Parameter:
    c_type: str
    name: str


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    probe: str
    exported: bool
    entry: str  # The name in the table of which it is a form.
    persistent: bool = False  # The form of a collective that MPI_Start runs.

    def fortran_names(self) -> list[str]:
        """Its symbols in the bindings of mpif.h, `use mpi` and `use mpi_f08`, in any MPI."""
        name = self.name.lower()
        has_buffer = any(p.c_type.endswith("void*") for p in self.parameters)
        f08 = ["f08", "f08ts"] if has_buffer else ["f08"]
        if name.endswith("_c"):
            return [f"{stem}_" for f in f08 for stem in (f"{name}_{f}", f"{name[:-2]}_{f}_large")]
        pointer = [f"{name}_cptr_"] if name.startswith("mpi_win_allocate") else []
        return [f"{name}_", *(f"{name}_{form}_" for form in f08), *pointer]


def _parameters(text: str) -> tuple[Parameter, ...]:
    parameters = []
    for declaration in filter(None, text.split(", ")):
        if declaration == "...":
            parameters.append(Parameter("...", ""))
        elif match := _PARAMETER.fullmatch(declaration):
            parameters.append(Parameter(*match.groups()))
        else:
            raise ValueError(f"{TABLE.name}: cannot read the parameter '{declaration}'")
    return tuple(parameters)


def _forms(marked_name: str, parameters: tuple[Parameter, ...], probe: str) -> Iterator[Function]:
    name = marked_name.lstrip("*+")
    yield Function(name, parameters, probe, not marked_name.startswith("+"), name)
    if marked_name.startswith("*"):
        request = Parameter("MPI_Request*", "request")
        info = Parameter("MPI_Info", "info")
        yield Function(
            f"MPI_I{name[4:].lower()}",
            (*parameters, request),
            f"Posted({probe}, request)",
            True,
            name,
        )
        yield Function(
            f"{name}_init",
            (*parameters, info, request),
            f"Planned({probe}, request)",
            False,
            name,
            True,
        )


def _widths(function: Function) -> Iterator[Function]:
    def typed(*types: str) -> tuple[Parameter, ...]:
        chosen = dict(zip(("COUNT", "DISP", "AINT"), types))
        return tuple(
            replace(p, c_type=re.sub("|".join(chosen), lambda word: chosen[word[0]], p.c_type))
            for p in function.parameters
        )

    yield replace(function, parameters=typed("int", "int", "MPI_Aint"))
    if (large := typed("MPI_Count", "MPI_Aint", "MPI_Count")) != function.parameters:
        yield replace(function, name=f"{function.name}_c", parameters=large, exported=False)


def _lines() -> list[str]:
    return re.sub(r"\n {4,}", " ", TABLE.read_text()).splitlines()


def read_meanings() -> dict[str, dict[str, str]]:
    """For each entry's name, the members of FunctionInfo that the table sets."""
    meanings: dict[str, dict[str, str]] = {function.entry: {} for function in read_table()}
    for match in filter(None, map(_MEANING.fullmatch, _lines())):
        for name in match[3].split():
            if f"MPI_{name}" not in meanings:
                raise ValueError(f"{TABLE.name}: MPI_{name} has a meaning and no prototype")
            meanings[f"MPI_{name}"][match[1]] = match[2]
    return meanings


def read_table() -> list[Function]:
    functions: list[Function] = []
    pending: list[tuple[str, tuple[Parameter, ...]]] = []
    for line in _lines():
        if line.startswith("  = ") and pending:
            for name, parameters in pending:
                for form in _forms(name, parameters, line[4:]):
                    functions += _widths(form)
            pending = []
        elif match := _PROTOTYPE.fullmatch(line):
            pending += [(name, _parameters(match[2])) for name in match[1].split("|")]
        elif line and not line.startswith("#") and not _MEANING.fullmatch(line):
            raise ValueError(f"{TABLE.name}: cannot read the line '{line}'")
    if pending:
        raise ValueError(f"{TABLE.name}: {pending[0][0]} has no probe")
    return functions
