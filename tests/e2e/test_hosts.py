"""Real jobs on several hosts: forwarding, node-local disks, and clocks that disagree."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
import xprof_server
from cluster import HOSTS, Cluster
from harness import DEBIAN_MPIS, LIBRARY, PROF, PROGRAMS, Workspace, assert_whole, warnings_in
from timeline import table_rows
from torch_jobs import PYTHON, SCRIPT

MESSAGES = 2 * 100 * HOSTS
NETWORK = {
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "eth0",
    "OMPI_MCA_oob_tcp_if_include": "eth0",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rtc": "^hwloc",  # Its daemons would share one file, having one /tmp.
    # Over UCX's TCP, MPICH 4.0 often hangs in MPI_Finalize, traced or not.
    "UCX_TLS": "self,sm",
}


@pytest.fixture(scope="module")
def cluster():
    hosts = Cluster()
    try:
        try:
            hosts.create()
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network and time namespaces need root, iproute2 and Linux 5.6: {error}")
        yield hosts
    finally:
        hosts.remove()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for mpi in DEBIAN_MPIS:
        subprocess.run([f"mpicc.{mpi}", PROGRAMS / "hosts.c", "-o", folder / mpi], check=True)
    shim = ["cc", "-shared", "-fPIC", PROGRAMS / "clock_shim.c", "-o", folder / "shim.so", "-lm"]
    subprocess.run(shim, check=True)
    return folder


class Hosts(Workspace):
    """Launches one rank on each host."""

    def __init__(self, folder, mpi, cluster, built):
        super().__init__(folder, mpi)
        self.cluster = cluster
        self.app = built / mpi
        self.shim = built / "shim.so"

    def launcher(self, logins=None):
        agent = self.cluster.agent(self.folder, NETWORK, logins or {})
        hosts = ",".join(self.cluster.addresses)
        if self.mpi == "openmpi":
            return ["mpirun.openmpi", "--mca", "plm_rsh_agent", agent, "-H", hosts]
        options = ["-launcher", "ssh", "-launcher-exec", agent, "-iface", "eth0", "-hosts", hosts]
        return ["mpirun.mpich", *options]

    def across(self, *command, env=None):
        """What the ranks printed, by rank, and the standard error."""
        env = NETWORK | {"HOME": self.folder} | (env or {})
        done = self.run(*self.cluster.on_first_host(), *command, env=env)
        lines = re.findall(r"\{.*?\}", done.stdout)
        return sorted(map(json.loads, lines), key=lambda rank: rank["rank"]), done.stderr

    def assert_all_traced(self, *runs):
        report = self.report(*runs)
        assert (report["run"]["complete"], report["run"]["ranks"]) == (True, HOSTS)
        assert [rank["host"] for rank in report["ranks"]][1:] == ["node2", "node3"]
        return report


@pytest.fixture(params=DEBIAN_MPIS)
def hosts(request, tmp_path, cluster, built):
    return Hosts(tmp_path, request.param, cluster, built)


def only(mpi):
    return pytest.mark.parametrize("hosts", [mpi], indirect=True)


@pytest.mark.parametrize(
    ("traffic", "wobble_s"), [("messages", 0), ("collectives", 0), ("messages", 0.008)]
)
def test_wrong_clocks_are_aligned(hosts, traffic, wobble_s):
    errors = [(0, 0), (3, 0.05), (-7, -0.04)]  # Far more drift than is real, to show in a second.
    origin = time.monotonic()
    command = hosts.launcher()
    for rank, (offset, drift) in enumerate(errors):
        setting = f"CLOCK_SHIM={origin} {offset} {drift} {wobble_s if rank == 1 else 0}"
        command += [":"] * (rank > 0) + ["-n", 1, "env", setting, hosts.app, traffic]
        if hosts.mpi == "openmpi" and rank > 0:
            command[-6:-6] = ["-H", hosts.cluster.addresses[rank]]
    ranks, _ = hosts.across(
        PROF, "run", "--clock", "system", *command, env={"LD_PRELOAD": hosts.shim}
    )

    report = hosts.assert_all_traced()
    assert_whole(report, MESSAGES if traffic == "messages" else 0)
    clocks = report["clocks"]
    assert [domain["ranks"] for domain in clocks["domains"]] == [[0], [1], [2]]
    # A late start leaves more time to drift in.
    elapsed = time.monotonic() - origin
    for domain, (offset, drift) in zip(clocks["domains"], errors):
        assert domain["offset_s"] == pytest.approx(offset, abs=0.1 + abs(drift) * elapsed)
        assert domain["drift"] == pytest.approx(drift, abs=0.02)
    assert re.search(
        r"aligned to within .*\n.*\n +node\d +[-+]\d", hosts.prof("report", "--all").stdout
    )

    # Every mark is where it truly was, to within what the report claims.
    timeline = hosts.timeline()
    assert len(timeline.arrows()) == report["messages"]["matched"]
    earliest, latest = [], []
    for rank in ranks:
        doubt = clocks["domains"][rank["rank"]]["uncertainty_s"] + clocks["repair_s"] + wobble_s
        marks = timeline.find("MPI_Comm_dup", rank["rank"])
        assert len(marks) == 2
        for mark, before, after in zip(marks, rank["marks"][::2], rank["marks"][1::2]):
            earliest.append(before - mark.begin_us / 1e6 - doubt - 1e-4)
            latest.append(after - mark.end_us / 1e6 + doubt + 1e-4)
    assert max(earliest) <= min(latest)


@only("mpich")
def test_gloo_s_collectives_align_wrong_clocks(hosts):
    agent = hosts.cluster.agent(hosts.folder, {"GLOO_SOCKET_IFNAME": "eth0"}, {})
    origin = time.monotonic()
    # The rank that sleeps keeps the true clock, as Python's sleep has a deadline.
    workers = [
        f'{agent} {rank + 1} "cd {hosts.folder}; env RANK={rank} WORLD_SIZE=2 LIBPROF_CLOCK=system '
        f"LD_PRELOAD={LIBRARY}:{hosts.shim} CLOCK_SHIM='{origin} {offset} 0 0' "
        f'{PYTHON} {SCRIPT} slow_samples" &'
        for rank, offset in enumerate((-7, 0))
    ]
    hosts.run("bash", "-c", " ".join([*workers, "wait"]))
    report = hosts.report()
    assert_whole(report, matched=0)
    other = report["clocks"]["domains"][1]
    assert other["offset_s"] == pytest.approx(7, abs=0.01) and other["uncertainty_s"] < 0.05
    # The tests beside this one may take the ranks' cores.
    first = next(finding for finding in report["findings"] if finding["kind"] != "binding")
    assert (first["ranks"], first["cause"]) == ([1], "data_loading")


def test_prof_shares_its_work_between_hosts(hosts):
    hosts.across(
        *hosts.launcher(), "-n", HOSTS, "env", f"LD_PRELOAD={LIBRARY}", hosts.app, "messages"
    )
    command = [*hosts.launcher(), "-n", HOSTS, PROF, "report", "--json", hosts.logs]
    done = hosts.run(*hosts.cluster.on_first_host(), *command, env=NETWORK | {"HOME": hosts.folder})
    assert "one process" not in done.stderr and json.loads(done.stdout) == hosts.assert_all_traced()


def test_hosts_that_never_talk_have_no_uncertainty(hosts):
    hosts.across(PROF, "run", "--clock", "system", *hosts.launcher(), "-n", HOSTS, hosts.app)
    report = hosts.assert_all_traced()
    clocks = report["clocks"]
    assert clocks["uncertainty_s"] is None and "no traced data" in clocks["uncertainty_unavailable"]
    assert [domain["offset_s"] for domain in clocks["domains"]] == [0, None, None]
    warning, no_calls = report["run"]["warnings"]
    assert no_calls.startswith("no call was seen")
    assert warning.startswith("the clock of ranks 1-2 is only roughly aligned")
    assert "uncertainty unknown" in hosts.prof("report", "--all").stdout


def test_node_local_disks(hosts):
    hosts.logs.mkdir()
    disks = {host: hosts.folder / f"disk{host}" for host in (2, 3)}
    for disk in disks.values():
        disk.mkdir()
    mounts = {host: f"mount --bind {disk} {hosts.logs}" for host, disk in disks.items()}
    launch = [PROF, "run", *hosts.launcher(mounts), "-n", HOSTS, hosts.app]
    _, stderr = hosts.across(*launch, "messages")
    assert "only 1 of 3 ranks left a trace" in stderr and "prof report A B" in stderr
    (first,) = hosts.runs()
    hosts.across(*launch)
    assert hosts.report()["run"]["missing_ranks"] == [1, 2]

    # The newest launch, and then the one whose folder is named, wherever that stands.
    assert hosts.assert_all_traced(hosts.logs, "disk2", "disk3")["messages"]["matched"] == 0
    assert_whole(hosts.assert_all_traced("disk3", first, "disk2", "disk2"), MESSAGES)
    assert len(hosts.timeline(first, "disk2", "disk3").arrows()) == MESSAGES

    shutil.rmtree(min(disks[3].glob("runs/*/*.trace.pb"), key=os.path.getmtime).parent)
    error = hosts.prof("report", first, "disk2", "disk3", status=1).stderr
    assert "disk3 holds nothing of the launch in" in error


@pytest.mark.parametrize(
    ("hosts", "options", "env", "preload"),
    [
        ("openmpi", "-x MINE", {"LD_PRELOAD": f"libm.so.6:{LIBRARY}"}, ":libm.so.6"),
        ("openmpi", "-x MINE=kept -x LD_PRELOAD=libm.so.6", {}, ":libm.so.6"),
        ("openmpi", "--mca mca_base_env_list MINE", {}, ""),
        ("openmpi", "", {"OMPI_MCA_mca_base_env_list": "MINE;LD_PRELOAD=libm.so.6"}, ":libm.so.6"),
        ("mpich", "-genvnone -genv MINE kept", {}, ""),
        ("mpich", "-genvlist HOME -genv MINE kept -genv LD_PRELOAD libm.so.6", {}, ":libm.so.6"),
        ("mpich", "-genvlist=MINE -genv=LD_PRELOAD=libm.so.6", {}, ":libm.so.6"),
        ("mpich", "-envnone -env MINE=kept", {}, ""),
    ],
    indirect=["hosts"],
)
def test_the_preload_is_forwarded_beside_the_users_variables(hosts, options, env, preload):
    env = {"LD_PRELOAD": LIBRARY, "LIBPROF_DIR": "my logs", "MINE": "kept"} | env
    network = [f"{name}={value}" for name, value in NETWORK.items()]
    command = [*hosts.launcher(), *options.split(), "-n", HOSTS, "env", *network, hosts.app]
    ranks, _ = hosts.across(*command, env=env)
    assert [(r["preload"], r["mine"]) for r in ranks] == [(f"{LIBRARY}{preload}", "kept")] * HOSTS
    hosts.assert_all_traced("my logs")


@only("openmpi")
@pytest.mark.parametrize("name", [".openmpi/mca-params.conf", "sets/mine"])
def test_open_mpis_list_of_variables_in_a_file(hosts, name):
    path = hosts.folder / name
    path.parent.mkdir()
    path.write_text("mca_base_env_list = MINE=kept\n")
    options = ["--mca", "mca_base_param_files", path] if name == "sets/mine" else []
    ranks, _ = hosts.across(PROF, "run", *hosts.launcher(), *options, "-n", HOSTS, hosts.app)
    assert [rank["mine"] for rank in ranks] == ["kept"] * HOSTS
    hosts.assert_all_traced()


@only("openmpi")
@pytest.mark.parametrize("flags", ["", "-x MINE"])
def test_an_app_file_is_forwarded_to(hosts, flags):
    lines = [f"{flags} -H {address} -n 1 {hosts.app}\n" for address in hosts.cluster.addresses]
    (hosts.folder / "apps").write_text("".join(lines))
    launch = [*hosts.launcher()[:-2], "--app", "apps"]
    _, stderr = hosts.across(*launch, env={"LD_PRELOAD": LIBRARY, "MINE": "kept"})
    assert not warnings_in(stderr)
    hosts.assert_all_traced()


def test_the_preload_is_forwarded_beside_a_sites_tool(hosts):
    tool = hosts.compile(f"mpicc.{hosts.mpi}", "other_tool.c", "tool.so", "-shared", "-fPIC")
    launch = ["env", f"LD_PRELOAD={tool}:{LIBRARY}", *hosts.launcher(), "-n", HOSTS, hosts.app]
    _, stderr = hosts.across(*launch)
    assert stderr.count("the other tool saw") == HOSTS
    hosts.assert_all_traced()


def test_a_launcher_under_another_name(hosts):
    launcher, *options = hosts.launcher()
    copy = shutil.copy(shutil.which(launcher), hosts.folder / "start")
    if hosts.mpi == "mpich":
        shutil.copy(shutil.which("hydra_pmi_proxy"), hosts.folder)
        options += ["-genvlist", ",".join(NETWORK)]
    hosts.across(PROF, "run", copy, *options, "-n", HOSTS, hosts.app)
    hosts.assert_all_traced()


@only("openmpi")
def test_a_launcher_in_a_script_and_a_library_with_a_space(hosts):
    prefix = hosts.folder / "with space"
    for source, place in ((PROF, "bin"), (LIBRARY, "lib")):
        (prefix / place).mkdir(parents=True)
        shutil.copy(source, prefix / place)
    # These two are the program's, and must not pass for the launcher's.
    launch = [*hosts.launcher(), "-n", HOSTS, hosts.app, "none", "-x", "LD_PRELOAD=mine"]
    hosts.across(prefix / "bin" / "prof", "run", "sh", "-c", '"$@"; true', "sh", *launch)
    assert hosts.assert_all_traced()["run"]["command"][2:] == ["-x", "LD_PRELOAD=mine"]


@pytest.mark.unsanitized
@only("openmpi")
def test_xprofs_workers_on_two_hosts_serve_the_third(hosts):
    hosts.across(PROF, "run", *hosts.launcher(), hosts.app, "messages")
    hosts.prof("merge", "--per-host")
    (run,) = hosts.runs()
    cluster = hosts.cluster

    def serving(host, *options):
        launcher = ["ip", "netns", "exec", cluster.namespaces[host]]
        address = cluster.addresses[host - 1]
        return xprof_server.serving(hosts, *options, launcher=launcher, address=address)

    with serving(2) as second, serving(3) as third:
        workers = [
            f"{at}:{own.grpc_port}" for at, own in zip(cluster.addresses[1:], (second, third))
        ]
        with serving(1, "--worker_service_address", ",".join(workers)) as first:
            query = f"run={run.name}&tag=framework_op_stats&host=ALL_HOSTS"
            url = f"{first.url}/data/plugin/profile/data?{query}"
            reply = hosts.run(*cluster.on_first_host(), sys.executable, xprof_server.__file__, url)
    shares = [len(server.served("framework_op_stats")) for server in (first, second, third)]
    assert shares in ([0, 1, 2], [0, 2, 1])
    ops = {row["operation"]: row["occurrences"] for row in table_rows(json.loads(reply.stdout)[0])}
    assert ops["MPI_Sendrecv"] == MESSAGES
