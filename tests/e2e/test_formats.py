"""Runs that were stored in each format version. Each holds the report that its own release gave."""

import json
import re
import shutil

import pytest
from harness import ROOT

STORED = sorted((ROOT / "tests" / "formats").glob("*/*.tar.xz"))


# These follow from what a release takes for waiting and for a step. All else must stay as it was.
INTERPRETED = {
    *("findings", "waits", "root_causes", "root_cause_places", "critical_path", "efficiency"),
    *("steps", "step_compute", "wait_s", "critical_s", "paths", "churn", "growth_bytes_per_s"),
}


def narrowed(new, old):
    """What `new` has for the keys of `old`, since later releases add keys."""
    if isinstance(old, dict):
        return {key: narrowed(new[key], value) for key, value in old.items()}
    if isinstance(old, list) and len(new) == len(old):
        return list(map(narrowed, new, old))
    if isinstance(old, float) and new == pytest.approx(old, abs=2e-9):
        return old
    return new


def recorded(value):
    if isinstance(value, dict):
        return {key: recorded(own) for key, own in value.items() if key not in INTERPRETED}
    return list(map(recorded, value)) if isinstance(value, list) else value


def waiting_s(report):
    return sum(wait["time_s"] for wait in report["waits"] if wait["kind"] != "finalize")


def open_ends(messages):
    return sum(messages.pop(key, 0) for key in ("unmatched_sends", "unmatched_receives", "cut_off"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_gives_the_same_figures(any_job, path):
    shutil.unpack_archive(path, any_job.folder)
    (run,) = any_job.folder.iterdir()
    old = json.loads((run / "report.json").read_text())
    new = any_job.report(run)
    # Their wording may change, and the programs are not stored.
    warnings = [text for text in new["run"].pop("warnings") if "no source line" not in text]
    assert bool(warnings) == bool(old["run"].pop("warnings"))
    if "samples_unavailable" in old:
        assert new.pop("samples_unavailable") and old.pop("samples_unavailable")
    assert open_ends(new["messages"]) == open_ends(old["messages"])
    if "waits" in old:
        assert waiting_s(new) == pytest.approx(waiting_s(old), rel=0.01)
    assert narrowed(new, recorded(old)) == recorded(old)
    if (run / "status.json").exists():
        old_status, status = json.loads((run / "status.json").read_text()), any_job.status(run)
        for finding in old_status["findings"]:
            # Its release took a polling loop for proof.
            if "unless a polling loop gives up" in finding.pop("text"):
                finding["kind"], old_status["deadlock"] = "possible_deadlock", None
        assert narrowed(status, old_status) == old_status
    if (run / "memory.json").exists():
        old_memory = json.loads((run / "memory.json").read_text())
        memory = any_job.memory(run)
        assert narrowed(memory, recorded(old_memory)) == recorded(old_memory)
        for key in "kind", "ranks":
            assert [own[key] for own in memory["findings"]] == [
                own[key] for own in old_memory["findings"]
            ]
    if (run / "runs.json").exists():
        old_runs = json.loads((run / "runs.json").read_text())
        assert (
            narrowed(json.loads(any_job.prof("runs", "--json", run).stdout), old_runs) == old_runs
        )
    assert f" and {old['messages']['matched']:,} message" in any_job.prof("merge", run).stdout


def test_every_version_has_a_stored_run():
    newest = int(re.search(r"kFormatVersion = (\d+)", (ROOT / "proto" / "format.h").read_text())[1])
    assert {int(path.parent.name) for path in STORED} == set(range(1, newest + 1))
