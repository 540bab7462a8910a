"""`prof memory` on the device's side, through the doubles of the driver, CUPTI and NVML."""

import shutil
from xml.etree import ElementTree

import pytest
from harness import DOUBLES, Workspace, line_of, with_doubles, with_nvml
from stalls import shared_recording, true_times
from timeline import tool_data

MIB = 1 << 20
UUIDS = [f"GPU-000{number}abab-abab-abab-abab-abababababab" for number in (0, 1)]


def line(mark):
    return line_of("../gpu/scenarios.cc", mark)


def sites(entries):
    return [(entry["line"], entry["count"], entry["bytes"] // MIB) for entry in entries]


def kinds(result):
    return {finding["kind"]: finding["ranks"] for finding in result["findings"]}


@shared_recording
def leaky(folder):
    job = Workspace(folder, "mpich")
    job.launch(2, "gpu", "mpi", "leak", env=with_nvml())
    return job


@true_times
def test_a_leak_with_its_rate_and_its_site(leaky):
    result = leaky.memory("--check", status=3)
    steady, growing = (rank["device"] for rank in result["ranks"])
    assert (steady["leak"], steady["peak_bytes"], steady["gpus"]) == (False, 216 * MIB, UUIDS[:1])
    assert (growing["leak"], growing["peak_bytes"]) == (True, 296 * MIB)
    assert growing["growth_bytes_per_s"] == pytest.approx(20 * MIB, rel=0.15)
    assert growing["time_left_s"] == pytest.approx((4096 - 380) / 20, rel=0.2)
    assert sites(growing["live"]) == [(line("kept"), 1, 200), (line("leaked"), 80, 80)]
    assert [site["line"] for site in growing["growing"]][0] == line("leaked")
    assert [rank["leak"] for rank in result["ranks"]] == [False, False]
    assert f"allocated at scenarios.cc:{line('leaked')}" in " ".join(
        leaky.prof("memory").stdout.split()
    )


def test_churn_in_the_step_loop(leaky):
    result = leaky.memory("--steps", "step")
    assert kinds(result)["device_churn"] == [0, 1]
    assert sites([result["ranks"][0]["device"]["churn"]]) == [(line("churned"), 80, 80 * 16)]


@true_times
def test_each_region_and_step(leaky):
    result = leaky.memory("--steps", "step")
    regions = {region["name"]: region for region in result["regions"]}
    scratch = regions["scratch"]["device"]
    assert (scratch["peak_bytes"], scratch["peak_rank"]) == (296 * MIB, 1)
    assert scratch["imbalance"] == pytest.approx(296 / 256)
    assert regions["step"]["device"]["growth_bytes_per_s"] == pytest.approx(10 * MIB, rel=0.15)
    assert regions["step"]["host"]["peak_bytes"] > MIB
    peaks = [step["device"]["peak_bytes"] // MIB for step in result["steps"]]
    assert len(peaks) == 80 and max(peaks[:10]) < 250 and max(peaks[-10:]) > 280


def test_nvmls_readings(leaky):
    gpus = leaky.memory()["gpus"]
    assert [(gpu["uuid"], gpu["ranks"]) for gpu in gpus] == [(UUIDS[0], [0]), (UUIDS[1], [1])]
    memory = gpus[0]["memory"]
    assert memory["total_bytes"] == 4096 * MIB and memory["peak_bytes"] in (300 * MIB, 316 * MIB)
    assert gpus[0]["utilisation"] == pytest.approx({"mean": 0.75, "max": 0.75})
    assert gpus[0]["power"] == pytest.approx({"mean_w": 250, "max_w": 250})
    assert "of 4.00 GiB in use" in leaky.prof("status").stdout
    leaky.prof("memory", "--plot", "m.svg")
    assert len(ElementTree.parse(leaky.folder / "m.svg").findall("{*}polyline")) == 2 * 6


def test_xprof_returns_the_peaks_and_has_the_tracks(leaky):
    path = leaky.timeline().path
    profile = tool_data(path, "memory_profile")["memoryProfilePerAllocator"]
    summaries = {name.split(",")[0]: own["profileSummary"] for name, own in profile.items()}
    assert {
        name: (int(own["peakStats"]["peakBytesInUse"]) // MIB, int(own["memoryCapacity"]) // MIB)
        for name, own in summaries.items()
    } == {"rank 0": (216, 4096), "rank 1": (296, 4096)}
    events = tool_data(path, "trace_viewer@")["traceEvents"]
    tracks = {event["name"]: event["entries"] for event in events if event.get("ph") == "C"}
    assert max(value for _, value in tracks["GPU allocations of rank 1"]) == 296
    assert [
        max(value for _, value in entries)
        for name, entries in tracks.items()
        if name.startswith("power")
    ] == [250, 250]


def test_a_gpu_that_ranks_share_is_read_once(any_job):
    any_job.launch(2, "gpu", "mpi", "exhaust", env=with_nvml(GPU_DOUBLE_DEVICES="1"), status=None)
    assert len(list(any_job.logs.glob("runs/*/*.gpus"))) == 1
    assert [(gpu["uuid"], gpu["ranks"]) for gpu in any_job.memory()["gpus"]] == [(UUIDS[1], [0, 1])]


def test_a_failed_allocation_just_before_a_kill(any_job):
    any_job.launch(1, "gpu", "mpi", "exhaust", env=with_nvml(), status=None)
    (rank,) = any_job.memory("--check", status=3)["ranks"]
    device = rank["device"]
    assert (device["out_of_memory"], device["failures"], rank["out_of_memory"]) == (
        "certainly",
        1,
        "no",
    )
    failure = device["last_failure"]
    assert (failure["bytes"], failure["line"]) == (8 << 30, line("refused"))
    assert sites(failure["live"]) == [(line("held"), 3, 192)]
    assert rank["last_readings"] and rank["last_calls"][-1]["name"] == "MPI_Init"
    text = any_job.prof("memory").stdout
    assert "1. Rank 0 ran out of GPU memory" in text and "What rank 0 then held" in text


@pytest.mark.parametrize("fault", ["", "mapped_records"])
def test_every_kind_of_allocation_counts_once(any_job, fault):
    any_job.run(any_job.program("gpu"), "mapped", env=with_nvml(fault))
    result = any_job.memory()
    device = result["ranks"][0]["device"]
    assert device["peak_bytes"] == (64 + 32 + 2 + 16) * MIB
    assert sorted(site["bytes"] // MIB for site in device["live"]) == [2, 32]
    # Pinned memory is no sign that the rank uses the GPU that its record names.
    assert [gpu["uuid"] for gpu in result["gpus"]] == UUIDS[:1]
    assert any_job.timeline().find("unified memory set-up")


@pytest.mark.parametrize("fault", ["", "mapped_records"])
def test_mapped_memory_that_is_not_counted_is_warned_of(any_job, fault):
    any_job.run(any_job.program("gpu"), "mapped", DOUBLES / "libframework.so", env=with_nvml(fault))
    done = any_job.prof("memory")
    assert ("cuMemCreate" in done.stdout + done.stderr) == (fault == "")


def test_cupys_pool_gets_no_verdict(any_job):
    (any_job.folder / "cupy/cuda").mkdir(parents=True)
    module = shutil.copy(
        DOUBLES / "libframework.so", any_job.folder / "cupy/cuda/memory.cpython.so"
    )
    any_job.run(any_job.program("gpu"), "mapped", module, env=with_nvml())
    assert "CuPy keeps GPU memory in a pool" in any_job.prof("memory", "--json").stdout


def test_a_frameworks_pool_gets_no_verdict(any_job):
    any_job.run(any_job.program("gpu"), "pool", DOUBLES / "xla_cuda_plugin.so", env=with_nvml())
    done = any_job.prof("memory", "--check", "--threshold", "100", status=1)
    assert "JAX keeps GPU memory in a pool" in done.stderr
    device = any_job.memory()["ranks"][0]["device"]
    assert (device["leak"], device["growth_bytes_per_s"], device["peak_bytes"]) == (
        None,
        None,
        296 * MIB,
    )
    # The framework has the callbacks, so there are no sites.
    assert (device["failures"], device["out_of_memory"]) == (1, "possibly")
    assert device["last_failure"]["bytes"] is None and device["live"][0]["site_unavailable"]


@pytest.mark.parametrize(
    "env, missing, reason",
    [
        (with_nvml("nvml_unsupported"), ["utilisation", "power"], "does not support"),
        (with_nvml("nvml_no_driver"), ["memory", "utilisation", "power"], "no driver"),
        (with_doubles(), ["memory", "utilisation", "power"], "could not be loaded"),
    ],
)
def test_what_nvml_cannot_give_is_null_with_its_reason(any_job, env, missing, reason):
    any_job.run(any_job.program("gpu"), "exhaust", env=env, status=-9)
    (gpu,) = any_job.memory()["gpus"]
    assert [key for key in ("memory", "utilisation", "power") if gpu[key] is None] == missing
    assert all(reason in gpu[f"{key}_unavailable"] for key in missing)
    assert reason in any_job.prof("memory").stdout


def test_a_lost_gpu_keeps_its_earlier_readings(any_job):
    env = with_nvml("nvml_lost", LIBPROF_MONITOR="0.02")
    any_job.run(any_job.program("gpu"), "exhaust", env=env, status=-9)
    result = any_job.memory()
    assert kinds(result)["gpu_lost"] == [0]
    assert (
        result["gpus"][0]["memory"]["peak_bytes"] == 292 * MIB
        and result["gpus"][0]["lost_at_s"] > 0
    )


def test_without_cupti_all_gpus_are_still_read(any_job):
    any_job.run(any_job.program("gpu"), "exhaust", env=with_nvml(LIBPROF_CUPTI="off"), status=-9)
    result = any_job.memory()
    assert [(gpu["uuid"], gpu["memory"]["peak_bytes"] // MIB) for gpu in result["gpus"]] == [
        (uuid, 292) for uuid in UUIDS
    ]
    assert result["ranks"][0]["device"] is None
    assert "LIBPROF_CUPTI=off" in result["ranks"][0]["device_unavailable"]
