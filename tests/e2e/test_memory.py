"""`prof memory`, on real programs whose use of memory is known."""

import json
import struct
from xml.etree import ElementTree

import pytest
from harness import LIBRARY, Workspace
from timeline import tool_data

MIB = 1 << 20
HEADER_BYTES = 64


def memory(job, *flags, **options):
    return json.loads(job.prof("memory", "--json", *flags, **options).stdout)


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    job = Workspace(tmp_path_factory.mktemp("leaky"), "mpich")
    job.launch(2, "memory", "leak")
    return job


def test_a_leak_on_one_rank(leaky):
    result = memory(leaky, "--check", status=3)
    steady, growing = result["ranks"]
    assert (steady["leak"], growing["leak"]) == (False, True)
    assert growing["growth_bytes_per_s"] == pytest.approx(20 * MIB, rel=0.15)
    assert growing["time_left_s"] == pytest.approx(
        growing["limit"]["headroom_bytes"] / (20 * MIB), rel=0.2
    )
    assert growing["device"] is None and growing["device_unavailable"]
    assert [(finding["kind"], finding["ranks"]) for finding in result["findings"][:2]] == [
        ("leak", [1]),
        ("imbalance", [1]),
    ]
    assert "Rank 1 keeps growing" in leaky.prof("memory").stdout


def test_the_plot_has_a_line_for_each_rank_in_each_panel(leaky):
    leaky.prof("memory", "--plot", "new/memory.svg")
    lines = ElementTree.parse(leaky.folder / "new" / "memory.svg").findall("{*}polyline")
    steady, growing = (
        [int(point.split(",")[1]) for point in line.get("points").split()] for line in lines[:2]
    )
    assert len(lines) == 4
    assert growing[0] - growing[-1] > max(50, 2 * abs(steady[0] - steady[-1]))
    assert "ends in .svg" in leaky.prof("memory", "--plot", leaky.trace(0), status=2).stderr


def test_xprof_has_counter_tracks(leaky):
    events = tool_data(leaky.timeline().path, "trace_viewer@")["traceEvents"]
    tracks = {event["name"]: event for event in events if event.get("ph") == "C"}
    assert set(tracks) == {
        f"{what} of rank {rank}" for what in ("memory", "CPU use") for rank in (0, 1)
    }
    most = max(value for _, value in tracks["memory of rank 1"]["entries"])
    assert most * MIB == pytest.approx(memory(leaky)["ranks"][1]["peak_rss_bytes"], rel=0.05)


@pytest.mark.parametrize("scenario", ["plateau", "sawtooth"])
def test_what_is_no_leak(any_job, scenario):
    any_job.launch(1, "memory", scenario)
    assert memory(any_job, "--check", "--threshold", "100")["ranks"][0]["leak"] is False
    assert (
        "of a limit in use"
        in any_job.prof("memory", "--check", "--threshold", "0.01", status=3).stderr
    )


@pytest.mark.unsanitized
def test_a_peak_between_two_readings_agrees_with_time(job):
    timed = ["/usr/bin/time", "-f", "%M", "-o", "peak", job.program("memory"), "spike"]
    job.run(*job.mpirun(1), *timed, env={"LD_PRELOAD": LIBRARY})
    (rank,) = memory(job)["ranks"]
    assert rank["peak_rss_bytes"] == pytest.approx(
        1024 * int((job.folder / "peak").read_text()), rel=0.05
    )
    assert rank["leak"] is None and "not enough data" in rank["leak_unavailable"]
    assert (
        "could not measure rank 0"
        in job.prof("memory", "--check", "--threshold", "100", status=1).stderr
    )


@pytest.mark.unsanitized
def test_a_rank_that_grows_until_it_dies(any_job):
    script = 'ulimit -c 0 && ulimit -v 800000 && exec "$0" endless'
    any_job.launch(2, "/bin/sh", "-c", script, any_job.program("memory"), status=None)
    result = memory(any_job)
    assert [rank["out_of_memory"] for rank in result["ranks"]] == ["no", "probably"]
    assert result["ranks"][1]["limit"]["kind"] == "address_space"
    sizes = [reading["rss_bytes"] for reading in result["ranks"][1]["last_readings"]]
    assert sizes == sorted(sizes) and sizes[-1] > 200 * MIB
    text = any_job.prof("memory").stdout
    assert "1. Rank 1 probably ran out of memory" in text and "The last readings of rank 1" in text


def test_status_shows_live_memory(any_job):
    with any_job.running(2, "hangs", "ring"):
        status = any_job.status_when(
            lambda status: all(rank["rss_bytes"] for rank in status["ranks"])
        )
        assert all(rank["rss_bytes"] > MIB for rank in status["ranks"])
        assert "Memory, as last read: at most " in any_job.prof("status").stdout


@pytest.mark.unsanitized
def test_lammps_is_no_leak(tmp_path):
    job = Workspace(tmp_path, "openmpi")
    with open("/usr/share/lammps/examples/melt/in.melt") as melt:
        (tmp_path / "in.long").write_text(melt.read() + "timer timeout 6\nrun 1000000\n")
    job.run(*job.mpirun(2), "lmp", "-in", "in.long", env={"LD_PRELOAD": LIBRARY})
    assert [rank["leak"] for rank in memory(job)["ranks"]] == [False, False]


def test_it_can_be_switched_off(any_job):
    any_job.launch(1, "memory", "spike", env={"LIBPROF_MONITOR": "off"})
    result = memory(any_job)
    assert result["ranks"][0]["peak_rss_bytes"] is None
    assert "LIBPROF_MONITOR" in result["ranks"][0]["unavailable"] and result["run"]["warnings"]
    assert "nothing to plot" in any_job.prof("memory", "--plot", "m.svg", status=1).stderr


def test_damaged_readings_are_named_and_a_newer_version_is_refused(any_job):
    any_job.launch(1, "memory", "spike")
    path = any_job.runs()[0] / "rank-0.usage"
    data = path.read_bytes()
    path.write_bytes(data[: HEADER_BYTES + 8] + 8 * b"\x7f" + data[HEADER_BYTES + 16 :] + b"torn")
    result = memory(any_job)
    assert result["ranks"][0]["peak_rss_bytes"] > 100 * MIB
    assert "readings that are damaged" in result["run"]["warnings"][0]
    path.write_bytes(data[:8] + struct.pack("Q", 2) + data[16:])
    assert "rank-0.usage is of format version 2" in any_job.prof("memory", status=1).stderr
