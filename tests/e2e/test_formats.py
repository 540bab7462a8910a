"""Runs that were stored in each format version. Each holds the report that its own release gave."""

import json
import re
import shutil

import pytest
from harness import ROOT

STORED = sorted((ROOT / "tests" / "formats").glob("*/*.tar.xz"))


def narrowed(new, old):
    """What `new` has for the keys of `old`, since later releases add keys."""
    if isinstance(old, dict):
        return {key: narrowed(new[key], value) for key, value in old.items()}
    if isinstance(old, list) and len(new) == len(old):
        return list(map(narrowed, new, old))
    return new


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_gives_the_same_report(any_job, path):
    shutil.unpack_archive(path, any_job.folder)
    (run,) = any_job.folder.iterdir()
    old = json.loads((run / "report.json").read_text())
    new = any_job.report(run)
    # Their wording may change, and the programs are not stored.
    warnings = [text for text in new["run"].pop("warnings") if "no source line" not in text]
    assert bool(warnings) == bool(old["run"].pop("warnings"))
    if "samples_unavailable" in old:
        assert new.pop("samples_unavailable") and old.pop("samples_unavailable")
    assert narrowed(new, old) == old
    if (run / "status.json").exists():
        old_status, status = json.loads((run / "status.json").read_text()), any_job.status(run)
        for finding in old_status["findings"]:
            # Its release took a polling loop for proof.
            if "unless a polling loop gives up" in finding.pop("text"):
                finding["kind"], old_status["deadlock"] = "possible_deadlock", None
        assert narrowed(status, old_status) == old_status
    if (run / "memory.json").exists():
        old_memory = json.loads((run / "memory.json").read_text())
        assert narrowed(any_job.memory(run), old_memory) == old_memory
    if (run / "runs.json").exists():
        old_runs = json.loads((run / "runs.json").read_text())
        assert (
            narrowed(json.loads(any_job.prof("runs", "--json", run).stdout), old_runs) == old_runs
        )
    assert f" and {old['messages']['matched']:,} message" in any_job.prof("merge", run).stdout


def test_every_version_has_a_stored_run():
    newest = int(re.search(r"kFormatVersion = (\d+)", (ROOT / "proto" / "format.h").read_text())[1])
    assert {int(path.parent.name) for path in STORED} == set(range(1, newest + 1))
