"""`prof merge --with`, on the traces of real torch.profiler."""

import gzip
import json
import re
import shutil
import sqlite3
from collections import Counter

import pytest
from harness import PROF, PROGRAMS, ROOT, Workspace, alone
from timeline import table_rows, tool_data
from torch_jobs import LOOPBACK, torchrun

RECORDINGS = ROOT.parent / "shared" / "gpu-recordings"
# PyTorch works its times out from the cycle counter.
SLACK_US = 100


@pytest.fixture(scope="module")
def torch_job(tmp_path_factory):
    job = Workspace(tmp_path_factory.mktemp("torch"), "mpich")
    job.run(PROF, "run", "--", *torchrun(), PROGRAMS / "torch_profiled.py", env=LOOPBACK)
    return job


def of_pytorch(timeline, name):
    return [event for event in timeline.find(name) if " PyTorch " in event.row]


def test_each_ranks_threads_stand_under_it_on_the_runs_clock(torch_job):
    done = torch_job.prof("merge", "--with", ".")
    assert "4 other profiles" in done.stdout and "profile" not in done.stderr
    timeline = torch_job.timeline("--with", ".")
    for rank in 0, 1:
        inner = of_pytorch(timeline, f"inner {rank}")
        assert [event.rank for event in inner] == 6 * [rank]
        reduces = [e for e in of_pytorch(timeline, "gloo:all_reduce") if e.rank == rank]
        assert len(reduces) == 6 and inner[0].row not in {event.row for event in reduces}
        around, inside = timeline.find("outer", rank), timeline.find("innermost", rank)
        for outer, own, innermost in zip(around, inner, inside, strict=True):
            assert outer.begin_us - SLACK_US < own.begin_us < innermost.begin_us + SLACK_US
            assert innermost.end_us < own.end_us < outer.end_us + SLACK_US
    assert timeline.op_stats()["aten.addmm"][0] == 12
    assert "[[64], [8, 64], [64, 64], [], []]" in {
        event.args.get("Input Dims") for event in of_pytorch(timeline, "aten::addmm")
    }


def test_a_rank_whose_trace_may_be_overwritten_is_named(torch_job):
    warning = torch_job.prof("merge", "--with", "rank1.json").stderr
    assert "no profile of rank 0" in warning and "a file of its own" in warning


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("cut.json", lambda text: text[:5000], "is cut short"),
        ("cut.json.gz", lambda text: gzip.compress(text)[:900], "is cut short"),
        ("mixed.json", lambda text: text + text[-500:], "is not JSON at byte"),
        ("bad.json.gz", lambda text: gzip.compress(text)[:10] + 99 * b"\xff", "cannot be unpacked"),
        ("other.json", lambda text: b'{"a": [{"ph": "X"}]}', "is not a trace of torch.profiler"),
        ("empty.json", lambda text: b'{"traceEvents": [1, [], {"ts": []}]}', "holds no events"),
        ("packed.json.zst", lambda text: text, "zstd -d"),
        (
            "stranger.json",
            lambda text: re.sub(rb'("pid": \d+)', rb"\g<1>0", text),
            "no process of this",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(torch_job, tmp_path, name, spoil, cause):
    (tmp_path / name).write_bytes(spoil((torch_job.folder / "rank0.json").read_bytes()))
    error = torch_job.prof("merge", "--with", tmp_path / name, status=1).stderr
    assert cause in error and "Name the folder or the file" in error


def test_one_damaged_trace_in_a_folder_costs_only_itself(torch_job, tmp_path):
    cut = min(shutil.copytree(torch_job.folder / "board", tmp_path / "board").iterdir())
    cut.write_bytes(cut.read_bytes()[:1000])
    done = torch_job.prof("merge", "--with", tmp_path)
    assert f"{cut.name} is cut short" in done.stderr and "1 other profile" in done.stdout


def test_a_real_gpus_rows_fill_xprofs_pages(any_job):
    """The recording is given to a process of ours, by its pid and its time."""
    if not RECORDINGS.exists():
        pytest.skip(f"{RECORDINGS} is absent; the recordings are not part of this repository")
    trace = json.loads(gzip.decompress((RECORDINGS / "nccl_data.json.gz").read_bytes()))
    events = [
        event for event in trace["traceEvents"] if event["ph"] == "X" and event["cat"] != "Trace"
    ]
    alone(any_job, "kernels")
    any_job.prof("merge", "--format", "sqlite", "-o", "run.sqlite")
    database = sqlite3.connect(any_job.folder / "run.sqlite")
    ((pid, start_s),) = database.execute("SELECT pid, start_unix_s FROM ranks, run")
    trace["baseTimeNanoseconds"] = int(1e9 * start_s - 1000 * min(event["ts"] for event in events))
    for event in events:
        if event["cat"] in ("cpu_op", "user_annotation", "cuda_runtime"):
            event["pid"] = pid
    (any_job.folder / "trace.json").write_text(json.dumps(trace))

    timeline = any_job.timeline("--with", "trace.json")
    kernels = [event for event in events if event["cat"] == "kernel"]
    listed = Counter()
    for row in timeline.kernel_stats():
        listed[row["kernel_name"]] += row["occurrences"]
    assert listed.total() == len(kernels) + 20
    arrows = [(call, work) for call, work in timeline.launches() if "PyTorch" in work.plane]
    assert len(arrows) == sum(e["cat"] in ("kernel", "gpu_memcpy", "gpu_memset") for e in events)
    assert all(call.args["correlation"] == work.args["correlation"] for call, work in arrows)

    # Kineto notes each kernel's op by an id, which prof does not use.
    ops = {e["args"]["External id"]: e["name"] for e in events if e["cat"] == "cpu_op"}
    wanted = sum(ops.get(k["args"]["External id"]) == "aten::cudnn_convolution" for k in kernels)
    found = Counter(
        work.args["ranges"].split(" > ")[-1] for _, work in arrows if "kernel_details" in work.args
    )
    assert found["aten::cudnn_convolution"] == wanted > 0
    rows = table_rows(tool_data(timeline.path, "framework_op_stats")[0])
    assert "aten.cudnn_convolution" in {r["type"] for r in rows if r["host_or_device"] == "Device"}
