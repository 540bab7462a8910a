"""Folded timelines, a file for each host, and prof on several threads and under MPI."""

import gzip
import json
import os
import re
import shlex
import shutil
import socket
import sys
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import PROF, ROOT, by_name, counts, eventually, simulate, with_doubles
from timeline import Timeline


def assert_nested(timeline):
    ends = {}
    for event in sorted(timeline.events, key=lambda e: (e.begin_us, -e.end_us)):
        stack = ends.setdefault((event.plane, event.row), [])
        while stack and stack[-1] <= event.begin_us + 1e-3:
            stack.pop()
        assert not stack or event.end_us <= stack[-1] + 1e-3, event
        stack.append(event.end_us)


def shown(events):
    """How many events those stand for."""
    return sum(event.args["count"] if "(folded)" in event.name else 1 for event in events)


def test_a_folded_timeline_covers_the_run_and_says_how_to_see_more(any_job):
    simulate(any_job, 9, 2000)
    report = any_job.report()
    done = any_job.prof("merge", "--max-events", 20000)
    timeline = any_job.timeline("--max-events", 20000)
    assert 2000 < len(timeline.events) <= 20000 and "Critical path" in timeline.rows
    calls = [event for event in timeline.events if event.name.startswith("MPI_")]
    assert shown(calls) == sum(counts(report).values())
    time_us = sum(
        event.args.get("time_ns", 1000 * (event.end_us - event.begin_us)) / 1000 for event in calls
    )
    assert time_us / 1e6 == pytest.approx(
        sum(by_name(report["calls"], "time_s").values()), rel=1e-4
    )
    assert_nested(timeline)
    detail = any_job.prof(
        *shlex.split(done.stderr.partition("as in: prof ")[2]), "--max-events", 20000
    )
    assert "folded" not in detail.stderr and " 0 messages" not in detail.stdout


@pytest.mark.alone
def test_long_calls_keep_their_waiting(any_job):
    # The calls and ranges of three ranks pass the limit, however few waits the scheduler causes.
    any_job.launch(3, "solver", "solve", 100)
    whole = any_job.timeline()
    assert len(any_job.timeline("--max-events", 10 * len(whole.events)).events) == len(whole.events)
    folded = any_job.timeline("--max-events", 100)
    planted = [e for e in whole.events if e.name.startswith("MPI_") or "NVTX" in e.row]
    assert len(folded.events) <= 100 < len(planted)
    assert shown(e for e in folded.events if e.name.startswith("MPI_")) == sum(
        counts(any_job.report()).values()
    )
    waited_us = sum(
        e.args.get("waiting_ns", 0) / 1000 + (e.end_us - e.begin_us) * (e.name == "waiting")
        for e in folded.events
    )
    assert waited_us == pytest.approx(
        sum(e.end_us - e.begin_us for e in whole.find("waiting")), rel=1e-3
    )


