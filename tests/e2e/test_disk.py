"""The job's disk is the job's. Each runs on a small file system of its own; see programs/disk.c."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from harness import LIBRARY, PROF, Workspace, counts, warnings_in

CALLS = 1_000_000
KIB = 16 * 1024


class Disk(Workspace):
    """A workspace on a mount that only its commands can see."""

    def __init__(self, outside, holder):
        super().__init__(Path(f"/proc/{holder}/cwd"), "mpich")
        self.enter = ("nsenter", "--target", holder, "--mount", "--wd")
        self.local = outside / "local"
        self.local.mkdir()

    def run(self, *command, env=None, **options):
        # The preload is not for nsenter.
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        words = ["env", f"TMPDIR={self.local}", *variables, *command]
        return super().run(*self.enter, *words, **options)

    def used_bytes(self):
        return sum(path.lstat().st_size for path in self.logs.rglob("*") if path.is_file())


@contextlib.contextmanager
def disk(job, *mount, prepare="true"):
    (job.folder / "disk").mkdir()
    script = f'{prepare} >&2 && mount "$@" disk && cd disk && echo ready && exec sleep infinity'
    with job.start("unshare", "--mount", "sh", "-c", script, "sh", *mount) as holder:
        if holder.stdout.readline() != "ready\n":
            pytest.skip(f"this needs root, and a kernel that can mount it: {holder.stderr.read()}")
        yield Disk(job.folder, holder.pid)


def tmpfs(job, options):
    return disk(job, "-t", "tmpfs", "-o", options, "none")


def image(job, make, options="loop"):
    return disk(job, "-o", options, "image", prepare=f"truncate -s 128M image && {make} image")


def assert_exact(job, calls):
    report = job.report()
    assert (counts(report)["MPI_Send"], report["run"]["lost_events"]) == (calls, 0)
    assert "to leave the job its disk" in " ".join(report["run"]["warnings"])


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_whole_job_leaves_most_of_the_disk(any_job, ranks):
    with tmpfs(any_job, f"size={KIB}k") as job:
        (warning,) = warnings_in(job.launch(ranks, "disk", "burst", KIB * 85 // 100).stderr)
        assert "its share of the disk" in warning
        assert_exact(job, ranks * CALLS)


def test_room_is_given_back_as_the_job_fills_the_disk(any_job):
    with tmpfs(any_job, f"size={KIB}k") as job:
        job.launch(1, "disk", "needy", KIB)
        assert_exact(job, 2 * CALLS)


def test_a_limit_of_the_users_own_may_have_more_and_is_given_back_too(any_job):
    with tmpfs(any_job, f"size={KIB}k") as job:
        job.launch(1, "disk", "burst", 0, env={"LIBPROF_LIMIT": "none"})
        assert KIB / 4 < job.used_bytes() / 1024 < KIB * 0.55
        shutil.rmtree(job.logs)
        job.launch(1, "disk", "needy", KIB, env={"LIBPROF_LIMIT": "none"})
        assert_exact(job, 2 * CALLS)


@pytest.mark.parametrize("size", ["4k", "150k"])
def test_with_next_to_no_room_the_totals_are_kept(any_job, size):
    with tmpfs(any_job, f"size={size}") as job:
        (warning,) = warnings_in(
            job.launch(1, "disk", "burst", 0, env={"LIBPROF_MONITOR": "off"}).stderr
        )
        assert "No space left" in warning or "its share of the disk" in warning
        assert_exact(job, CALLS)


def test_deleting_the_log_directory_frees_all_its_room(any_job):
    with tmpfs(any_job, f"size={4 * KIB}k") as job:
        job.launch(2, "disk", "deleting", 4 * KIB)


def test_a_quota_counts_as_the_disks_size(any_job):
    if not shutil.which("setquota"):
        pytest.skip("this needs setquota")
    with image(any_job, "mkfs.ext4 -q -O quota", "loop,usrquota") as job:
        job.run("setquota", "-u", "root", 0, KIB, 0, 0, ".")
        job.launch(1, "disk", "burst", 0)
        assert job.used_bytes() / 1024 < KIB / 8
        assert_exact(job, CALLS)


@pytest.mark.unsanitized
@pytest.mark.parametrize("end", ["exit", "kill"])
def test_a_full_copy_on_write_disk_raises_no_signal(any_job, end):
    with image(any_job, "mkfs.btrfs -q") as job:
        command = [job.program("disk"), "greedy", end]
        job.run(*command, env={"LD_PRELOAD": LIBRARY}, status=0 if end == "exit" else -9)
        job.run("sh", "-c", "rm result && sync -f .")
        report = job.report()
        # What the disk refused to the very end can only be counted.
        assert counts(report).get("MPI_Send", 0) + report["run"]["lost_events"] >= 4 * CALLS
        assert counts(report).get("MPI_Send", 0) <= 4 * CALLS and not os.listdir(job.local)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("ro", "Read-only file system"), ("nr_inodes=4", "No space left"), ("nr_inodes=24", "inodes")],
)
def test_where_ranks_cannot_write_the_cause_is_given_and_no_guess(any_job, options, cause):
    with tmpfs(any_job, options) as job:
        done = job.run(PROF, "run", *job.mpirun(4), job.program("halo"))
    assert done.stdout.startswith("heat")
    (warning,) = warnings_in(done.stderr)
    assert cause in warning and cause in done.stderr.split("prof: warning: the command left")[1]
    assert "nodes that do not share" not in done.stderr and "LD_PRELOAD" not in done.stderr


def test_a_rank_that_alone_cannot_write_is_heard_and_the_report_knows(any_job):
    script = '[ "$PMI_RANK" = 1 ] && ulimit -f 0; exec "$0"'
    done = any_job.prof(
        "run",
        *any_job.mpirun(2),
        "sh",
        "-c",
        script,
        any_job.program("halo"),
        env={"UCX_TLS": "self,sysv"},
    )
    (warning,) = warnings_in(done.stderr)
    for text in (
        warning,
        done.stderr.split("only 1 of 2")[1],
        any_job.report()["run"]["warnings"][0],
    ):
        assert "File too large" in text and "node-local" not in text and "do not share" not in text
