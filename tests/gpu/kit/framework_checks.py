"""The checks of PyTorch, JAX and CuPy, each of which is skipped where it is not installed."""

from rig import NEWEST_CUPTI, Skipped, by_name, check


def count_of(report, part):
    return sum(kernel["count"] for kernel in report["gpu"]["kernels"] if part in kernel["name"])


def expect_launches(rig, env=None):
    told = rig.script("torch_launches.py", env=env)
    report = rig.whole_report()
    rig.expect("kernels of sin", count_of(report, "sin_kernel"), 1000)
    (threads,) = rig.query("SELECT DISTINCT thread FROM cuda_calls")
    rig.expect("threads that made calls", len(threads), lambda n: n >= 2)
    rig.expect("threads that are not the process's", sorted({*threads} - {*told["threads"]}), [])
    rig.figures["calls"] = by_name(report["gpu"]["calls"])
    return told


@check(60)
def torch_launches(rig):
    expect_launches(rig)


@check(40)
def torch_with_newest_cupti(rig):
    told = expect_launches(rig, {"LD_PRELOAD": NEWEST_CUPTI})
    rig.expect("CUPTI", told["cuptis"], [str(NEWEST_CUPTI)])


@check(40)
def torch_training(rig):
    rig.expect("the loss fell", rig.script("torch_training.py")["learns"], True)
    report = rig.whole_report()
    names = [kernel["name"] for kernel in report["gpu"]["kernels"]]
    rig.expect("kinds of kernel", len(names), lambda n: n >= 10)
    rig.expect("mangled names", [name[:80] for name in names if name.startswith("_Z")], [])
    rig.figures["GPU"] = report["gpu"]["devices"]
    rig.expect_timeline("cudaLaunchKernel", "kernel_details", "tf_op")


@check(40)
def torch_ranges(rig):
    rig.script("torch_ranges.py")
    launched = by_name(rig.report()["gpu"]["ranges"])
    wanted = {"outer": 30, "inner": 10, "on another thread": 5}
    rig.expect("kernels in each range", {name: launched.get(name) for name in wanted}, wanted)
    rig.expect_timeline("outer/inner:")
    # In a rehearsal the latest run is not the script's.
    if not rig.doubles:
        rig.expect_timeline("rank 0 PyTorch, ", "aten.cos_:", options=["--with", "trace.json"])


@check(60)
def torch_graph(rig):
    told = rig.script("torch_graph.py", ranks=2)
    nccl = rig.whole_report()["nccl"] or {"operations": []}
    timed = {
        row["max_bytes"]: row["timed_count"]
        for row in nccl["operations"]
        if row["name"] == "AllReduce"
    }
    rig.expect("DDP's timed all-reduces", timed.get(told["gradient_bytes"]), told["steps"])
    rig.expect("those of the second group", timed.get(told["loss_bytes"]), told["steps"])
    rig.expect("unmatched", nccl.get("unmatched"), 0)


@check(60)
def torch_ddp(rig):
    steps = rig.script("torch_ddp.py", ranks=2)["steps"]
    report = rig.whole_report()
    rig.expect("DDP's all-reduces", by_name(report["calls"]).get("nccl:all_reduce"), 2 * steps)
    places = {own["where"].split(":")[0] for own in report.get("group_calls", [])}
    rig.expect("the files of their lines", sorted(places), ["torch_ddp.py"])
    rig.expect("steps", report["steps"]["count"], steps)
    phases = {"forward pass", "backward pass", "optimizer step"}
    launched = set(by_name(report["gpu"]["ranges"]))
    rig.expect("phases with no kernel", sorted(phases - launched), [])
    late = [own["ranks"] for own in report["findings"] if own.get("cause") == "data_loading"]
    rig.expect("the ranks that wait for data", late, [[1]])


@check(30)
def torch_symmetric_memory(rig):
    if why := rig.script("torch_symmetric_memory.py").get("unsupported"):
        raise Skipped(why)
    kernels = rig.whole_report()["gpu"]["kernels"]
    barriers = [kernel for kernel in kernels if "barrier_kernel" in kernel["name"]]
    libraries = {kernel.get("communication") for kernel in barriers}
    rig.expect("whose communication the barriers are", sorted(libraries, key=str), ["PyTorch"])


@check(50)
def torch_profiler(rig):
    bare, traced = (rig.script("torch_profiler.py", options=options) for options in (None, []))
    rig.expect("kernels in each bare profile", bare["kernels"], [120, 120])
    rig.expect("kernels in each under libprof", traced["kernels"], bare["kernels"])
    report = rig.report()
    rig.expect(
        "gaps that end", [gap["to_s"] is not None for gap in report["gpu"]["gaps"]], [True, True]
    )
    rig.expect("kernels outside the profiles", count_of(report, "cos_kernel"), 300)
    rig.expect_no_start_before_launch()
    rig.expect("records with no time", report["gpu"]["untimed_records"], 0)


@check(60)
def jax_profiler(rig):
    bare, traced = (rig.script("jax_profiler.py", options=options) for options in (None, []))
    rig.expect("events with an op, bare", bare["with_op"], lambda n: n >= 10)
    rig.expect("events with an op, under libprof", traced["with_op"], bare["with_op"])
    rig.expect("result", traced["result"], bare["result"])
    report = rig.report()
    rig.expect("gaps that end", [gap["to_s"] is not None for gap in report["gpu"]["gaps"]], [True])
    ended_s = max((gap["to_s"] or 0 for gap in report["gpu"]["gaps"]), default=0)
    ((later,),) = rig.query(f"SELECT count(*) FROM kernels WHERE begin_s > {ended_s}")
    rig.expect("kernels and copies after the profile", later, lambda n: n >= 10)


@check(30)
def cupy_pool(rig):
    rig.script("cupy_pool.py")
    rig.expect("kernels of sin", count_of(rig.whole_report(), "cupy_sin"), 50)
    device = rig.read("memory")["ranks"][0]["device"]
    rig.expect(
        "no verdict on its pool", device.get("leak_unavailable", ""), lambda why: "CuPy" in why
    )
