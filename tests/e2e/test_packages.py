"""Each package, installed outside the checkout, profiles a program and merges it.

scripts/package names its own packages in LIBPROF_TEST_PACKAGES. Otherwise they come from build/.
It also makes the old systems on which the tarball and the wheel run.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PROGRAMS,
    ROOT,
    Workspace,
    assert_whole,
    counts,
    line_of,
    needs_perf,
    sampled_functions,
)

GIVEN = os.environ.get("LIBPROF_TEST_PACKAGES")
IS_PORTABLE = GIVEN and any(Path(GIVEN).glob("*manylinux_2_28*"))
GLIBC = re.compile(r"(ld-linux.*|linux-vdso|lib(c|m|dl|rt|pthread))\.so")
SCRIPT = """
import libprof
with libprof.region("reading") as region:
    run = libprof.open()
    sends = (run.calls["name"] == "MPI_Isend").sum()
    told = run.whatif(balance=True)
print(libprof.__file__, sends, told["predicted_s"] > 0, region.peak_bytes > 0, sep="\\n")
"""
# The old systems have no pandas.
FORKING_SCRIPT = """
import os, libprof
print(libprof.__file__, libprof.open("hybrid-out").report()["run"]["ranks"], flush=True)
child = os.fork()
with libprof.region("holding") as region:
    held = b"x" * (64 << 20)
if child:
    os.waitpid(child, 0)
print(region.peak_added_bytes > 32 << 20, flush=True)
"""
# The mounts and the host's name are private to the command, and end with it.
ENTER = """
system=$1 && shift
for part in dev proc sys; do mount --rbind "/$part" "$system/$part"; done
mount -t tmpfs tmpfs "$system/tmp"
mount --bind . "$system/mnt"
hostname localhost
exec unshare --root="$system" --wd=/mnt /usr/bin/env -i PATH=/usr/bin:/bin UCX_TLS=self,sm "$@"
"""
NAMESPACES = ["unshare", "--map-root-user", "--mount", "--uts"]

given = pytest.mark.skipif(not GIVEN, reason="it needs a whole further build; see scripts/package")


class OldSystem(Workspace):
    """Runs its commands in a system that scripts/package made, with its folder at /mnt."""

    def __init__(self, folder, root):
        super().__init__(folder, "mpich")
        self.root = root

    def start(self, *command, **options):
        return super().start(*NAMESPACES, "sh", "-ec", ENTER, "sh", self.root, *command, **options)


@pytest.fixture(params=[("glibc-2.28", "2.28"), ("debian-11", "2.31")], ids=lambda pair: pair[0])
def old_system(request, any_job):
    name, glibc = request.param
    root = ROOT / "build-package" / "systems" / name
    if not IS_PORTABLE:
        pytest.skip("these packages need this machine's glibc: micromamba was not found")
    if not (root / "made").exists():
        pytest.skip(f"scripts/package could not make {name}, and said why")
    if any_job.run(*NAMESPACES, "true", status=None).returncode:
        pytest.skip("this host denies user namespaces")
    needs_perf()
    system = OldSystem(any_job.folder, root)
    ask = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert system.run("python3", "-c", ask).stdout == f"glibc {glibc}\n"
    return system


def package(job, generator, pattern):
    if not GIVEN:
        job.run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator)
    (path,) = Path(GIVEN or job.folder).glob(pattern)
    return path


def assert_python_works(job, prefix, python):
    """`python` has the package itself. With None, the tests' own is pointed at the installation."""
    env = {"PYTHONPATH": "" if python else prefix / "lib/python3/dist-packages"}
    where, *answers = job.run(python or sys.executable, "-c", SCRIPT, env=env).stdout.splitlines()
    assert where.startswith(str(prefix)) and (Path(where).parent / "py.typed").exists()
    assert answers == ["800", "True", "True"]


def assert_works(job, prefix, env=None, python=None):
    prof = prefix / "bin" / "prof"
    library = prefix / "lib" / "libprof.so"
    done = job.run(prof, "--library")
    assert (done.stdout, "cannot hold" in done.stderr) == (f"{library}\n", " " in str(prefix))
    assert str(ROOT) not in job.run("ldd", prof, library).stdout
    program = shutil.copy(job.program("halo"), job.folder)
    options = ["--stack-depth", 4, "--sample", 500]
    assert (
        "warning"
        not in job.run(prof, "run", *options, "--", *job.mpirun(2), program, env=env).stderr
    )
    assert "halo.c:" in job.run(prof, "report").stdout
    for form in "xplane", "otf2", "sqlite":
        job.run(prof, "merge", "--format", form)
    assert (prefix / "share" / "man" / "man1" / "prof.1").exists()
    assert_python_works(job, prefix, python)


def assert_needs_only_glibc(job, prefix, python=None):
    ours = [prefix / "bin" / "prof", *prefix.glob("lib/libprof*.so")]
    for line in job.run("ldd", *ours).stdout.splitlines():
        assert not line.startswith("\t") or GLIBC.search(line) or str(prefix) in line
    # The loader meets these first, and so cannot have the system's.
    broken = job.folder / "broken"
    broken.mkdir()
    for path in (prefix / "lib" / "libprof").glob("libunwind*"):
        (broken / path.name).write_text(1000 * "No library. ")
    assert_works(job, prefix, {"LD_LIBRARY_PATH": broken}, python)


