import gc
import shutil

import pytest
import stalls
from harness import MPIS, Workspace
from playwright.sync_api import sync_playwright

# Timelines are made of millions of small objects, which the default would scan again and again.
gc.set_threshold(200_000)

SENTINELS = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--part", choices=["together", "alone"], help="see scripts/common.sh")
    parser.addoption("--soak", action="store_true", help="run only the tests marked soak")


def pytest_collection_modifyitems(config, items):
    def is_chosen(item):
        marks = {mark.name for mark in item.iter_markers()}
        part = "alone" if marks & {"true_times", "alone"} else "together"
        return config.option.part in (None, part) and ("soak" in marks) == config.option.soak

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)
    for item in items:
        if item.get_closest_marker("true_times"):
            item.add_marker(pytest.mark.flaky(reruns=3, only_rerun="^Stalled"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    stalls.job_spans.clear()
    # Any test may make a recording that a timed one shares.
    if item.config.option.part != "together" and SENTINELS not in item.config.stash:
        item.config.stash[SENTINELS] = stalls.Sentinels()
        item.config.add_cleanup(item.config.stash[SENTINELS].close)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not item.get_closest_marker("true_times"):
        return (yield)
    with item.config.stash[SENTINELS].excusing(stalls.job_spans):
        return (yield)


@pytest.fixture(params=MPIS)
def job(request, tmp_path):
    """An empty folder in which to launch, once under each MPI."""
    return Workspace(tmp_path, request.param)


@pytest.fixture
def any_job(tmp_path):
    """The same, for a test that does not depend on the MPI."""
    return Workspace(tmp_path, "mpich")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))
