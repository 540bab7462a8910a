import gc
import shutil

import pytest
from harness import MPIS, Workspace
from playwright.sync_api import sync_playwright

# Timelines are made of millions of small objects, which the default would scan again and again.
gc.set_threshold(200_000)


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
