"""A real Slurm, with a munge key of its own, on the hosts of cluster.py."""

import contextlib
import os
import shutil

from harness import Workspace, eventually

PACKAGES = "munge slurmctld slurmd slurm-client"
NODES = 2

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdLogFile={folder}/slurmd-%n.log
TmpFS={folder}/spool-%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=node[1-{nodes}] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


def is_installed():
    return all(map(shutil.which, ["munged", "slurmctld", "slurmd", "srun"]))


def on_node(cluster, folder, node):
    """The start of a command that runs on that node. The mount is seen by that command alone."""
    setup = f'hostname node{node} && mount --bind {folder}/hosts /etc/hosts && exec "$@"'
    enter = ["ip", "netns", "exec", cluster.namespaces[node], "unshare", "--uts", "--mount"]
    return [*enter, "sh", "-c", setup, "sh"]


@contextlib.contextmanager
def running(cluster, folder, further_lines):
    """Yields the variables by which Slurm's commands find it."""
    daemons = Workspace(folder, None)
    text = CONFIGURATION.format(folder=folder, nodes=NODES)
    (folder / "slurm.conf").write_text(text + further_lines)
    names = (f"{address} node{at + 1}\n" for at, address in enumerate(cluster.addresses))
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(names))
    # Nothing here uses control groups. Unlike the plugin for version 2, this one then makes none.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    env = {"SLURM_CONF": folder / "slurm.conf"}
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "daemons.log").open("w"))

        def start(node, *command):
            options = {"env": env, "stdout": log, "stderr": log}
            there = on_node(cluster, folder, node)
            stack.enter_context(daemons.start(*there, *command, **options))

        def count_idle():
            asked = [*on_node(cluster, folder, 1), "sinfo", "--noheader", "--Node", "--format=%t"]
            return daemons.run(*asked, env=env, status=None).stdout.split().count("idle")

        files = [f"--{part}-file={folder}/munge.{part}" for part in ("key", "pid", "seed")]
        # It would refuse pytest's folders, which other users cannot enter.
        start(1, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        eventually((folder / "munge.socket").exists)
        start(1, "slurmctld", "-D")
        for node in range(1, NODES + 1):
            (folder / f"spool-node{node}").mkdir()
            start(node, "slurmd", "-D")
        eventually(lambda: count_idle() == NODES)
        yield env
