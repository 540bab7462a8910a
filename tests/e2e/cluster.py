"""Hosts made of network namespaces on a bridge of their own, with no route to anywhere else."""

import contextlib
import os
import shlex
import signal
import subprocess

HOSTS = 3

# Stands in for ssh: a login with a clean environment, a host name, and a clock domain of its own.
AGENT = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=${{1##*[!0-9]}}
shift
exec ip netns exec {name}-"$host" unshare --uts --time --fork \\
  env -i PATH=/usr/sbin:/usr/bin:/bin HOME={home} {variables} \\
  sh -c "hostname node$host; . {home}/login-$host; $*"
"""


def ip(*words):
    command = ["ip", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Cluster:
    """Hosts 1 to HOSTS. The launcher runs on the first."""

    def __init__(self):
        self.name = f"libprof-test-{os.getpid()}"
        self.addresses = [f"10.99.0.{host}" for host in range(1, HOSTS + 1)]
        self.namespaces = []

    def create(self):
        subprocess.run(["unshare", "--uts", "--time", "--fork", "true"], check=True)
        for host in range(HOSTS + 1):
            ip("netns", "add", f"{self.name}-{host}")
            self.namespaces.append(f"{self.name}-{host}")
        switch, *hosts = self.namespaces
        ip("-n", switch, "link", "add", "name", "br0", "up", "type", "bridge")
        for number, (host, address) in enumerate(zip(hosts, self.addresses)):
            port = f"port{number}"
            ip("-n", switch, "link", "add", port, "type", "veth", "peer", "eth0", "netns", host)
            ip("-n", switch, "link", "set", port, "master", "br0", "up")
            ip("-n", host, "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                ip("-n", host, "link", "set", device, "up")

    def remove(self):
        for namespace in self.namespaces:
            for pid in ip("netns", "pids", namespace).split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            ip("netns", "delete", namespace)

    def on_first_host(self):
        return ["ip", "netns", "exec", self.namespaces[1]]

    def agent(self, home, variables, logins):
        """Writes the agent. `logins` has a line of shell for a host to run first."""
        for host in range(1, HOSTS + 1):
            (home / f"login-{host}").write_text(logins.get(host, "") + "\n")
        path = home / "agent"
        words = shlex.join(f"{name}={value}" for name, value in variables.items())
        path.write_text(AGENT.format(name=self.name, home=home, variables=words))
        path.chmod(0o755)
        return path
