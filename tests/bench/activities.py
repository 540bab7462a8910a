"""Measures libprof's handling of CUPTI's records, and prints Markdown."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
DOUBLES = BUILD / "tests" / "gpu"
MIB = 1 << 20


def profile(command: list[str], folder: str) -> list[float]:
    """The numbers that the command prints."""
    env = os.environ | {
        "LD_PRELOAD": str(BUILD / "lib" / "libprof.so"),
        "LIBPROF_DIR": folder,
        "LIBPROF_LOG": "warn",
        "LIBPROF_CUPTI_LIBRARY": str(DOUBLES / "libcupti.so.13"),
    }
    return [float(word) for word in subprocess.check_output(command, env=env).split()]


def flood(records: int, per_second: float) -> list[float]:
    """One row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        offer = [str(DOUBLES / "flood"), str(records), str(per_second)]
        seconds, writer_s, peak_kib = profile(offer, folder)
        size = sum(path.stat().st_size for path in Path(folder).glob("runs/*/*"))
        start = time.monotonic()
        command = [str(BUILD / "bin" / "prof"), "report", "--json", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as prof:
            assert prof.stdout is not None
            gpu = json.load(prof.stdout)["gpu"]
            report_kib = os.wait4(prof.pid, 0)[2].ru_maxrss
        report_s = time.monotonic() - start
    kept = sum(entry["count"] for entry in gpu["kernels"] + gpu["calls"])
    if kept + gpu["dropped_records"] != records:
        raise SystemExit(f"{records} records were made, and {kept} kept: the rest is not counted")
    rates = [records / seconds / 1e6, kept / writer_s / 1e6]
    read = [kept / report_s / 1e6, report_kib * 1024 / MIB]
    return [*rates, 100 * (1 - kept / records), peak_kib * 1024 / MIB, size / kept, *read]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=3, help="for each median")
    launches = range(parser.parse_args().launches)
    print(
        "| Records | Offered, M/s | Handled, M a CPU second | Dropped, % | Peak, MiB "
        "| Bytes a record | Report, M/s | Report's peak, MiB |\n" + "|---" * 8 + "|"
    )
    for records, rate in (5_000_000, 5e6), (50_000_000, 5e6), (50_000_000, 1e12):
        row = map(statistics.median, zip(*(flood(records, rate) for _ in launches)))
        print(f"| {records:,} | " + " | ".join(f"{value:.1f}" for value in row) + " |")


if __name__ == "__main__":
    main()
