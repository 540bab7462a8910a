"""`prof merge --with`, on the profiles of real JAX."""

import shutil
import socket
import sys

import pytest
from harness import LIBRARY, PROF, ROOT, Workspace
from timeline import Timeline, tool_data
from xprof.convert import raw_to_tool_data


@pytest.fixture(scope="module")
def jax_job(tmp_path_factory):
    job = Workspace(tmp_path_factory.mktemp("jax"), "mpich")
    script = ROOT / "tests" / "programs" / "jax_steps.py"
    env = {"LD_PRELOAD": LIBRARY, "JAX_PLATFORMS": "cpu"} | job.for_mpi4py()
    job.run(*job.mpirun(2), sys.executable, script, "jax", env=env)
    return job


def test_jaxs_rows_stand_beside_mpis_on_one_clock(jax_job):
    timeline = jax_job.timeline("--with", "jax")
    for rank in (0, 1):
        exchanges, barriers = timeline.find("exchange", rank), timeline.find("MPI_Barrier", rank)
        assert len(exchanges) == len(barriers) == 3
        for exchange, barrier in zip(exchanges, barriers):
            assert exchange.begin_us - 1 < barrier.begin_us < barrier.end_us < exchange.end_us + 1
        assert any(
            e.args.get("hlo_module") == "jit_layer" and e.rank == rank for e in timeline.events
        )
    ranks = [row.split()[1] for row in timeline.rows]
    assert ranks == sorted(ranks)
    assert timeline.op_stats()["MPI_Barrier"][0] == 6


def test_the_graph_and_memory_pages_have_the_hlo(jax_job):
    done = jax_job.prof("merge", "--with", "jax/0", "--with", "jax/1")
    assert done.stderr == "" and "2 other profiles" in done.stdout
    (path,) = jax_job.logs.glob("plugins/profile/*/*.xplane.pb")
    tools = raw_to_tool_data.xspace_to_tool_names([str(path)])
    assert {"graph_viewer", "memory_viewer", "op_profile", "hlo_stats"} <= set(tools)
    (module,) = (p.name.removesuffix(".hlo_proto.pb") for p in path.parent.glob("jit_layer*"))
    options = {"graph_viewer_options": {"module_name": module, "type": "long_txt"}}
    text, _ = raw_to_tool_data.xspace_to_tool_data([str(path)], "graph_viewer", options)
    assert b"HloModule jit_layer" in text and b"f32[128,128]" in text
    assert tool_data(path, "op_profile")["byProgram"]

    jax_job.prof("merge")
    assert not list(path.parent.glob("*.hlo_proto.pb"))


def test_the_profiles_of_jax_distributed_are_joined_with_no_mpi(any_job):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    script = ROOT / "tests" / "programs" / "jax_distributed.py"
    env = {"LD_PRELOAD": LIBRARY, "JAX_PLATFORMS": "cpu"}
    any_job.run(*any_job.mpirun(2), sys.executable, script, port, env=env)
    timeline = any_job.timeline("--with", "jax")
    for rank in 0, 1:
        inner = timeline.find(f"inner {rank}")
        assert [event.rank for event in inner] == 3 * [rank]
        for outer, own in zip(timeline.find("outer", rank), inner, strict=True):
            assert outer.begin_us - 1 < own.begin_us < own.end_us < outer.end_us + 1


def test_a_rank_whose_profile_may_be_overwritten_is_named(jax_job):
    warning = jax_job.prof("merge", "--with", "jax/1").stderr
    assert "no profile of rank 0" in warning and "overwrote" in warning
    assert "is that of rank 1" in warning and "a folder of its own" in warning


def test_a_profile_from_before_the_first_traced_event_is_its_process_s(any_job):
    script = (
        "import jax, nvtx, time\n"
        "with jax.profiler.trace('jax'), jax.profiler.TraceAnnotation('early'): pass\n"
        "time.sleep(0.2); nvtx.mark('late')"
    )
    any_job.run(sys.executable, "-c", script, env={"LD_PRELOAD": LIBRARY, "JAX_PLATFORMS": "cpu"})
    timeline = any_job.timeline("--with", "jax")
    assert timeline.find("early")[0].end_us + 200_000 < timeline.find("late")[0].begin_us


def test_a_profile_from_before_the_run_moves_the_waits_of_every_process(any_job):
    script = (
        "import jax, os, time\n"
        "with jax.profiler.trace('jax/' + os.environ['PMI_RANK']):\n"
        "    time.sleep(0.3)\n"
        "    from mpi4py.MPI import COMM_WORLD as world\n"
        "    for late in 0, 1: time.sleep(0.2 * (world.rank == late)); world.Barrier()"
    )
    env = {"LD_PRELOAD": LIBRARY, "JAX_PLATFORMS": "cpu"} | any_job.for_mpi4py()
    any_job.run(*any_job.mpirun(2), sys.executable, "-c", script, env=env)
    any_job.prof("report")
    any_job.run(*any_job.mpirun(2), PROF, "merge", "--with", "jax", "-o", "shared.pb")
    shared = Timeline(any_job.folder / "shared.pb")
    assert shared.events == any_job.timeline("--with", "jax").events
    for rank in 0, 1:
        assert shared.find("MPI_Init_thread", rank)[0].begin_us > 300_000
        calls = {shared.parent(wait).name for wait in shared.find("waiting", rank)}
        assert calls - {"MPI_Finalize"} == {"MPI_Barrier"}


def test_other_launches_and_other_files_are_named(jax_job, any_job):
    any_job.launch(1, "halo")
    error = any_job.prof("merge", "--with", jax_job.folder / "jax", status=1).stderr
    assert "2 profiles" in error and "came from no process of this run" in error
    assert "does not exist" in jax_job.prof("merge", "--with", "nowhere", status=1).stderr
    assert "holds no usable" in jax_job.prof("merge", "--with", any_job.folder, status=1).stderr

    copy = shutil.copytree(jax_job.folder / "jax", any_job.folder / "jax")
    (cut,) = copy.glob("1/**/*.xplane.pb")
    cut.write_bytes(cut.read_bytes()[:1000])
    done = jax_job.prof("merge", "--with", copy)
    assert "is damaged" in done.stderr and "1 other profile" in done.stdout
