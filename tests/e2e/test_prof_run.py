"""prof run stands in for its command, and explains a missing trace."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PROF, PROGRAMS, eventually

# Counts each signal. It knows that all have come when the last, which has a higher number, does.
COUNTER = """
import signal, sys
waited = {signal.SIGTERM, signal.SIGRTMIN, signal.SIGRTMIN + 1}
signal.pthread_sigmask(signal.SIG_BLOCK, waited)
print("ready", flush=True)
got = []
while (number := signal.sigwait(waited)) != signal.SIGRTMIN + 1:
    got.append(int(number))
print(*got)
sys.exit(7)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_once(any_job, send):
    with any_job.start(PROF, "run", sys.executable, "-c", COUNTER) as prof:
        assert prof.stdout.readline() == "ready\n"
        send(prof.pid, signal.SIGTERM)
        send(prof.pid, signal.SIGRTMIN)  # These queue, so a repeat would show.
        os.kill(prof.pid, signal.SIGRTMIN + 1)
        stdout, _ = prof.communicate(timeout=60)
    assert (stdout.split(), prof.returncode) == (["15", str(int(signal.SIGRTMIN))], 7)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_command_and_prof_die_together(any_job, number):
    script = "import os, signal as s; s.signal(2, s.SIG_DFL); os.write(1, b'.\\n'); s.pause()"
    with any_job.start(PROF, "run", sys.executable, "-c", script) as prof:
        prof.stdout.readline()
        prof.send_signal(number)
        prof.communicate(timeout=60)  # Ends only when nobody holds the pipes.
    assert prof.returncode == -number


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_summarising_can_be_interrupted_and_the_status_stays_the_commands(any_job, number):
    # Its standard error is full and is never read, so prof cannot get past its first warning.
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    # Tests that a shell starts in the background inherit an ignored SIGINT.
    command = [PROF, "run", "--monitor=off", "sh", "-c", "echo $$; exit 7"]
    with any_job.start(
        *command, stderr=writer, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as prof:
        shell = Path("/proc", prof.stdout.readline().strip())
        eventually(lambda: not shell.exists())
        prof.send_signal(number)
        assert prof.wait(timeout=60) == 7
    os.close(reader)
    os.close(writer)


def test_the_command_inherits_ignored_signals(any_job):
    def ignore():
        for number in (signal.SIGCHLD, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)

    command = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    bare = any_job.run(*command, preexec_fn=ignore)
    assert any_job.prof("run", *command, preexec_fn=ignore).stdout == bare.stdout


def test_a_command_that_never_starts_mpi(job):
    job.launch(1, "halo")  # An older run does not count.
    stderr = job.prof("run", *job.mpirun(1), "true").stderr
    assert f"left no trace in {job.logs}" in stderr
    for cause in ("never have started MPI", "statically", "RTLD_DEEPBIND", "do not share"):
        assert cause in stderr
    assert "The command failed" in job.prof("run", "false", status=1).stderr


def test_a_launch_that_drops_the_preload(any_job):
    stderr = any_job.prof("run", "env", "-u", "LD_PRELOAD", any_job.program("halo")).stderr
    assert "halo is linked in a way that can be traced" in stderr and "statically" not in stderr


@pytest.mark.parametrize("flags", [[], ["-s"]], ids=["symbols", "stripped"])
def test_a_static_mpi_is_named(any_job, flags):
    def pkg_config(*words):
        return subprocess.check_output(["pkg-config", *words, "mpich"], text=True).split()

    libraries = [
        "-l:libmpich.a" if word == "-lmpich" else word for word in pkg_config("--static", "--libs")
    ]
    source = PROGRAMS / "halo.c"
    any_job.run("cc", *flags, *pkg_config("--cflags"), source, "-o", "app", *libraries, "-lm")
    done = any_job.prof("run", *any_job.mpirun(2), "./app")
    assert done.stdout == "heat after 200 steps: 1000.000\n"
    assert "./app has MPI linked in statically" in done.stderr and "shared library" in done.stderr


def test_calls_through_a_handle_are_named(any_job):
    any_job.run("cc", PROGRAMS / "by_handle.c", "-o", "app", "-ldl")
    stderr = any_job.prof("run", "./app", "libmpich.so.12").stderr
    assert "./app seems to call MPI through a handle" in stderr and "RTLD_DEFAULT" in stderr


def test_a_damaged_program_among_the_words_is_passed_over(any_job):
    whole = any_job.program("halo").read_bytes()
    damaged = {"short": whole[:70], "wild": whole[:16] + b"\xff" * 48 + whole[64:], "empty": b""}
    for name, content in damaged.items():
        (any_job.folder / name).write_bytes(content)
        (any_job.folder / name).chmod(0o755)
    assert "never have started MPI" in any_job.prof("run", "true", *damaged).stderr
