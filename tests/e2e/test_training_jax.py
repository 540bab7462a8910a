"""Unmodified jobs of real JAX: what can be told, although it hides its collectives."""

import sys

import pytest
from harness import LIBRARY, PROF, PROGRAMS, by_name, line_of, warnings_in
from torch_jobs import free_port

ON_CPUS = {"JAX_PLATFORMS": "cpu"}
MIB = 1 << 20


def from_a_shell(job, *prefix, arguments=""):
    start = f"{sys.executable} {PROGRAMS / 'jax_training.py'}"
    port = free_port()
    both = f"{start} 0 {port} {arguments} >0.txt & {start} 1 {port} {arguments} >1.txt; wait"
    done = job.run(*prefix, "bash", "-c", both, env=ON_CPUS)
    assert warnings_in(done.stderr) == []
    lines = (job.folder / "0.txt").read_text().splitlines()
    return [line for line in lines if line[:1].isdigit()]


def assert_rank_1_is_slower(report):
    (slow,) = (own for own in report["findings"] if own["kind"] == "slow_region")
    assert (slow["ranks"], slow["source"]["function"]) == ([1], "next_batch")
    assert slow["source"]["line"] == line_of("jax_training.py", "slow")
    assert slow["delay_s"] == pytest.approx(30 * 0.03, rel=0.25)
    assert report["ranks"][0]["wait_s"] is None
    assert "JAX hides its collectives" in report["ranks"][0]["wait_unavailable"]


@pytest.mark.true_times
def test_processes_that_a_shell_starts_are_ranks_with_steps(any_job):
    from_a_shell(any_job, PROF, "run", "--", arguments="steps")
    report = any_job.report()
    assert len(any_job.runs()) == 1 and report["run"]["complete"] and report["run"]["ranks"] == 2
    assert report["run"]["framework"].startswith("JAX 0.") and report["steps"]["count"] == 30
    assert report["steps"]["first_s"] > by_name(report["phases"], "time_s")["compilation"] / 4 > 0
    assert_rank_1_is_slower(report)


@pytest.mark.true_times
def test_with_no_steps_marked_the_results_are_the_same_and_the_rank_is_found(any_job):
    printed = from_a_shell(any_job, "env", f"LD_PRELOAD={LIBRARY}")
    assert len(printed) == 30 and printed == from_a_shell(any_job)
    assert_rank_1_is_slower(any_job.report())


def test_its_pool_has_a_peak_a_leak_and_a_refusal(any_job):
    env = ON_CPUS | {"LD_PRELOAD": LIBRARY}
    done = any_job.run(sys.executable, PROGRAMS / "jax_pool.py", env=env, status=1)
    assert warnings_in(done.stderr) == [] and done.stdout == "preempted\n"
    (pool,) = any_job.memory()["ranks"][0]["pools"]
    assert (pool["framework"], pool["device"], pool["leak"]) == ("JAX", 1, True)
    assert (pool["peak_bytes"], pool["limit_bytes"]) == ((50 + 160 + 300) * MIB, 1024 * MIB)
    assert (pool["out_of_memory"], pool["last_refusal"]["bytes"]) == ("certainly", 2048 * MIB)