@pytest.mark.unsanitized
def test_gpu_work_and_ranges_fold_too(any_job):
    any_job.run(any_job.program("gpu"), "leak", env=with_doubles())
    report = any_job.report()
    timeline = any_job.timeline("--max-events", 200)
    assert len(timeline.events) <= 200
    assert shown(e for e in timeline.events if "Stream" in e.row) == sum(
        by_name(report["gpu"]["kernels"]).values()
    )
    assert shown(e for e in timeline.events if "NVTX" in e.row) == 160
    assert_nested(timeline)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetched(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.read()
    except OSError:
        return None


@pytest.mark.unsanitized
def test_a_file_for_each_host_is_served_by_an_aggregator_and_workers(any_job):
    simulate(any_job, 130, 3)
    folder = any_job.logs / "plugins" / "profile" / "halo"
    any_job.prof("merge")
    any_job.prof("merge", "--per-host")
    assert sorted(path.name for path in folder.iterdir()) == [
        f"node{n}.xplane.pb" for n in range(3)
    ]
    assert {e.rank for e in Timeline(folder / "node2.xplane.pb").find("MPI_Allreduce")} == {
        128,
        129,
    }

    server = [Path(sys.executable).parent / "xprof", "--logdir", any_job.logs]
    with ExitStack() as servers:

        def serve(*options):
            port, grpc_port = free_port(), free_port()
            command = [*server, "--port", port, "--grpc_port", grpc_port, *options]
            process = servers.enter_context(any_job.start(*command, stdout=None, stderr=None))
            eventually(lambda: fetched(f"http://localhost:{port}/data/plugin/profile/runs"))
            return port, f"127.0.0.1:{grpc_port}", process

        workers = [serve() for _ in range(2)]
        port, *_ = serve("--worker_service_address", ",".join(worker[1] for worker in workers))
        url = f"http://localhost:{port}/data/plugin/profile/data?run=halo&tag=framework_op_stats&host=ALL_HOSTS"
        table = gzip.decompress(fetched(url)).decode()
    assert re.search(r'"MPI_Allreduce"\},\{"v":390\b', table)
    any_job.prof("merge")
    assert [path.name for path in folder.glob("*.xplane.pb")] == ["ranks.xplane.pb"]


def assert_same_under_mpi(job, sizes, *runs):
    def results(launcher, *options):
        options = ("--no-cache", *options, *runs)
        report = job.run(*launcher, PROF, "report", "--json", *options)
        job.run(*launcher, PROF, "merge", "-o", "timeline.pb", *options)
        return report.stdout, report.stderr, (job.folder / "timeline.pb").read_bytes()

    alone = results([], "--jobs", 1)
    assert results([], "--jobs", 3) == alone
    for size in sizes:
        assert results(job.mpirun(size), "--jobs", 1 + size % 2) == alone


@pytest.mark.unsanitized
def test_any_number_of_processes_gives_the_same(job):
    simulate(job, 50, 300)
    assert_same_under_mpi(job, [1, 2, 3])


@pytest.mark.unsanitized
def test_drifting_clocks_give_the_same(any_job):
    simulate(any_job, 200, 30, "drift")
    assert_same_under_mpi(any_job, [2, 3])
    report = any_job.report()
    assert report["messages"]["backwards"] == 0 and report["findings"][0]["ranks"] == [7]


@pytest.mark.unsanitized
def test_steady_drifts_of_many_hosts_need_no_repair(any_job):
    simulate(any_job, 2048, 100, "drift")
    report = any_job.report()
    assert len(report["clocks"]["domains"]) == 32
    assert report["messages"]["backwards"] == 0 and report["clocks"]["repair_s"] == 0


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "launch",
    [
        (4, "messages", "wildcards"),
        (2, "messages", "forms"),
        (4, "collectives", "inter"),
        (3, "delays", "chain"),
    ],
    ids=lambda launch: launch[2],
)
def test_real_runs_give_the_same(any_job, launch):
    any_job.launch(*launch)
    assert_same_under_mpi(any_job, [3])


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["1/killed", "2/train", "3/hung_summary"])
def test_killed_cut_and_gpu_runs_give_the_same(any_job, name):
    shutil.unpack_archive(ROOT / "tests" / "formats" / f"{name}.tar.xz", any_job.folder)
    assert_same_under_mpi(any_job, [2], Path(name).name)


@pytest.mark.unsanitized
@pytest.mark.parametrize("limit", ["--nproc=1", "--nproc=6", "--as=400000000"])
def test_a_login_nodes_limits_only_mean_fewer_threads(any_job, limit):
    simulate(any_job, 64, 1500)
    # Root's threads are not limited. This stranger may read all, and has no other process.
    stranger = ["setpriv", "--reuid=54322", "--inh-caps=+dac_override"]
    stranger += ["--ambient-caps=+dac_override"]
    launcher = [*(stranger if os.geteuid() == 0 else []), "prlimit", limit]
    done = any_job.run(*launcher, PROF, "report", "--json", "--no-cache", "--jobs", 64)
    assert json.loads(done.stdout) == any_job.report()


@pytest.mark.unsanitized
def test_an_error_is_told_once_and_a_missing_mpi_is_no_error(job):
    def shared(*arguments, **options):
        return job.run(*job.mpirun(3), PROF, *arguments, **options)

    assert shared("report", "nowhere", status=1).stderr.count("does not exist") == 1
    simulate(job, 4, 2)
    assert shared("merge", "--ranks", 99, status=1).stderr.count("prof: ") == 1
    done = shared("report", "--json", env={"LIBPROF_MPI_LIBRARY": "libnone.so"})
    assert (
        json.loads(done.stdout) == job.report() and done.stderr.count("one process does all") == 1
    )
    assert "libmpi" not in job.run("ldd", PROF).stdout
    # A rank's child is no member of its job.
    script = f"if [ ${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} = 0 ]; then {PROF} report --json; fi; true"
    assert json.loads(job.run(*job.mpirun(2), "sh", "-c", script).stdout) == job.report()
