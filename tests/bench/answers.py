"""Scores the first finding of generated MPI programs against the cause that each has planted.

Every program runs once, under the default settings, and every one counts: a job or a report that
fails is a miss, or an accusation if the program was healthy. The status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import generator
import overhead
from generator import Program, Truth, generate
from overhead import print_heading, print_row

BUILD = overhead.HERE.parents[1] / "build"
ACCUSATIONS = {"late_rank", "slow_rank"}
TIME_TOLERANCE = 0.1
RIGHT_TARGET = 0.95
ACCUSED_TARGET = 0.02
TIMEOUT_S = 60
ENVIRONMENT = {
    name: value for name, value in overhead.ENVIRONMENT.items() if "LIBPROF" not in name
} | {"LIBPROF_LOG": "warn", "OMPI_MCA_pml": "ob1", "OMPI_MCA_oob_tcp_if_include": "lo"}


class Failure(Exception):
    pass


def execute(command: Sequence[object], folder: Path, env: dict[str, str] | None = None) -> str:
    """What the command prints. It has a group of its own, so a job that hangs can be ended."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words,
        cwd=folder,
        env=ENVIRONMENT | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise Failure(f"{' '.join(words)} took over {TIMEOUT_S} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise Failure(f"{' '.join(words)} ended with {process.returncode}: {stderr.strip()}")
    return stdout


@dataclass(frozen=True)
class Product:
    build: Path

    def file(self, subfolder: str, name: str) -> Path:
        usual = self.build / subfolder / name
        return (usual if usual.exists() else self.build / name).resolve()

    def record(self, folder: Path, mpi: str, ranks: int, *command: object) -> str:
        """Leaves a run in `folder`, and returns what the job printed."""
        preload = ["env", f"LD_PRELOAD={self.file('lib', 'libprof.so')}"]
        crowded = generator.ENVIRONMENT if ranks > 2 else {}
        return execute([*overhead.mpirun(mpi, ranks), *preload, *command], folder, crowded)

    def ask(self, folder: Path, *words: str) -> Any:
        # A stored result would hide what a newer build of the same version says.
        command = [self.file("bin", "prof"), *words, "--json", "--no-cache"]
        return json.loads(execute(command, folder))


def add_build_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--build", type=Path, default=BUILD, metavar="DIR", help="has prof and libprof.so"
    )


@dataclass(frozen=True)
class Verdict:
    """Each part of a planted program's answer only counts if those before it are right."""

    rank: bool = False
    function: bool = False
    time: bool = False
    accused: bool = False
    miss: str = ""  # Empty if the answer is right.


def names_of(finding: Any) -> list[str]:
    functions = finding.get("functions")
    return [functions[0]["name"], *functions[0]["callers"]] if functions else []


def judge(truth: Truth | None, findings: list[Any]) -> Verdict:
    if truth is None:
        accusations = [finding["text"] for finding in findings if finding["kind"] in ACCUSATIONS]
        if not accusations:
            return Verdict()
        return Verdict(accused=True, miss=f"healthy, but accused\n    {accusations[0]}")
    planted = f"rank {truth.rank} has {truth.extra_s:.3f} s extra in {truth.function}"
    if not findings:
        return Verdict(miss=f"no finding: {planted}")
    first = findings[0]
    delay_s = first.get("delay_s") or 0
    rank = first["ranks"] == [truth.rank]
    function = rank and truth.function in names_of(first)
    time = function and abs(delay_s - truth.extra_s) <= TIME_TOLERANCE * truth.extra_s
    wrong = "time" if function else "function" if rank else "rank"
    found = f"{first['kind']}, ranks {first['ranks']}, delay {delay_s:.3f} s: {first['text']}"
    miss = "" if time else f"wrong {wrong}: {planted}\n    {found}"
    return Verdict(rank, function, time, miss=miss)


def run(program: Program, product: Product, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "program.c").write_text(program.source)
    flags = [*generator.COMPILER_FLAGS, "program.c", "-o", "program"]
    try:
        execute([f"mpicc.{program.mpi}", *flags], folder)
        output = product.record(folder, program.mpi, program.ranks, folder / "program")
    except Failure as failure:
        (folder / "failure.txt").write_text(str(failure))
    else:
        (folder / "output.txt").write_text(output)


def score(program: Program, product: Product, folder: Path) -> Verdict:
    if (folder / "program.c").read_text() != program.source:
        sys.exit(f"{folder} is from another version of the generator. Run it again.")
    try:
        if (folder / "failure.txt").exists():
            raise Failure((folder / "failure.txt").read_text())
        truth = program.truth((folder / "output.txt").read_text())
        return judge(truth, product.ask(folder, "report")["findings"])
    except (Failure, OSError, ValueError) as failure:
        return Verdict(accused=program.function is None, miss=f"failed: {failure}")


def share(hits: list[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({sum(hits) / len(hits):.1%})" if hits else "-"


def print_scores(verdicts: dict[Program, Verdict]) -> bool:
    """Returns whether the targets are met."""
    groups = {
        shape: [own for own in verdicts if own.shape == shape]
        for shape in sorted({own.shape for own in verdicts})
    }
    groups |= {style: [own for own in verdicts if own.style == style] for style in generator.STYLES}
    groups["on different branches"] = [own for own in verdicts if own.branches]
    groups["all"] = list(verdicts)
    columns = "Right rank", "And function", f"And time within {TIME_TOLERANCE:.0%}"
    print_heading("The first finding", "Programs", *columns, "Healthy ones accused")
    for label, programs in groups.items():
        planted = [verdicts[own] for own in programs if own.function]
        print_row(
            label,
            share([own.rank for own in planted]),
            share([own.function for own in planted]),
            share([own.time for own in planted]),
            share([verdicts[own].accused for own in programs if not own.function]),
        )
    print_row("target", "", "", f"at least {RIGHT_TARGET:.0%}", f"at most {ACCUSED_TARGET:.0%}")
    right = [verdict.time for own, verdict in verdicts.items() if own.function]
    accused = [verdict.accused for own, verdict in verdicts.items() if not own.function]
    return sum(right) >= RIGHT_TARGET * len(right) and sum(accused) <= ACCUSED_TARGET * len(accused)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench answers", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the first program; the rest follow")
    parser.add_argument("--count", type=int, default=200, help="of programs")
    parser.add_argument("--only", type=int, nargs="+", metavar="SEED", help="just these programs")
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs, as DIR/seed-N")
    kept.add_argument("--rescore", type=Path, metavar="DIR", help="score all runs kept there")
    add_build_option(parser)
    options = parser.parse_args()

    seeds = list(range(options.seed, options.seed + options.count))
    if options.rescore:
        seeds = sorted(int(path.name[len("seed-") :]) for path in options.rescore.glob("seed-*"))
    if not seeds or options.rescore and not set(options.only or []) <= set(seeds):
        parser.error("there are no such programs to score")
    product = Product(options.build)
    verdicts = {}
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(options.rescore or options.keep or scratch).resolve()
        for program in map(generate, options.only or seeds):
            folder = top / f"seed-{program.seed}"
            if not options.rescore:
                run(program, product, folder)
            verdict = verdicts[program] = score(program, product, folder)
            if verdict.miss:
                print(f"Seed {program.seed} ({program.describe()}): {verdict.miss}", flush=True)
    sys.exit(0 if print_scores(verdicts) else 1)


if __name__ == "__main__":
    main()
