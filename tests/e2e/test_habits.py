"""What users expect of any command: help, a man page, completion and quiet."""

import os
import pty
import re
import signal

import pytest
from harness import BUILD, PROF

COMMANDS = [
    "run",
    "merge",
    "report",
    "whatif",
    "status",
    "memory",
    "view",
    "runs",
    "compare",
    "scaling",
    "doctor",
]
SHARE = BUILD / "share"


def test_every_command_has_examples_and_is_in_the_man_page(any_job):
    done = any_job.run(
        "groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=999n", SHARE / "man/man1/prof.1"
    )
    assert done.stderr == ""
    assert re.findall(r"^  ([a-z]+)  ", any_job.prof("--help").stdout, re.M) == COMMANDS
    for command in COMMANDS:
        text = any_job.prof(command, "--help").stdout
        assert f"\n  prof {command}" in text
        for option in set(re.findall(r"--[a-z-]{3,}", text)) - {"--help"}:
            assert option in done.stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("prof me", "merge memory"),
        ("prof merge --form", "--format"),
        ("prof merge --format o", "otf2"),
        ("prof --lib", "--library"),
    ],
)
def test_bash_and_zsh_complete(any_job, line, offered):
    script = """source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _prof; echo ${COMPREPLY[*]}"""
    assert (
        any_job.run(
            "bash", "-c", script, SHARE / "bash-completion/completions/prof", line
        ).stdout.strip()
        == offered
    )

    (any_job.folder / ".zshrc").write_text(
        f"fpath=({SHARE}/zsh/site-functions $fpath)\nautoload compinit\ncompinit -u\n"
    )
    script = """zmodload zsh/zpty; zpty shell zsh -i; zpty -w -n shell "$0"$'\\t\\t'
        zpty -r shell seen "*$1*"; print -r -- $seen; zpty -d shell"""
    done = any_job.run(
        "zsh",
        "-c",
        script,
        line,
        offered.split()[0],
        env={"ZDOTDIR": any_job.folder, "TERM": "dumb"},
        timeout=60,
    )
    assert offered.split()[0] in done.stdout


@pytest.mark.parametrize("disposition", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_closed_pipe_makes_no_noise(any_job, disposition):
    reader, writer = os.pipe()
    os.close(reader)
    done = any_job.prof(
        "--man-page",
        stdout=writer,
        status=None,
        preexec_fn=lambda: signal.signal(signal.SIGPIPE, disposition),
    )
    os.close(writer)
    assert done.stderr == "" and done.returncode in (-signal.SIGPIPE, 128 + signal.SIGPIPE)


def test_a_terminal_gets_no_colour_and_a_log_no_progress(any_job):
    any_job.launch(2, "halo")
    assert any_job.prof("report").stderr == ""
    screen, terminal = pty.openpty()
    any_job.run(PROF, "merge", stdout=terminal, stderr=terminal, env={"NO_COLOR": 1})
    shown = os.read(screen, 1 << 16)
    for descriptor in screen, terminal:
        os.close(descriptor)
    assert b"merging [" in shown and b"\x1b" not in shown
