"""For tests that hold a real run against the times that its program planted.

A virtual machine can stall a rank for longer than the planted delay, and the report then rightly
names the stall. Such a test gets new runs, which pytest's summary lists; a wrong answer fails all.
"""

import pytest

true_times = pytest.mark.flaky(reruns=3, only_rerun="AssertionError")


def shared_recording(record):
    """A fixture that a module's tests share, but for a test's further tries, which share others."""
    by_try = {}

    @pytest.fixture(name=record.__name__)
    def fixture(request, tmp_path_factory):
        attempt = getattr(request.node, "execution_count", 1)
        if attempt not in by_try:
            by_try[attempt] = record(tmp_path_factory.mktemp(record.__name__))
        return by_try[attempt]

    return fixture
