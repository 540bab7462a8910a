"""Runs clang-tidy on compiled files, but not on those that it has passed before.

A pass is remembered by all that it rests on: clang-tidy's version and settings, the compiler's
arguments, and the content of every file that is included. The checkout's own path is left out, so
a fresh clone checks only what differs.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
SETTINGS = ROOT / ".clang-tidy"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "libprof-tidy"
TIDY = ["clang-tidy", "-p", str(BUILD), "--quiet", f"--config-file={SETTINGS}"]


def included_by(command: str) -> list[Path]:
    words = shlex.split(command)
    output = words.index("-o")
    rule = subprocess.check_output(
        [*words[:output], *words[output + 2 :], "-M"], cwd=BUILD, text=True
    )
    return [BUILD / name for name in shlex.split(rule.replace("\\\n", " "))[1:]]


def key_of(commands: list[str]) -> str:
    parts = [subprocess.check_output([*TIDY, "--version"]).split(b"Host CPU")[0]]
    parts += [shlex.join(TIDY).encode(), SETTINGS.read_bytes()]
    for command in commands:
        parts += [command.encode(), *(path.read_bytes() for path in included_by(command))]
    return hashlib.sha256(b"\0".join(parts).replace(bytes(ROOT), b"")).hexdigest()


def passes(file: Path, commands: list[str]) -> bool:
    # clang-tidy guesses the arguments of a file that this build leaves out.
    passed = PASSES / key_of(commands) if commands else None
    if passed and passed.exists():
        return True
    done = subprocess.run([*TIDY, file], capture_output=True, text=True, check=False)
    print(done.stdout + re.sub(r"\d+ warnings? generated.\n", "", done.stderr), end="", flush=True)
    if passed and done.returncode == 0 and passed.name == key_of(commands):
        passed.touch()
    return done.returncode == 0


def main() -> int:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    files = [Path(name).resolve() for name in sys.argv[1:]]
    commands = [[e["command"] for e in entries if Path(e["file"]) == file] for file in files]
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, files, commands))) else 1


if __name__ == "__main__":
    sys.exit(main())
