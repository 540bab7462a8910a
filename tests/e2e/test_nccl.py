"""NCCL through its double: both versions of the plugin, and the ranges of an NCCL with none."""

import contextlib
import os
import sys
import time

import pytest
from harness import DOUBLES, LIBRARY, PROGRAMS, assert_whole, by_name, files_of, with_doubles

MIB = 1 << 20
ROUTES = ["", "nccl_delayed", "nccl_v4", "nccl_old"]


def as_torchrun(job, ranks, command, env):
    """Starts the workers with the variables that torchrun gives them. `env` takes the rank."""
    with contextlib.ExitStack() as stack:
        common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500, "WORLD_SIZE": ranks}
        workers = [
            stack.enter_context(job.start(*command, env=common | {"RANK": rank} | env(rank)))
            for rank in range(ranks)
        ]
        assert [worker.wait(timeout=120) for worker in workers] == ranks * [0]


@pytest.mark.true_times
@pytest.mark.unsanitized
def test_a_slow_loader_has_its_gain_though_other_threads_launch_and_poll(any_job):
    command = [sys.executable, PROGRAMS / "training_on_doubles.py", DOUBLES]
    as_torchrun(any_job, 2, command, lambda rank: with_doubles(GPU_DOUBLE_DEVICES=rank))
    report = any_job.report()
    first = report["findings"][0]
    assert (first["kind"], first["ranks"], first["cause"]) == ("late_rank", [1], "data_loading")
    assert first["gain_s"] == pytest.approx(40 * 0.04, rel=0.15)
    assert by_name(report["gpu"]["ranges"])["backward pass"] == 2 * 40 * 2


def assert_training(report, ranks):
    nccl = report["nccl"]
    assert (nccl["matched"], nccl["unmatched"], nccl["without_kernel"]) == (12 + 2 * ranks, 0, 0)
    rows = {row["name"]: row for row in nccl["operations"]}
    assert {name: (row["count"], row["max_bytes"], row["ranks"]) for name, row in rows.items()} == {
        "AllReduce": (10, 4 * MIB, ranks),
        "AllGather": (1, 8192 * ranks, ranks),
        "Broadcast": (1, 400, ranks),
        "SendRecv": (2 * ranks, 2048, 2),
    }
    share = (ranks - 1) / ranks
    for name, factor in ("AllReduce", 2 * share), ("AllGather", share), ("Broadcast", 1):
        row = rows[name]
        assert row["algorithm_bytes_per_s"] == pytest.approx(row["bytes"] / row["time_s"])
        assert row["bus_bytes_per_s"] == pytest.approx(factor * row["algorithm_bytes_per_s"])
    assert nccl["last_to_arrive"][0]["rank"] == ranks - 1
    assert 0 < nccl["overlap"] < 1


@pytest.mark.parametrize("route", ROUTES)
def test_operations_are_tied_to_their_kernels_and_matched(any_job, route):
    any_job.launch(3, "gpu", "mpi", "train", "id", env=with_doubles(route))
    report = any_job.report()
    assert_whole(report, 0)
    assert_training(report, 3)

    timeline = any_job.timeline()
    kernels = [e for e in timeline.events if e.name.startswith("ncclDevKernel") and e.rank == 2]
    assert [kernel.get("operation", "bytes", "sequence", "root") for kernel in kernels] == [
        *[("ncclAllReduce", 4 * MIB, step, None) for step in range(10)],
        ("ncclAllGather", 8192, 0, None),
        ("ncclBroadcast", 400, 0, 1),
        *2 * [("1 ncclSend, 1 ncclRecv", 4096, None, None)],
    ]
    datatype = {"nccl_v4": "ncclInt8", "nccl_old": None}.get(route, "ncclFloat64")
    assert kernels[10].get("datatype", "member", "members") == (datatype, 2, 3)


@pytest.mark.parametrize("faults", [(), ("nccl_replays",)])
def test_a_graphs_replays_are_timed_and_matched_on_any_topology(any_job, faults):
    any_job.launch(2, "gpu", "mpi", "captured", "id", env=with_doubles(*faults))
    report = any_job.report()
    assert by_name(report["gpu"]["kernels"])["ncclDevKernel_Generic(void*)"] == 14
    nccl = report["nccl"]
    assert (nccl["matched"], nccl["unmatched"], nccl["without_kernel"]) == (7, 0, 0)
    assert timed_by_size(nccl) == {16384: (1, 1), 1024: (3, 3), 64: (3, 3)}
    kernels = any_job.timeline().find("ncclDevKernel_Generic(void*)", 1)
    assert [kernel.args["bytes"] for kernel in kernels] == 3 * [64, 1024] + [16384]


def timed_by_size(nccl):
    return {row["max_bytes"]: (row["count"], row["timed_count"]) for row in nccl["operations"]}


@pytest.mark.parametrize("faults", [(), ("nccl_replays",)])
def test_graphs_of_one_length_are_told_apart_by_their_order(any_job, faults):
    any_job.launch(2, "gpu", "mpi", "captured_alike", "id", env=with_doubles(*faults))
    nccl = any_job.report()["nccl"]
    assert timed_by_size(nccl) == {64: (1, 1), 1024: (2, 2), 16384: (3, 3)}
    assert (nccl["matched"], nccl["unmatched"], nccl["without_kernel"]) == (6, 0, 0)


