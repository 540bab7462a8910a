"""The commands of the README and of the first profile, as a user pastes them."""

import os
import re
import sys

import pytest
from harness import BUILD, LIBRARY, PROGRAMS, ROOT, Workspace

# Servers, which test_viewer.py starts, and the scripts that this runs inside of.
LEFT_OUT = re.compile(r"^(prof view|xprof |scripts/|export PATH)")


@pytest.mark.parametrize("page", ["README.md", "docs/first-profile.md"])
def test_the_commands_run(tmp_path, page):
    job = Workspace(tmp_path, "openmpi")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    job.run("mpicc", "-g", PROGRAMS / "halo.c", "-o", "app")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    lines = [line for block in blocks for line in block.splitlines() if not LEFT_OUT.match(line)]
    done = job.run(
        "bash", "-ec", "\n".join(lines), env={"PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    )
    assert "halo.c:" in done.stdout and list(job.logs.glob("plugins/profile/*/*.xplane.pb"))


def test_the_examples_in_python_run(any_job):
    any_job.launch(2, "halo")
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.S
    )
    env = {"LD_PRELOAD": LIBRARY, "JAX_PLATFORMS": "cpu"}
    printed = any_job.run(sys.executable, "-c", "\n".join(blocks), env=env).stdout
    assert all(word in printed for word in ("MPI_Waitall", "'run_id'", "argument_bytes=262144"))


def test_quickstart(any_job):
    assert "Findings" in any_job.run(ROOT / "scripts" / "quickstart", timeout=900).stdout


def test_every_link_leads_somewhere():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                name,
                anchor,
            )
