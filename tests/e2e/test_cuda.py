"""CUDA through the doubles of the driver and CUPTI, loaded as the real ones are."""

import os
import shutil
import sqlite3
import sys

import pytest
from harness import (
    CUDA,
    DOUBLES,
    STENCIL,
    alone,
    assert_whole,
    by_name,
    counts,
    warnings_in,
    with_doubles,
)
from stalls import true_times
from timeline import table_rows, tool_data

MIB = 1 << 20


@pytest.mark.parametrize("cupti", ["libcupti.so.13", "12/libcupti.so.12"])
def test_every_kind_of_record(any_job, cupti):
    _, report = alone(any_job, "everything", "watch_unload", LIBPROF_CUPTI_LIBRARY=DOUBLES / cupti)
    assert_whole(report, 0)
    gpu = report["gpu"]
    assert gpu["kernels"] == [
        {"name": STENCIL, "count": 4, "time_s": 0.004},
        {"name": "node", "count": 6, "time_s": 0.0006},
    ]
    assert {(c["direction"], c["pageable"], c["count"]): c["bytes"] for c in gpu["copies"]} == {
        ("host_to_device", True, 1): MIB,
        ("device_to_device", False, 1): MIB // 2,
        ("peer_to_peer", False, 1): MIB // 4,
        ("device_to_host", True, 1): MIB // 8,
    }
    assert gpu["copies"][0]["bytes_per_s"] == pytest.approx(MIB / (1000 + MIB // 10) * 1e9)
    assert (gpu["memsets"]["count"], gpu["memsets"]["bytes"]) == (1, 4096)
    assert gpu["allocations"] == {"count": 2, "bytes": 3 * MIB}
    assert gpu["releases"] == {"count": 1, "bytes": MIB}
    assert (gpu["pool_operations"], gpu["synchronisations"]["count"]) == (1, 1)
    assert (gpu["without_launch"], gpu["gaps"]) == (0, [])
    calls = by_name(gpu["calls"])
    assert (calls["cudaLaunchKernel"], calls["cuGraphLaunch"]) == (6, 3)
    assert "cuDeviceGet" not in calls
    (device,) = gpu["devices"]
    assert device["uuid"] == "GPU-0000abab-abab-abab-abab-abababababab"
    assert device["compute_s"] == pytest.approx(0.0046, rel=0.01)

    timeline = any_job.timeline()
    assert [call.args.get("result") for call in timeline.find("cuMemAlloc_v2")] == [None, None, 2]
    assert timeline.find("MemcpyDToD (peer)")[0].args["other_gpu"].startswith("GPU-0064abab")
    assert timeline.find("pool created")[0].args["bytes"] == 64 * MIB
    assert timeline.find("just-in-time compilation") and timeline.find("cuStreamSynchronize")
    assert {node.get("graph") + (node.row,) for node in timeline.find("node")} == {
        (5, "Stream #13 (rank 0)")
    }
    assert [(call.name, work.name) for call, work in timeline.launches()] == [
        ("cuMemsetD32_v2", "Memset"),
        ("cuMemcpyHtoD_v2", "MemcpyHToD"),
        *4 * [("cudaLaunchKernel", STENCIL)],
        ("cuMemcpyDtoD_v2", "MemcpyDToD"),
        ("cuMemcpyPeer", "MemcpyDToD (peer)"),
        ("cuMemcpyDtoH_v2", "MemcpyDToH"),
        *3 * [("cuGraphLaunch", "node")],
    ]
    stats = timeline.kernel_stats()[0]
    assert [stats[key] for key in ("kernel_name", "grid_dim", "block_dim", "occurrences")] == [
        *(STENCIL, "64,2,1", "256,1,1", 4)
    ]
    # 40 registers a thread leave room for six blocks of eight warps, out of 64 warps.
    assert [stats[key] for key in ("registers_per_thread", "shmem_bytes", "occupancy_pct")] == [
        *(40, 2560, 75)
    ]


@pytest.mark.unsanitized
@true_times
def test_each_ranks_gpu_0_is_its_own_and_its_idleness_is_explained(job):
    job.launch(2, "gpu", "mpi", "halo", env=with_doubles())
    report = job.report()
    assert_whole(report, 5)
    assert {name: n for name, n in by_name(report["calls"], "device_count").items() if n} == {
        "MPI_Send": 3
    }
    assert "cuPointerGetAttributes" not in by_name(report["gpu"]["calls"])
    first, second = report["gpu"]["devices"]
    assert (first["ranks"], second["ranks"]) == ([0], [1]) and first["uuid"] != second["uuid"]
    for device, cause in (first, "mpi_s"), (second, "host_s"):
        parts = sum(device[key] for key in ("compute_s", "communication_s", "copy_s", "idle_s"))
        assert parts == pytest.approx(device["span_s"])
        assert sum(device["idle"].values()) == pytest.approx(device["idle_s"])
        assert max(device["idle"], key=device["idle"].get) == cause
    assert second["idle"]["host_s"] >= 4 * 0.03

    timeline = job.timeline()
    assert len(timeline.arrows()) == 5 and len(timeline.launches()) == 30
    for call, kernel in timeline.launches():
        assert call.rank == kernel.rank and call.begin_us < kernel.begin_us
        assert f"/device:GPU:{call.rank} (rank {call.rank}, " in kernel.plane
    assert [send.args.get("buffer") for send in timeline.find("MPI_Send")] == [
        *(3 * ["GPU memory"] + 2 * [None])
    ]
    assert [row["occurrences"] for row in timeline.kernel_stats()] == [30]
    assert len(job.timeline("--ranks", "1").find(STENCIL)) == 15


def test_ranks_that_share_a_gpu_share_its_plane(any_job):
    any_job.launch(2, "gpu", "mpi", "halo", env=with_doubles(GPU_DOUBLE_DEVICES=3))
    (device,) = any_job.report()["gpu"]["devices"]
    assert device["ranks"] == [0, 1] and device["compute_s"] <= 0.0301
    assert {(kernel.plane, kernel.row) for kernel in any_job.timeline().find(STENCIL)} == {
        (f"/device:GPU:0 (ranks 0-1, {os.uname().nodename}, Double A100)", f"Stream #7 (rank {r})")
        for r in (0, 1)
    }


@pytest.mark.parametrize("fault", ["", "odd_clock"])
def test_kernels_lie_between_their_launch_and_the_mpi_call_after_them(any_job, fault):
    any_job.launch(2, "gpu", "mpi", "halo", env=with_doubles(fault))
    timeline = any_job.timeline()
    kernels = timeline.find(STENCIL, 0)
    assert len(kernels) == 15
    for at, step in enumerate(timeline.find("step", 0)):
        assert step.begin_us < kernels[3 * at].begin_us
        assert kernels[3 * at + 2].end_us < timeline.find("MPI_Allreduce", 0)[at].begin_us


@pytest.mark.parametrize(
    ("scenario", "fault"),
    [
        ("kernels", "lazy"),
        ("kernels", "opaque"),
        ("fork", ""),
        ("reset", ""),
        ("reset", "driver_12"),
    ],
)
def test_no_kernel_is_lost_to(any_job, scenario, fault):
    done, report = alone(any_job, scenario, fault, "watch_unload")
    assert_whole(report, 0)
    assert by_name(report["gpu"]["kernels"]) == {STENCIL: 20}
    assert (scenario == "fork") == ("the child ended with 0" in done.stdout)


def test_threads_fill_buffers_side_by_side(any_job):
    _, report = alone(any_job, "threads")
    assert_whole(report, 0)
    assert by_name(report["gpu"]["kernels"]) == {"tiny": 40_000}
    assert report["gpu"]["without_launch"] == 0


@pytest.mark.parametrize(
    ("fault", "key", "lost"),
    [("lossy", "dropped_records", 5), ("bad_times", "untimed_records", 12)],
)
def test_records_that_are_lost_are_counted(any_job, fault, key, lost):
    _, report = alone(any_job, "kernels", fault)
    assert (report["gpu"][key], report["run"]["lost_events"]) == (lost, lost)
    assert report["gpu"]["kernels"] == [
        {"name": STENCIL, "count": 20 - lost, "time_s": (20 - lost) / 1000}
    ]
    assert not report["run"]["complete"] and str(lost) in report["run"]["warnings"][0]


def test_graph_kernels_with_no_call_are_kept(any_job):
    _, report = alone(any_job, "everything", "graph_ids")
    assert (by_name(report["gpu"]["kernels"])["node"], report["gpu"]["without_launch"]) == (6, 6)
    assert report["gpu"]["devices"][0]["idle"]["unknown_s"] > 0
    assert len(any_job.timeline().find("node")) == 6


def test_graphs_can_be_traced_whole(any_job):
    _, report = alone(any_job, "everything", LIBPROF_GRAPHS="whole")
    assert (report["gpu"]["graphs"]["count"], list(by_name(report["gpu"]["kernels"]))) == (
        *(3, [STENCIL]),
    )


def test_a_cupti_that_hangs_does_not_keep_the_program_from_ending(any_job):
    done, report = alone(any_job, "kernels", "stuck")
    assert "is done" in done.stdout and "lacks its last moment" in report["run"]["warnings"][0]


@pytest.mark.parametrize(
    ("fault", "cupti", "reason"),
    [
        ("slot_taken", DOUBLES / "libcupti.so.13", "another profiler has CUPTI"),
        ("no_rights", DOUBLES / "libcupti.so.13", "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"),
        ("future", DOUBLES / "libcupti.so.13", "has version 140000"),
        ("", "/nowhere/libcupti.so", "CUPTI was not found"),
        ("", "libm.so.6", "has no cuptiGetVersion"),
    ],
)
def test_without_cupti_mpi_goes_on_after_one_warning(any_job, fault, cupti, reason):
    env = with_doubles(fault, LIBPROF_CUPTI_LIBRARY=cupti)
    done = any_job.launch(2, "gpu", "mpi", "halo", env=env)
    assert [reason in warning for warning in warnings_in(done.stderr)] == [True, True]
    report = any_job.report()
    assert report["gpu"] is None and reason in report["gpu_unavailable"]
    assert (counts(report)["MPI_Allreduce"], report["messages"]["matched"]) == (10, 5)


def test_the_switch_leaves_cupti_alone(any_job):
    env = with_doubles(LIBPROF_CUPTI="off", LD_DEBUG="files")
    done = any_job.launch(2, "gpu", "mpi", "halo", env=env)
    assert "libcuda.so.1" in done.stderr and "libcupti" not in done.stderr
    report = any_job.report()
    assert_whole(report, 5)
    assert "LIBPROF_CUPTI=off" in report["gpu_unavailable"]
    assert by_name(report["calls"], "device_count")["MPI_Send"] == 3


def test_the_cupti_that_suits_the_driver_is_found(any_job):
    folder = any_job.folder / "env/lib/python3.11/site-packages/nvidia/cuda_cupti/lib"
    folder.mkdir(parents=True)
    shutil.copy(DOUBLES / "12/libcupti.so.12", folder)
    shutil.copy(CUDA / "lib64/libcupti.so.13", folder)
    _, report = alone(
        any_job,
        "kernels",
        "driver_12",
        LIBPROF_CUPTI_LIBRARY="",
        VIRTUAL_ENV=any_job.folder / "env",
    )
    assert by_name(report["gpu"]["kernels"]) == {STENCIL: 20}


def test_the_cupti_of_an_environment_that_is_not_activated_is_found(any_job):
    any_job.run(sys.executable, "-m", "venv", "--without-pip", "env")
    (packages,) = any_job.folder.glob("env/lib/*/site-packages")
    (packages / "nvidia/cu13/lib").mkdir(parents=True)
    shutil.copy(DOUBLES / "libcupti.so.13", packages / "nvidia/cu13/lib")
    start = f"import ctypes; ctypes.CDLL('{DOUBLES}/libcuda.so.1').cuInit(0)"
    env = with_doubles(LIBPROF_CUPTI_LIBRARY="", VIRTUAL_ENV="/nowhere")
    done = any_job.run(
        "env/bin/python", "-c", start + "; print(open('/proc/self/maps').read())", env=env
    )
    assert f"{packages}/nvidia/cu13/lib/libcupti.so.13" in done.stdout


def test_a_cupti_that_is_known_to_crash_is_warned_of_once(any_job):
    done = any_job.launch(2, "gpu", "mpi", "halo", env=with_doubles("first_of_13"))
    (warning,) = warnings_in(done.stderr)
    assert "before its first update" in warning and "pip install" in warning


@pytest.mark.parametrize("framework", ["", DOUBLES / "libframework.so"], ids=["slot", "no slot"])
def test_cuptis_fatal_error_does_not_pass_for_a_complete_trace(any_job, framework):
    _, report = alone(any_job, "kernels", "fatal", argument=framework)
    assert (report["run"]["complete"], report["run"]["lost_events"]) == (False, None)
    (gap,) = report["gpu"]["gaps"]
    assert gap["to_s"] is None and not gap["pause"]
    assert ("NOT_INITIALIZED" if framework else "OUT_OF_MEMORY") in gap["reason"]


def test_xprof_knows_the_model_and_the_ops(any_job):
    any_job.launch(2, "gpu", "mpi", "halo", env=with_doubles())
    path = any_job.timeline().path
    rows = table_rows(tool_data(path, "framework_op_stats")[0])
    on_gpus = {
        row["operation"]: row["occurrences"] for row in rows if row["host_or_device"] == "Device"
    }
    assert on_gpus == {"step": 30, "IDLE": 0}
    assert "Nvidia GPU (Ampere)" in str(tool_data(path, "overview_page"))


@true_times
def test_xprof_does_not_count_copies_as_compute(any_job):
    alone(any_job, "copies")
    timeline = any_job.timeline()
    assert timeline.find("MemcpyHToD")[0].args["memcpy_details"] == f"num_bytes:{16 * MIB}"
    (steps,) = (
        table["p"]
        for table in tool_data(timeline.path, "overview_page")
        if "device_compute_time_ms_avg" in table.get("p", {})
    )
    assert float(steps["device_compute_time_ms_avg"]) == pytest.approx(1, abs=0.05)
    assert float(steps["device_to_device_time_ms_avg"]) > 1


def test_kernels_with_long_names_are_demangled_and_told_apart(any_job):
    _, report = alone(any_job, "long_names")
    names = [kernel["name"] for kernel in report["gpu"]["kernels"]]
    assert [name.startswith("void gemm<Tile, Tile, ") and len(name) > 1024 for name in names] == [
        True,
        True,
    ]
    text = any_job.prof("report", "--all").stdout
    assert "...RowMajor>" in text and "...ColumnMajor>" in text


def test_a_kernel_carries_the_ranges_of_the_thread_that_launched_it(any_job):
    _, report = alone(any_job, "ops")
    found = {
        (own["domain"], own["name"]): (own["count"], round(1000 * own["self_s"]))
        for own in report["gpu"]["ranges"]
    }
    assert found == {
        ("ops", "aten::mm"): (9, 9),
        ("phases", "forward pass"): (6, 3),
        ("phases", "backward pass"): (6, 0),
    } | {("phases", f"step {step}"): (2, 0) for step in range(3)}
    assert "by the ranges that launched it" in any_job.prof("report", "--all").stdout

    timeline = any_job.timeline()
    assert timeline.find(STENCIL)[0].args["ranges"] == "step 0 > forward pass > aten::mm"
    wanted = {
        "step/forward pass/aten.mm": ("aten.mm", 3),
        "step/forward pass": ("forward pass", 3),
        "backward pass/aten.mm": ("aten.mm", 6),
    }
    rows = table_rows(tool_data(timeline.path, "framework_op_stats")[0])
    assert wanted.items() < {r["operation"]: (r["type"], r["occurrences"]) for r in rows}.items()
    listed = {row["op_name"]: row["occurrences"] for row in timeline.kernel_stats()}
    assert [listed[op] for op in wanted] == [3, 3, 6]

    any_job.prof("merge", "--format", "sqlite", "-o", "run.sqlite")
    query = "SELECT op, count(*) FROM kernels GROUP BY op"
    counted = dict(sqlite3.connect(any_job.folder / "run.sqlite").execute(query))
    assert counted == {"aten::mm": 9, "forward pass": 3, None: 1}


def test_what_autograds_thread_launches_is_part_of_the_backward_pass(any_job):
    _, report = alone(any_job, "autograd")
    assert by_name(report["gpu"]["ranges"]) == {"backward pass": 3, "aten::mm": 2}


def test_waiting_in_a_known_communication_kernel_is_not_compute(any_job):
    any_job.launch(2, "gpu", "mpi", "symmetric_memory", env=with_doubles())
    gpu = any_job.report()["gpu"]
    assert {kernel.get("communication") for kernel in gpu["kernels"]} == {"PyTorch", None}
    times = [
        own[key] for own in gpu["devices"] for key in ("compute_s", "communication_s", "nccl_s")
    ]
    assert times == pytest.approx([0.01, 0.06, 0, 0.06, 0.01, 0], rel=0.02)
