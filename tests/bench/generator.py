"""Writes MPI programs in C, each with one planted cause or none. Run as a script, it prints one.

The cause is extra time of one rank's in one function. Each rank times that function and prints the
result, so the truth is what happened in that run, however the machine disturbed it.

Two ranks may compute, by the clock. More ranks always sleep in place of work, so that two cores are
enough for them; they need Open MPI, whose waiting ranks can be told to yield.
"""

from __future__ import annotations

import argparse
import random
import re
import statistics
from dataclasses import dataclass

SHAPES = ["halo", "pipeline", "farm", "collective"]
STYLES = ["blocking", "nonblocking", "polling"]
HEALTHY_SHARE = 0.25
# The usual work and the planted function draw from the same names, so a name gives nothing away.
VERBS = ["advect", "assemble", "filter", "integrate", "pack", "project", "refine", "relax", "sort"]
NOUNS = ["cells", "edges", "faces", "fluxes", "forces", "particles", "rows", "sources", "tiles"]
# So that every call in the source stays a site of its own, and equal functions stay apart.
COMPILER_FLAGS = ["-g", "-O1"]
ENVIRONMENT = {"OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_mpi_yield_when_idle": "1"}

WORLD = "MPI_COMM_WORLD"
COLLECTIVES = {
    "allreduce": [("Allreduce", "out, in, COUNT, MPI_DOUBLE, MPI_SUM, ")],
    "barrier": [("Barrier", "")],
    "allgather": [("Allgather", "out, COUNT, MPI_DOUBLE, in, COUNT, MPI_DOUBLE, ")],
    "alltoall": [("Alltoall", "out, COUNT, MPI_DOUBLE, in, COUNT, MPI_DOUBLE, ")],
    "reduce and bcast": [
        ("Reduce", "out, in, COUNT, MPI_DOUBLE, MPI_SUM, 0, "),
        ("Bcast", "in, COUNT, MPI_DOUBLE, 0, "),
    ],
}

PRELUDE = """\
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define BURN(ms)                                                      \\
  do {                                                                \\
    const double end = now() + (ms) * 1e-3;                           \\
    volatile double x = 1;                                            \\
    while (now() < end)                                               \\
      for (int i = 0; i < 2000; i++) x = x * 1.0000001 + 1e-9;        \\
  } while (0)
#define SLEEP(ms) usleep((useconds_t)((ms) * 1e3))

static int rank, size, flag;
static double in[RANKS * COUNT], out[RANKS * COUNT], planted_s;
static MPI_Request requests[4];
static MPI_Status status;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

static double jittered(double ms) { return ms * (1 + JITTER * (2 * drand48() - 1)); }
"""


@dataclass(frozen=True)
class Truth:
    rank: int
    function: str
    extra_s: float


@dataclass(frozen=True)
class Program:
    seed: int
    shape: str
    style: str
    ranks: int
    mpi: str
    burns: bool
    branches: bool
    function: str | None  # The planted one. A healthy program has none.
    source: str

    def describe(self) -> str:
        work = "computing" if self.burns else "sleeping"
        words = [self.shape, self.style, f"{self.ranks} {work} ranks", self.mpi]
        return ", ".join(words + ["on different branches"] * self.branches)

    def truth(self, output: str) -> Truth | None:
        """From what a run printed: in a farm, only the run decides who gets the long task."""
        printed = re.findall(r"^rank (\d+) spent (\S+) s$", output, re.MULTILINE)
        seconds = {int(rank): float(time) for rank, time in printed}
        if len(seconds) != self.ranks:
            raise ValueError(f"{len(seconds)} of {self.ranks} ranks printed their time")
        if self.function is None:
            return None
        rank = max(seconds, key=seconds.__getitem__)
        own_s = seconds.pop(rank)
        return Truth(rank, self.function, own_s - statistics.median(seconds.values()))


def block(head: str, body: list[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), "}"]


def either(condition: str, first: list[str], second: list[str]) -> list[str]:
    return block(f"if ({condition})", first)[:-1] + block("} else", second)


def message(buffer: str, peer: str, tag: str) -> str:
    return f"{buffer}, COUNT, MPI_DOUBLE, {peer}, {tag}, {WORLD}"


