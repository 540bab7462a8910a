"""The source's folders depend on each other one way, as docs/development/architecture.md says."""

import graphlib
import re
from collections import defaultdict

from harness import ROOT

MERGE = ROOT / "merge"


def includes():
    """Pairs of a file's folder and that of a header that it includes, as paths below merge/."""
    for path in [*MERGE.rglob("*.cc"), *MERGE.rglob("*.h")]:
        for folder in re.findall(r'^#include "merge/(.*)/', path.read_text(), re.M):
            yield str(path.parent.relative_to(MERGE)), folder


def test_no_folder_includes_one_that_includes_it():
    needs = defaultdict(set)
    for user, used in includes():
        if user != used:
            needs[user].add(used)
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert (order[0], order[-1]) == ("base", "cli")


def test_the_analyses_do_not_include_each_other():
    among = {pair for pair in includes() if all(name.startswith("analyse/") for name in pair)}
    assert among and all(user == used for user, used in among)


def test_no_source_includes_another_and_the_recorder_includes_none():
    sources = {"mpi", "cuda", "nccl", "nvtx", "openmp", "sampling", "torch", "jax"}
    paths = [path for name in sources for path in (ROOT / "preload" / name).rglob("*.[ch]*")]
    paths += [*(ROOT / "collector").glob("*.[ch]*"), *ROOT.glob("preload/thread_recorder.*")]
    assert len(paths) > 100
    for path in (path for path in paths if path.suffix in (".h", ".cc")):
        used = set(re.findall(r'^#include "preload/(\w+)/', path.read_text(), re.M))
        assert used & sources <= set(path.relative_to(ROOT).parts), path
