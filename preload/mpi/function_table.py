"""Reads functions.table, whose header gives its format."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).with_name("functions.table")

_PROTOTYPE = re.compile(r"([\w|]+)\((.*)\)")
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


def _parameters(text: str) -> tuple[Parameter, ...]:
    parameters = []
    for declaration in filter(None, text.split(", ")):
        match = _PARAMETER.fullmatch(declaration)
        if not match:
            raise ValueError(f"{TABLE.name}: cannot read the parameter '{declaration}'")
        parameters.append(Parameter(*match.groups()))
    return tuple(parameters)


def read_table() -> list[Function]:
    functions: list[Function] = []
    pending: list[tuple[str, tuple[Parameter, ...]]] = []
    for line in re.sub(r"\n {4,}", " ", TABLE.read_text()).splitlines():
        if line.startswith("  = ") and pending:
            functions += [Function(name, parameters, line[4:]) for name, parameters in pending]
            pending = []
        elif match := _PROTOTYPE.fullmatch(line):
            pending += [(name, _parameters(match[2])) for name in match[1].split("|")]
        elif line and not line.startswith("#"):
            raise ValueError(f"{TABLE.name}: cannot read the line '{line}'")
    if pending:
        raise ValueError(f"{TABLE.name}: {pending[0][0]} has no probe")
    return functions
