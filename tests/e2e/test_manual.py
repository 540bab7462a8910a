"""The commands of the README and of each task's page, as a user pastes them."""

import os
import re
import shutil
import sys

import pytest
from harness import BUILD, LIBRARY, ROOT, Workspace
from stalls import true_times

EXAMPLES = ROOT / "docs" / "examples"
# Servers, which test_viewer.py starts, and the scripts that this runs inside of.
LEFT_OUT = re.compile(r"prof view|scripts/|export PATH")
# What each page shows in its output, and its commands must still print.
ANSWERS = {
    "README.md": ["begins on rank 0", "LAMMPS_NS::PairLJCut::compute", "Balancing this would"],
    "docs/slow.md": [
        "begins on rank 0, in the code between MPI_Sendrecv at flame.c:53",
        "burn, called from main",
        "The hottest function is diffuse",
        "With an ideal network",
        "Functions between MPI calls",
    ],
    "docs/hang.md": [
        "0: MPI_Send to rank 1, tag 0, on MPI_COMM_WORLD at exchange.c:11",
        "Deadlock: ranks 0-1 wait for each other in a cycle.",
        "Deadlock: see profiles",
        "exchanged 10 numbers",
    ],
    "docs/out-of-memory.md": [
        "Rank 0 probably ran out of memory",
        "Rank 0 keeps growing after the warm-up",
        "MPI_Abort (unfinished) snapshots.c:22",
        "the check failed for rank 0: a leak.",
    ],
    "docs/compare.md": ["% faster", "% slower", "the check failed", "Strong scaling"],
    "docs/training.md": [
        "Rank 1 waits",
        "a step for its DataLoader (train.py:39)",
        "With data loading 2 times as fast",
        "% faster",
    ],
    "docs/leaving-it-on.md": ["libprof: tracing to", "overhead about", "3 runs"],
}


def commands(page):
    """Each line of the page's `sh` blocks, and each prompted line of its `console` blocks."""
    for kind, block in re.findall(r"```(sh|console)\n(.*?)```", page, re.S):
        lines = block.splitlines() if kind == "sh" else re.findall(r"^\$ (.*)", block, re.M)
        yield from (line for line in lines if not LEFT_OUT.match(line))


def follow(page, folder, mpi):
    """Types the page's commands into one shell, in a copy of the examples. All must succeed."""
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    (folder / "docs").symlink_to(ROOT / "docs")
    (folder / "bin").mkdir()
    for tool in "mpicc", "mpirun":
        (folder / "bin" / tool).write_text(f'#!/bin/sh\nexec {tool}.{mpi} "$@"\n')
        (folder / "bin" / tool).chmod(0o755)
    path = [folder / "bin", BUILD / "bin", os.path.dirname(sys.executable), os.environ["PATH"]]
    job = Workspace(folder, mpi)
    job.compile(f"mpicc.{mpi}", "halo.c", "app")
    script = "".join(f"{{ {line}\n}} 2>&1 || echo 'FAILED: {n}'\n" for n, line in enumerate(page))
    printed = job.run("bash", "-c", script, env={"PATH": ":".join(map(str, path))}).stdout
    assert not [page[int(n)] for n in re.findall(r"FAILED: (\d+)", printed)], printed
    return printed


def statuses(output):
    """What `echo $?` has printed."""
    return re.findall(r"^\d+$", output, re.M)


@true_times
@pytest.mark.parametrize("name", ANSWERS)
def test_a_page_shows_what_its_commands_print(tmp_path, name):
    page = (ROOT / name).read_text()
    # Debian's LAMMPS needs Open MPI, whose launcher can hang as it ends a failed job.
    mpi = "mpich" if name in ("docs/hang.md", "docs/out-of-memory.md") else "openmpi"
    printed = follow(list(commands(page)), tmp_path, mpi)
    shown = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    shown = re.sub(r"^\$ .*", "", shown, flags=re.M)
    for answer in ANSWERS[name]:
        assert answer in " ".join(shown.split())
        assert answer in " ".join(printed.split()), printed
    assert statuses(printed) == statuses(shown)


def test_the_first_profile(tmp_path):
    page = (ROOT / "docs" / "first-profile.md").read_text()
    assert "flame.c:" in follow(list(commands(page)), tmp_path, "openmpi")
    assert list(tmp_path.glob("libprof-out/plugins/profile/*/*.xplane.pb"))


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

    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                name,
                anchor,
            )