@pytest.mark.parametrize(
    ("scenario", "mode"), [("captured_idle", "all"), ("captured_alike", "kernels")]
)
def test_graphs_that_cannot_be_told_apart_count_once_and_blame_nobody(any_job, scenario, mode):
    any_job.launch(2, "gpu", "mpi", scenario, "id", env=with_doubles(LIBPROF_CUDA=mode))
    nccl = any_job.report()["nccl"]
    assert (nccl["matched"], nccl["without_kernel"], nccl["last_to_arrive"]) == (3, 6, [])


@pytest.mark.parametrize("faults", [(), ("nccl_replays",)])
def test_communicators_that_overtake_each_other_in_a_graph_keep_their_kernels(any_job, faults):
    any_job.launch(2, "gpu", "mpi", "captured_step", "id", env=with_doubles(*faults))
    nccl = any_job.report()["nccl"]
    assert (nccl["matched"], nccl["unmatched"], nccl["without_kernel"]) == (12, 0, 0)
    assert max(nccl["last_to_arrive"], key=lambda late: late["waited_s"])["rank"] == 1
    kernels = any_job.timeline().find("ncclDevKernel_Generic(void*)", 0)
    assert [kernel.get("operation", "bytes") for kernel in kernels] == 4 * [
        ("ncclAllGather", 4096),
        ("ncclAllReduce", 64),
        ("ncclAllReduce", 1024),
    ]


def test_a_broadcast_with_no_events_but_its_call_has_its_kernel(any_job):
    done = any_job.launch(3, "gpu", "mpi", "train", "id", env=with_doubles("nccl_2_29"))
    assert_training(any_job.report(), 3)
    assert "did not describe" not in done.stderr


def test_a_message_to_oneself_in_place_is_not_warned_of(any_job):
    done = any_job.launch(1, "gpu", "mpi", "send_in_place", "id", env=with_doubles())
    assert "is done" in done.stdout and "warning" not in done.stderr


def test_other_operations_that_nccl_does_not_announce_are_warned_of(any_job):
    done = any_job.launch(2, "gpu", "mpi", "train", "id", env=with_doubles("nccl_hides_AllGather"))
    assert "did not describe" in done.stderr and "LIBPROF_NCCL=nvtx" in done.stderr


def test_with_no_cupti_operations_are_matched_and_have_no_time(any_job):
    any_job.launch(
        2, "gpu", "mpi", "train", "id", env=with_doubles("nccl_delayed", LIBPROF_CUPTI="off")
    )
    nccl = any_job.report()["nccl"]
    assert (nccl["matched"], nccl["without_kernel"], nccl["overlap"]) == (16, 32, None)
    assert all(row["time_s"] is None and row["time_unavailable"] for row in nccl["operations"])
    latest = nccl["last_to_arrive"][0]
    assert (latest["rank"], latest["waited_s"]) == (1, None) and latest["waited_unavailable"]


@pytest.mark.parametrize(("setting", "seen"), [("nvtx", True), ("off", False)])
def test_the_plugin_can_be_left_to_another_tool(any_job, setting, seen):
    env = with_doubles(LIBPROF_NCCL=setting)
    assert "NCCL_PROFILER_PLUGIN" not in any_job.run("env", env=env).stdout
    any_job.launch(2, "gpu", "mpi", "train", "id", env=env)
    assert (any_job.report()["nccl"] is not None) == seen


def test_launches_with_torchruns_defaults_stay_apart(any_job):
    for launch in range(2):
        command = [any_job.program("gpu"), "train", f"id{launch}"]
        as_torchrun(any_job, 2, command, lambda rank: with_doubles())
    assert len(any_job.runs()) == 2
    for run in any_job.runs():
        assert files_of(run) == ["rank-0.trace.pb", "rank-1.trace.pb"]
        report = any_job.report(run)
        assert_whole(report, 0)
        assert_training(report, 2)


def test_with_no_mpi_clocks_are_aligned_from_the_collectives(any_job):
    if any_job.run("unshare", "--time", "--fork", "true", status=None).returncode:
        pytest.skip("time namespaces need root")
    shim = any_job.compile("gcc", "clock_shim.c", "shim.so", "-shared", "-fPIC", "-lm")
    errors = [(0, 0), (3, 0.02), (-7, -0.01)]
    origin = time.monotonic()

    def env(rank):
        offset, drift = errors[rank]
        wrong = {"LD_PRELOAD": f"{shim}:{LIBRARY}", "CLOCK_SHIM": f"{origin} {offset} {drift} 0"}
        return with_doubles(LIBPROF_CLOCK="system", **wrong)

    command = ["unshare", "--time", "--fork", any_job.program("gpu"), "train", "id"]
    as_torchrun(any_job, 3, command, env)
    report = any_job.report()
    assert_whole(report, 0)
    assert_training(report, 3)
    assert [domain["offset_s"] for domain in report["clocks"]["domains"]] == [
        pytest.approx(offset, abs=0.02 + abs(drift) * (time.monotonic() - origin))
        for offset, drift in errors
    ]
    timeline = any_job.timeline()
    assert len([plane for plane in timeline.planes if os.uname().nodename in plane]) == 3
    reduces = [e for e in timeline.events if e.args.get("operation") == "ncclAllReduce"]
    for step in range(10):
        kernels = [kernel for kernel in reduces if kernel.args["sequence"] == step]
        assert len(kernels) == 3
        assert max(k.begin_us for k in kernels) < min(k.end_us for k in kernels)
