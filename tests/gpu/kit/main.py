"""Checks libprof on this machine's first GPU, in under 8 minutes: docs/development/gpu-kit.md."""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import traceback
from pathlib import Path

import cuda_checks as cuda
import framework_checks as frameworks
import overheads
import pool_checks as pools
from rig import KIT, Failed, Rig, Skipped

TOTAL_S = 450
MOST_BYTES_OF_RUN = 1 << 20
MOST_BYTES_OF_FILE = 15 << 20

# These start PyTorch and cannot pass on the doubles, so a rehearsal runs them only by name.
BY_NAME = ("torch_", "cost_in_pytorch")

# Those that the others build on come first, and the longest last.
CHECKS = [
    *(cuda.doctor, cuda.basics, cuda.light_mode, cuda.newest_cupti, cuda.static_runtime, cuda.halo),
    *(cuda.context_releases, cuda.polls, cuda.memory, cuda.kill, cuda.hung_kernel, cuda.pauses),
    *(cuda.nccl_to_self, cuda.nccl_pair, cuda.nccl_graphs, cuda.capture),
    overheads.cost_of_launches,
    *(frameworks.torch_launches, frameworks.torch_training, frameworks.torch_profiler),
    *(frameworks.jax_profiler, overheads.cost_in_pytorch, frameworks.torch_with_newest_cupti),
    *(frameworks.torch_ranges, frameworks.torch_graph, frameworks.torch_symmetric_memory),
    *(frameworks.torch_ddp, pools.torch_pool, pools.jax_pool, frameworks.cupy_pool),
    *(pools.torch_region, cuda.many_kernels),
]


def attempt(check, rig):
    """Returns its state and why. ERROR is a fault of the kit's own."""
    if rig.deadline <= time.monotonic():
        return "NOT RUN", ["no time was left"]
    try:
        check.run(rig)
    except Skipped as reason:
        return "FAILED" if rig.faults else "skipped", [*rig.faults, str(reason)]
    except Failed as reason:
        rig.faults.append(str(reason))
    except Exception:
        traceback.print_exc(file=rig.log)
        return "ERROR", [*rig.faults, traceback.format_exc().splitlines()[-1]]
    return "FAILED" if rig.faults else "passed", rig.faults


def describe_machine():
    if not shutil.which("nvidia-smi"):
        return "no nvidia-smi"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, timeout=10).stdout.strip()


def write_results(out, machine, results, on_hardware):
    lines = [f"Machine: {machine}", "", "| Check | Result | Seconds | Why |", "|---|---|---|---|"]
    for result in results:
        why = " ".join("; ".join(result["why"]).replace("|", "/").split())[:300]
        lines.append(f"| {result['name']} | {result['state']} | {result['seconds']:.0f} | {why} |")
    text = "\n".join(lines) + "\n\n" + overheads.table(results, on_hardware)
    (out / "results.md").write_text(text)
    document = {"format": 1, "machine": machine, "checks": results}
    (out / "results.json").write_text(json.dumps(document, indent=1))
    return text


def pack(out, work):
    """The smallest runs first, as many as fit. It names the others in the log."""

    def size(run):
        return sum(path.stat().st_size for path in run.rglob("*"))

    room = MOST_BYTES_OF_FILE
    with tarfile.open(out / "traces.tar.gz", "w:gz") as archive, (out / "log.txt").open("a") as log:
        for run in sorted(work.glob("*/libprof-out/runs/*"), key=size):
            if size(run) > min(room, MOST_BYTES_OF_RUN):
                print(f"{run.relative_to(work)} is too large for the archive", file=log)
                continue
            room -= size(run)
            archive.add(run, f"{run.parents[2].name}/{run.name}")
    with tarfile.open(out / "capture.tar.xz", "w:xz") as archive:
        for path in sorted(work.glob("capture/*.jsonl")):
            archive.add(path, path.name)


def main():
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the results")
    parser.add_argument("--only", nargs="+", choices=[c.name for c in CHECKS], metavar="CHECK")
    parser.add_argument("--seconds", type=float, default=TOTAL_S, help="for all checks together")
    parser.add_argument("--doubles", type=Path, help="rehearse on the doubles in this folder")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    out, doubles = options.out, options.doubles and options.doubles.resolve()
    out.mkdir(parents=True, exist_ok=True)
    (out / "log.txt").write_text("")
    machine = "the doubles, which are no GPU" if doubles else describe_machine()
    results = []
    with tempfile.TemporaryDirectory(prefix="gpu-kit-", ignore_cleanup_errors=True) as name:
        work = Path(name)
        subprocess.run(["tar", "-xzf", KIT / "mpi.tar.gz", "-C", work], check=True)
        for check in CHECKS:
            if options.only and check.name not in options.only:
                continue
            if doubles and not options.only and check.name.startswith(BY_NAME):
                continue
            (work / check.name).mkdir()
            began = time.monotonic()
            with (work / "log.txt").open("w") as log:
                print(f"\n==== {check.name}", file=log, flush=True)
                rig = Rig(
                    work / check.name,
                    work / "mpi",
                    min(began + check.limit_s, deadline),
                    log,
                    doubles,
                )
                state, why = attempt(check, rig)
            with (work / "log.txt").open("rb") as log, (out / "log.txt").open("ab") as all_logs:
                all_logs.write(log.read(MOST_BYTES_OF_FILE // len(CHECKS)))
            seconds = time.monotonic() - began
            results.append(
                {
                    "name": check.name,
                    "state": state,
                    "seconds": seconds,
                    "why": why,
                    "figures": rig.figures,
                }
            )
            print(f"{check.name}: {state}", flush=True)
            # After each, so that a kit which is cut short leaves what it has.
            text = write_results(out, machine, results, not doubles)
        pack(out, work)
    print("\n" + text)
    return 0 if all(result["state"] in ("passed", "skipped") for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
