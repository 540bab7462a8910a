"""Debian's LAMMPS, not rebuilt. Three other profilers agree on its counts."""

import re
import statistics
from collections import Counter

from harness import LIBRARY, Workspace, assert_whole

MELT = "/usr/share/lammps/examples/melt/in.melt"
CALLS_A_RANK = {
    "MPI_Send": 1017,
    "MPI_Irecv": 1017,
    "MPI_Wait": 1017,
    "MPI_Allreduce": 90,
    "MPI_Bcast": 64,
    "MPI_Sendrecv": 39,
    "MPI_Barrier": 5,
    "MPI_Reduce": 3,
    "MPI_Scan": 1,
}


def physics(output):
    return re.search(r"^ *Step .*?(?=^Loop time)", output, re.MULTILINE | re.DOTALL)[0]


def test_melt(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    command = [*job.mpirun(2), "lmp", "-in", MELT]
    bare = job.run(*command)
    traced = job.run(*command, env={"LD_PRELOAD": LIBRARY})
    assert physics(traced.stdout) == physics(bare.stdout)
    report = job.report()
    assert_whole(report, 2112)
    assert report["steps"]["count"] == 250
    # It rebuilds its neighbour lists in every twentieth step.
    series = [step["mean_s"] for step in report["steps"]["series"]]
    assert statistics.median(series[19::20]) > 2 * statistics.median(series)

    timeline = job.timeline()
    for rank in range(2):
        calls = Counter(event.name for event in timeline.events if event.rank == rank)
        assert {name: calls[name] for name in CALLS_A_RANK} == CALLS_A_RANK
    assert len(timeline.arrows()) == 2112
    stats = timeline.op_stats()
    assert {name: stats[name][0] / 2 for name in CALLS_A_RANK} == CALLS_A_RANK
