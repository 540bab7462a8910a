"""A rank's child processes count towards its memory and CPU use."""

import shutil
import sys

import pytest
from harness import LIBRARY, PROGRAMS, ROOT

pytestmark = pytest.mark.unsanitized

MIB = 1 << 20


def measure(job, method, case):
    job.run(sys.executable, PROGRAMS / "loaders.py", method, case, env={"LD_PRELOAD": LIBRARY})
    return job.memory()


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


@pytest.mark.parametrize(
    ("method", "case", "count"),
    # Spawning also starts Python's resource tracker.
    [
        ("fork", "leak", 2),
        ("spawn", "leak", 3),
        ("fork", "grandchildren", 4),
    ],
)
def test_a_leak_in_the_children_is_named(any_job, method, case, count):
    result = measure(any_job, method, case)
    (rank,) = result["ranks"]
    children = rank["children"]
    assert (rank["leak"], children["leak"], children["count"]) == (False, True, count)
    # They come to 160 MiB, and forked ones share 200 more with the rank.
    assert 110 * MIB < children["peak_bytes"] < 230 * MIB
    both = rank["with_children"]["peak_bytes"]
    assert both == pytest.approx(rank["peak_rss_bytes"] + children["peak_bytes"], rel=0.05)
    assert result["hosts"][0]["peak_sum_bytes"] == both and kinds(result)[0] == "children_leak"
    for command in "memory", "report":
        assert "The child processes of rank 0" in any_job.prof(command).stdout
    any_job.prof("memory", "--check", "--threshold", "100", status=3)
    assert b"memory of the children of rank 0" in any_job.timeline().path.read_bytes()


def test_a_leak_by_copy_on_write_which_leaves_the_resident_size_as_it_is(any_job):
    children = measure(any_job, "fork", "copies")["ranks"][0]["children"]
    assert children["leak"] and 25 * MIB < children["peak_bytes"] < 55 * MIB


def test_the_ranks_own_leak_is_not_its_childrens(any_job):
    (rank,) = measure(any_job, "fork", "own_leak")["ranks"]
    assert (rank["leak"], rank["children"]["leak"]) == (True, False)


def test_what_children_share_with_the_rank_counts_once(any_job):
    (rank,) = measure(any_job, "fork", "shared")["ranks"]
    assert rank["peak_rss_bytes"] > 400 * MIB and 0 < rank["children"]["peak_bytes"] < 20 * MIB
    assert "Memory" not in any_job.prof("report").stdout


def test_workers_that_are_replaced_in_each_epoch_are_no_leak(any_job):
    children = measure(any_job, "fork", "epochs")["ranks"][0]["children"]
    assert (children["leak"], children["count"]) == (False, 2)
    assert 40 * MIB < children["peak_bytes"] < 100 * MIB


def cpu_s_of_children(job, rank):
    """The rank's readings span its life from its mark, which is a moment after its start."""
    return rank["children"]["cores"] * job.report()["ranks"][0]["lifetime_s"]


def test_the_cpu_time_of_children_stays_when_they_end(any_job):
    (rank,) = measure(any_job, "fork", "busy")["ranks"]
    assert 1.8 < cpu_s_of_children(any_job, rank) < 3.5
    assert rank["with_children"]["cores"] == pytest.approx(
        rank["cores"] + rank["children"]["cores"]
    )


def test_children_with_traces_of_their_own_do_not_count_twice(any_job):
    rank, *workers = measure(any_job, "fork", "traced")["ranks"]
    assert [worker["leak"] for worker in workers] == [True, True]
    assert rank["children"]["peak_bytes"] < 20 * MIB and not rank["children"]["leak"]
    assert cpu_s_of_children(any_job, rank) < 0.5


def test_a_rank_with_no_children(any_job):
    children = measure(any_job, "fork", "none")["ranks"][0]["children"]
    assert (children["count"], children["peak_bytes"], children["leak"]) == (0, 0, False)


def test_children_that_cannot_be_read_are_null(any_job):
    script = 'ulimit -v 1500000 && exec "$0" "$1" fork busy'
    command = ["sh", "-c", script, sys.executable, PROGRAMS / "loaders.py"]
    any_job.run(*command, env={"LD_PRELOAD": LIBRARY})
    (rank,) = any_job.memory()["ranks"]
    assert rank["children"] is None and "ulimit -v" in rank["children_unavailable"]


def test_those_of_an_earlier_release_are_null(any_job):
    shutil.unpack_archive(ROOT / "tests" / "formats" / "3" / "leak.tar.xz", any_job.folder)
    (run,) = any_job.folder.iterdir()
    for rank in any_job.memory(run)["ranks"]:
        assert rank["children"] is None and "release" in rank["children_unavailable"]