class Writer:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.draw = draw = random.Random(seed)
        self.shape = draw.choice(SHAPES)
        self.style = draw.choice(STYLES)
        self.healthy = draw.random() < HEALTHY_SHARE
        self.ranks = draw.choice([4, 5, 6] if self.shape == "farm" else [2, 2, 2, 3, 4, 5, 6])
        self.mpi = draw.choice(["openmpi", "mpich"]) if self.ranks == 2 else "openmpi"
        self.burns = self.ranks == 2 and draw.random() < 0.8
        self.branches = draw.random() < 0.4
        self.naps = draw.random() < 0.5
        self.probes = draw.random() < 0.5
        names = draw.sample([f"{verb}_{noun}" for verb in VERBS for noun in NOUNS], 3)
        self.usual, self.planted, self.helper = names
        self.culprit = draw.randrange(self.ranks)
        self.work_ms = draw.uniform(4, 11)  # Of a step, a block or a task.
        self.extra = draw.uniform(0.2, 1)  # Times the usual work.
        self.run_ms = draw.uniform(1100, 1500)

    def steps(self) -> int:
        return round(self.run_ms / self.work_ms / (1 if self.healthy else 1 + self.extra))

    def work(self) -> list[str]:
        """Of one step. All ranks may call the planted function. The extra may come in bursts."""
        draw = self.draw
        shared_ms = self.work_ms * draw.choice([0, 0, 0.3, 0.6])
        parts = [f"{self.usual}(jittered({self.work_ms - shared_ms:.3f}));"]
        period = draw.choice([1, 1, 1, 4])
        is_late = f"rank == {self.culprit}" + f" && step % {period} == 0" * (period > 1)
        extra_ms = self.work_ms * self.extra * period
        if shared_ms:
            more = "" if self.healthy else f" + ({is_late} ? {extra_ms:.3f} : 0)"
            parts.append(f"{self.planted}(jittered({shared_ms:.3f}){more});")
        elif not self.healthy:
            parts.append(f"if ({is_late}) {self.planted}({extra_ms:.3f});")
        draw.shuffle(parts)
        return parts

    def poll(self, call: str) -> list[str]:
        return block("for (;;)", [call, "if (flag) break;"] + ["usleep(100);"] * self.naps)

    def complete(self, count: int = 1) -> list[str]:
        if self.style == "polling" and count == 1:
            return self.poll("MPI_Test(requests, &flag, &status);")
        if self.style == "polling":
            return self.poll(f"MPI_Testall({count}, requests, &flag, MPI_STATUSES_IGNORE);")
        if count == 1:
            return ["MPI_Wait(requests, &status);"]
        return [f"MPI_Waitall({count}, requests, MPI_STATUSES_IGNORE);"]

    def send(self, peer: str, tag: str = "0") -> list[str]:
        if self.style == "blocking":
            return [f"MPI_Send({message('out', peer, tag)});"]
        return [f"MPI_Isend({message('out', peer, tag)}, requests);", *self.complete()]

    def receive(self, peer: str, tag: str = "0") -> list[str]:
        blocking = [f"MPI_Recv({message('in', peer, tag)}, &status);"]
        if self.style == "blocking":
            return blocking
        if self.style == "polling" and self.probes:
            return self.poll(f"MPI_Iprobe({peer}, {tag}, {WORLD}, &flag, &status);") + blocking
        return [f"MPI_Irecv({message('in', peer, tag)}, requests);", *self.complete()]

    def meet(self, name: str) -> list[str]:
        lines = []
        for call, arguments in COLLECTIVES[name]:
            if self.style == "blocking":
                lines.append(f"MPI_{call}({arguments}{WORLD});")
            else:
                lines += [f"MPI_I{call.lower()}({arguments}{WORLD}, requests);", *self.complete()]
        return lines

    def branched(self, lines: list[str], odd_lines: list[str] | None = None) -> list[str]:
        return either("rank % 2 == 0", lines, odd_lines or lines) if self.branches else lines

    def loop(self, body: list[str], steps: int) -> list[str]:
        return block(f"for (int step = 0; step < {steps}; step++)", body)

    def halo(self) -> list[str]:
        ends = self.draw.choice([("size - 1", "0"), ("MPI_PROC_NULL", "MPI_PROC_NULL")])
        setup = [
            f"const int left = rank > 0 ? rank - 1 : {ends[0]};",
            f"const int right = rank < size - 1 ? rank + 1 : {ends[1]};",
        ]
        shifts = [("right", "left", "0"), ("left", "right", "1")]
        even: list[str] = []
        odd: list[str] = []
        for at, (to, source, tag) in enumerate(shifts):
            if self.style != "blocking":
                inbox = f"in + {at} * COUNT"
                sent = [f"MPI_Isend({message('out', to, tag)}, requests + {at});"]
                received = [f"MPI_Irecv({message(inbox, source, tag)}, requests + {at + 2});"]
            elif self.branches:
                sent, received = self.send(to, tag), self.receive(source, tag)
            else:
                both = f"out, COUNT, MPI_DOUBLE, {to}, {tag}, {message('in', source, tag)}"
                sent, received = [f"MPI_Sendrecv({both}, &status);"], []
            even += sent + received
            odd += received + sent
        body = self.work() + self.branched(even, odd)
        if self.style != "blocking":
            body += self.complete(4)
        if period := self.draw.choice([0, 1, 10]):
            body += block(f"if (step % {period} == 0)", self.meet("allreduce"))
        return setup + self.loop(body, self.steps())

    def pipeline(self) -> list[str]:
        # Filling and draining must cost less than the planted cause, or they would rightly come
        # first. A long pipeline therefore has shorter blocks, and more of them.
        least_blocks = 16 * (self.ranks - 1)
        self.work_ms *= min(1, self.steps() / least_blocks)
        sweeps = max(1, self.steps() // least_blocks)
        body = block("if (rank > 0)", self.branched(self.receive("rank - 1")))
        body += self.work()
        body += block("if (rank < size - 1)", self.branched(self.send("rank + 1")))
        sweep = self.loop(body, self.steps() // sweeps) + self.meet("allreduce")
        return block(f"for (int sweep = 0; sweep < {sweeps}; sweep++)", sweep)

    def collective(self) -> list[str]:
        body = self.work() + self.branched(self.meet(self.draw.choice(list(COLLECTIVES))))
        return self.loop(body, self.steps())

    def farm(self) -> list[str]:
        if self.draw.random() < 0.5:
            self.shape = "farm in rounds"
            return self.farm_in_rounds()
        self.shape = "farm on demand"
        return self.farm_on_demand()

    def farm_in_rounds(self) -> list[str]:
        self.culprit = self.draw.randrange(1, self.ranks)
        each = "for (int worker = 1; worker < size; worker++)"
        master = block(each, self.send("worker")) + block(each, self.receive("MPI_ANY_SOURCE"))
        worker = self.receive("0") + self.work() + self.branched(self.send("0"))
        return self.loop(either("rank == 0", master, worker), self.steps())

    def farm_on_demand(self) -> list[str]:
        """A slow worker just gets fewer tasks, so the cause is the master or the last task."""
        workers = self.ranks - 1
        tasks = self.steps() * workers
        serve: list[str] = []
        task = [f"{self.usual}(jittered({self.work_ms:.3f}));"]
        if not self.healthy and self.draw.random() < 0.5:
            serve = [f"{self.planted}({self.work_ms * (1 + self.extra) / workers:.3f});"]
        elif not self.healthy:
            long_ms = self.steps() * self.work_ms * self.extra
            task.append(f"if (in[0] == {tasks - 1}) {self.planted}({long_ms:.3f});")
        master = [
            *self.receive("MPI_ANY_SOURCE"),
            "const int worker = status.MPI_SOURCE;",
            *serve,
            "out[0] = task;",
            *self.send("worker"),
        ]
        worker = self.branched(self.send("0") + self.receive("0"))
        worker += [f"if (in[0] >= {tasks}) break;", *task]
        return either(
            "rank == 0",
            block(f"for (int task = 0; task < {tasks + workers}; task++)", master),
            block("for (;;)", worker),
        )

    def functions(self) -> list[str]:
        """Some do their work in a helper that they share, so only the caller tells them apart."""
        spend = "BURN(ms);" if self.burns else "SLEEP(ms);"
        lines = []
        if self.draw.random() < 0.25:
            lines = block(f"NOINLINE void {self.helper}(double ms)", [spend])
            spend = f"{self.helper}(ms);"
        timed = ["const double began = now();", spend, "planted_s += now() - began;"]
        lines += block(f"NOINLINE void {self.usual}(double ms)", [spend])
        return lines + block(f"NOINLINE void {self.planted}(double ms)", timed)

    def program(self) -> Program:
        shapes = [self.halo, self.pipeline, self.farm, self.collective]
        main = [
            "MPI_Init(&argc, &argv);",
            f"MPI_Comm_rank({WORLD}, &rank);",
            f"MPI_Comm_size({WORLD}, &size);",
            f"if (size != RANKS) MPI_Abort({WORLD}, 1);",
            f"srand48({self.seed}L * RANKS + rank);",
            f"MPI_Barrier({WORLD});",
            *shapes[SHAPES.index(self.shape)](),
            "MPI_Finalize();",
            r'printf("rank %d spent %.6f s\n", rank, planted_s);',
        ]
        lines = [
            f"#define RANKS {self.ranks}",
            f"#define COUNT {self.draw.choice([1, 64, 2048])}",
            f"#define JITTER {self.draw.choice([0, 0.02, 0.05])}",
            PRELUDE,
            *self.functions(),
            "",
            *block("int main(int argc, char** argv)", main),
        ]
        return Program(
            seed=self.seed,
            shape=self.shape,
            style=self.style,
            ranks=self.ranks,
            mpi=self.mpi,
            burns=self.burns,
            branches=self.branches,
            function=None if self.healthy else self.planted,
            source="\n".join(lines) + "\n",
        )


def generate(seed: int) -> Program:
    return Writer(seed).program()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    program = generate(parser.parse_args().seed)
    print(f"// {program.describe()}. Planted: {program.function or 'nothing'}.")
    print(program.source, end="")


if __name__ == "__main__":
    main()
