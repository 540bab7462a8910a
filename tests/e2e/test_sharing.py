"""Traces are written where other users can read and write."""

import os
import stat

import pytest
from harness import assert_whole, warnings_in

STRANGER = 54321


@pytest.fixture
def target(any_job):
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's link")
    (any_job.folder / "target").mkdir()
    return any_job.folder / "target"


def plant(link, target):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
    os.lchown(link, STRANGER, STRANGER)


@pytest.mark.parametrize("link", ["", "runs", ".launches"])
def test_the_library_follows_no_planted_link(any_job, target, link):
    plant(any_job.logs / link, target)
    (warning,) = warnings_in(any_job.launch_unchanged(1, "halo").stderr)
    assert f"{any_job.logs / link} is another user's link" in warning and "LIBPROF_DIR" in warning
    assert not os.listdir(target)


@pytest.mark.parametrize("link", ["plugins", "plugins/profile", "plugins/profile/{run}"])
def test_a_merge_follows_no_planted_link(any_job, target, link):
    any_job.launch(1, "halo")
    plant(any_job.logs / link.format(run=any_job.runs()[0].name), target)
    error = any_job.prof("merge", status=1).stderr
    assert "another user's link" in error and "--output" in error
    assert not os.listdir(target)


def test_ones_own_link_is_followed(any_job):
    (any_job.folder / "scratch").mkdir()
    any_job.logs.symlink_to("scratch")
    any_job.launch(2, "halo")
    assert_whole(any_job.report(), 800)


def test_the_umask_holds_and_the_environment_is_not_stored(any_job):
    secret = "hunter2-7f3a9c"
    any_job.launch(2, "faults", "die", "kill", env={"API_TOKEN": secret}, umask=0o077, status=None)
    any_job.prof("merge", umask=0o077)
    paths = [any_job.logs, *(path for path in any_job.logs.rglob("*") if not path.is_symlink())]
    assert {".pb", ".buffers"} <= {path.suffix for path in paths}
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600, 0o400}
    assert not any(secret.encode() in path.read_bytes() for path in paths if path.is_file())
