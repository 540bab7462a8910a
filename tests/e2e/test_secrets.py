"""Keys, tokens and passwords on a command line are in no file, and in nothing that prof shows."""

import shutil
import zipfile

import pytest
from harness import ROOT

WORDS = ["--api-key=SECRET1", "postgres://me:SECRET2@db/x", "--token", "SECRET3", "--steps=9"]
MASKED = ["--api-key=***", "postgres://me:***@db/x", "--token", "***", "--steps=9"]


def shown(job):
    """All that prof prints or writes of the newest run."""
    commands = [
        "report",
        "report --json",
        "report --html out.html",
        "runs --json",
        "merge -o out.xplane.pb",
        "merge --format sqlite -o out.db",
        "memory --bundle out.zip",
    ]
    printed = "".join(job.prof(*command.split()).stdout for command in commands).encode()
    with zipfile.ZipFile(job.folder / "out.zip") as bundle:
        printed += b"".join(map(bundle.read, bundle.namelist()))
    return printed + b"".join(path.read_bytes() for path in job.folder.glob("out.*"))


def stored(job):
    return b"".join(path.read_bytes() for path in job.logs.rglob("*") if path.is_file())


@pytest.mark.parametrize("traced", [True, False], ids=["traced", "only-monitored"])
def test_they_are_masked_before_they_are_stored(any_job, traced):
    start = [str(any_job.program("halo"))] if traced else ["env", "HF_TOKEN=SECRET4", "true"]
    any_job.prof("run", *start, *WORDS)
    assert b"SECRET" not in stored(any_job) + shown(any_job)
    assert any_job.report()["run"]["command"][len(start) :] == MASKED


def test_the_user_may_keep_them(any_job):
    any_job.prof("run", "--keep-secrets", any_job.program("halo"), *WORDS)
    assert any_job.report()["run"]["command"][1:] == WORDS
    assert "SECRET3" in any_job.prof("runs", "--json").stdout


def test_they_are_masked_in_an_earlier_releases_trace_and_summary(any_job):
    shutil.unpack_archive(ROOT / "tests" / "formats" / "secrets.tar.xz", any_job.logs / "runs")
    assert b"SECRET3" in stored(any_job) and b"SECRET" not in shown(any_job)
    assert any_job.report()["run"]["command"][1:] == MASKED
