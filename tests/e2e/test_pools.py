"""The counters of a framework's pool of GPU memory, through the double of PyTorch's allocator."""

import signal
import sys

import pytest
from harness import DOUBLES, PROGRAMS, files_of, split_frames, with_nvml

pytestmark = pytest.mark.unsanitized

MIB = 1 << 20


def run(job, case, env, **options):
    library = DOUBLES / "libc10_cuda.so"
    return job.run(sys.executable, PROGRAMS / "pooled.py", library, case, env=env, **options)


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def words(done):
    return " ".join(done.stdout.split())


@pytest.mark.parametrize("cuda", ["all", "kernels"])
def test_a_leak_inside_a_pool_that_does_not_grow(any_job, cuda):
    run(any_job, "leak", with_nvml(LIBPROF_CUDA=cuda))
    assert files_of(any_job.runs()[0]) == ["rank-0.trace.pb"]
    result = any_job.memory("--check", "--threshold", "100", status=3)
    (rank,) = result["ranks"]
    assert [
        (pool["framework"], pool["device"], pool["peak_bytes"] // MIB, pool["leak"])
        for pool in rank["pools"]
    ] == [("PyTorch", 0, 100, False), ("PyTorch", 1, 50 + 79 * 2 + 300, True)]
    assert rank["pools"][1]["peak_reserved_bytes"] == 1024 * MIB
    assert rank["pools"][1]["limit_bytes"] is None and "device_leak" in kinds(result)
    assert (rank["device"] and rank["device"]["leak"]) == (True if cuda == "all" else None)
    for command in "memory", "report":
        assert "what PyTorch counts as in use" in words(any_job.prof(command))


def test_a_steady_pool_passes_the_check_and_has_its_peak_between_readings(any_job):
    run(any_job, "steady", with_nvml())
    (rank,) = any_job.memory("--check", "--threshold", "100")["ranks"]
    assert (rank["device"]["leak"], rank["pools"][1]["peak_bytes"]) == (False, 350 * MIB)


def test_growth_beside_a_steady_pool_gets_no_verdict(any_job):
    run(any_job, "beside", with_nvml())
    (rank,) = any_job.memory()["ranks"]
    assert [pool["leak"] for pool in rank["pools"]] == [False, False]
    assert rank["device"]["leak"] is None and "outside it" in rank["device"]["leak_unavailable"]


@pytest.mark.parametrize(
    ("case", "verdict"),
    [("refused", "certainly"), ("killed", "certainly"), ("recovered", "possibly")],
)
def test_a_request_that_the_pool_refuses(any_job, case, verdict):
    run(any_job, case, with_nvml(), status=-signal.SIGKILL if case == "killed" else 0)
    result = any_job.memory()
    device, pools = result["ranks"][0]["device"], result["ranks"][0]["pools"]
    assert [pool["out_of_memory"] for pool in pools] == ["no", verdict]
    assert (device["out_of_memory"], device["failures"]) == (verdict, 1)
    assert "refused 1.95 GiB by PyTorch, while it held 50.0 MiB" in result["findings"][0]["text"]


def test_the_frameworks_profiler_gets_the_same_reports(any_job):
    assert run(any_job, "recovered", with_nvml()).stdout == run(any_job, "recovered", {}).stdout


def test_a_pool_that_was_not_read_is_null(any_job):
    run(any_job, "refused", with_nvml(LIBPROF_MONITOR="off"))
    (rank,) = any_job.memory()["ranks"]
    assert rank["pools"] is None and "PyTorch" in rank["device"]["leak_unavailable"]


def test_damaged_readings_of_a_pool_are_named(any_job):
    run(any_job, "refused", with_nvml())
    frames = split_frames(any_job.trace(0))
    damaged = [frame.replace(b"PyTorch\0\0", b"PyTorch\0\1") for frame in frames]
    any_job.trace(0).write_bytes(b"".join(damaged))
    result = any_job.memory()
    assert result["ranks"][0]["pools"] is None and result["ranks"][0]["peak_rss_bytes"]
    assert any("a framework's pool that are damaged" in text for text in result["run"]["warnings"])