def assert_glibc_2_28_is_enough(job, prefix):
    files = [
        prefix / "bin" / "prof",
        *prefix.glob("lib/libprof*.so"),
        *prefix.glob("lib/libprof/*"),
    ]
    symbols = job.run("objdump", "-T", *files).stdout
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= 28


def assert_works_on(system, prefix, *python):
    """The programs are built there, with that system's MPI and OpenMP."""
    prof = f"{prefix}/bin/prof"

    def profile(compiler, source, ranks, *options):
        name = Path(source).stem
        shutil.copy(PROGRAMS / source, system.folder)
        system.run(*compiler.split(), "-g", "-fopenmp", source, "-o", name, "-ldl")
        launch = ["mpirun", "-n", ranks, f"./{name}"]
        done = system.run(f"LIBPROF_DIR={name}-out", prof, "run", *options, "--", *launch)
        assert "warning" not in done.stderr
        return done, json.loads(system.run(prof, "report", "--json", f"{name}-out").stdout)

    _, report = profile("mpicc", "hybrid.c", 2, "--stack-depth", 4, "--sample", 500)
    assert_whole(report, 0)
    assert counts(report)["MPI_Allreduce"] == 40
    assert any("Relax" in name or "Now" in name for name in sampled_functions(report))
    region = f"hybrid.c:{line_of('hybrid.c', 'region')}"
    assert region in system.run(prof, "report", "--all", "hybrid-out").stdout
    assert "finished" in system.run(prof, "status", "hybrid-out").stdout
    for form in "xplane", "perfetto", "otf2", "sqlite":
        system.run(prof, "merge", "--format", form, "hybrid-out")

    # Old glibcs differ most in their locks around fork, dlopen and cancellation.
    done, report = profile("mpicxx -std=c++17", "unwinding.cc", 1, "--sample", 1000)
    assert done.stdout == "2101\n" and report["run"]["complete"]

    for launcher in [], [prof, "run", "--"]:
        where, *answers = system.run(*launcher, *python, "-c", FORKING_SCRIPT).stdout.split()
        assert where.startswith(prefix) and answers == ["2", "True", "True"]


def unpack_tarball(job):
    shutil.unpack_archive(package(job, "TGZ", "*.tar.gz"), job.folder / "unpacked")
    (prefix,) = (job.folder / "unpacked").iterdir()
    return prefix


def test_an_installation_can_be_moved(any_job):
    any_job.run("cmake", "--install", BUILD, "--prefix", "first")
    assert_works(any_job, (any_job.folder / "first").rename(any_job.folder / "my tools"))


def test_the_tarball(any_job):
    prefix = unpack_tarball(any_job)
    assert_needs_only_glibc(any_job, prefix)
    if IS_PORTABLE:
        assert_glibc_2_28_is_enough(any_job, prefix)


def test_the_deb(any_job):
    path = package(any_job, "DEB", "*.deb")
    needs = any_job.run("dpkg-deb", "--field", path, "Depends").stdout
    assert "libunwind8" in needs and "libdw" in needs
    any_job.run("dpkg-deb", "--extract", path, "root")
    assert_works(any_job, any_job.folder / "root" / "usr")


@given
def test_the_wheel(any_job):
    any_job.run(sys.executable, "-m", "venv", "environment")
    prefix = any_job.folder / "environment"
    wheel = package(any_job, None, "*.whl")
    any_job.run(prefix / "bin" / "pip", "install", "--no-index", wheel)
    any_job.run(prefix / "bin" / "pip", "install", f"{wheel}[pandas]")
    assert_needs_only_glibc(any_job, prefix, prefix / "bin" / "python")
    if IS_PORTABLE:
        assert_glibc_2_28_is_enough(any_job, prefix)


@given
def test_the_tarball_on_an_old_system(old_system):
    prefix = f"/mnt/unpacked/{unpack_tarball(old_system).name}"
    packages = f"PYTHONPATH={prefix}/lib/python3/dist-packages"
    assert_works_on(old_system, prefix, "env", packages, "python3")


@given
def test_the_wheel_on_an_old_system(old_system):
    wheel = Path(shutil.copy(package(old_system, None, "*.whl"), old_system.folder))
    old_system.run("python3", "-m", "venv", "environment")
    old_system.run("environment/bin/pip", "install", "--no-index", wheel.name)
    assert_works_on(old_system, "/mnt/environment", "environment/bin/python")


@given
def test_pip_installs_from_a_git_clone(any_job):
    """The clone has what is committed, and is gone before the installation is used."""
    clone, prefix = any_job.folder / "clone", any_job.folder / "environment"
    any_job.run("git", "clone", ROOT, clone)
    any_job.run(sys.executable, "-m", "venv", prefix)
    any_job.run(prefix / "bin" / "pip", "install", f"git+{clone.as_uri()}", "pandas", timeout=3600)
    shutil.rmtree(clone)
    assert_needs_only_glibc(any_job, prefix, prefix / "bin" / "python")
