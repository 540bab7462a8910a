"""--sample names what a rank computed, and the program does not notice."""

import pytest
from harness import warnings_in
from stalls import true_times


def sample(job, ranks, *command, hz=500):
    done = job.launch(ranks, *command, env={"LIBPROF_SAMPLE": hz})
    if "LIBPROF_SAMPLE is ignored" in done.stderr and "perf_event_open" in done.stderr:
        assert job.report()["run"]["complete"]
        pytest.skip("this kernel does not let a process sample itself")
    assert warnings_in(done.stderr) == []
    return done


@true_times
def test_the_finding_names_the_planted_function(job):
    sample(job, 2, "delays", "computing")
    first = job.report()["findings"][0]
    function = first["functions"][0]
    assert (first["ranks"], function["name"], function["callers"][0]) == (
        [1],
        "Burn",
        "PlantedWork",
    )
    assert function["time_s"] == pytest.approx(0.2, rel=0.25)
    assert "Burn, called from PlantedWork" in first["text"]


@true_times
def test_no_function_is_blamed_for_a_sleep(any_job):
    sample(any_job, 2, "sampled", "sleeping")
    first = any_job.report()["findings"][0]
    assert first["ranks"] == [1] and "functions" not in first
    assert "Hardly any samples fall in that time" in first["text"]


def test_no_system_call_is_interrupted_and_no_signal_taken(any_job):
    assert sample(any_job, 1, "sampled", "undisturbed", hz=2000).stdout == "1 tick\n"
    assert any_job.report()["samples"]["functions"][0]["name"] == "Spin"


def test_a_thread_that_calls_no_mpi_is_sampled(any_job):
    sample(any_job, 1, "sampled", "threaded")
    assert any_job.report()["paths"][0]["frames"][-2:] == ["Worker", "Spin"]


def test_it_is_off_by_default(any_job):
    any_job.launch(1, "delays", "computing")
    report = any_job.report()
    assert report["samples"] is None and "--sample" in report["samples_unavailable"]
