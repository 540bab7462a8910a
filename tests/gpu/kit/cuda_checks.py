"""The checks that need only a driver, CUPTI and NCCL. The C++ programs hold the known answers."""

import re

from rig import KILLED, NEWEST_CUPTI, PROF, PROGRAMS, by_name, check

CUDA = "cuda_workloads"
SPIN, SLOW_SPIN = "spin(unsigned long)", "slow_spin(unsigned long)"
MIB = 1 << 20


def kernels_of(report):
    return by_name(report["gpu"]["kernels"])


def operations_of(report):
    """By function and size: how many there were, and how many of those have a kernel."""
    rows = (report["nccl"] or {}).get("operations", [])
    return {f"{row['name']} {row['max_bytes']}": [row["count"], row["timed_count"]] for row in rows}


@check(30)
def doctor(rig):
    text = rig.run(PROF, "doctor", "--gpu", env=rig.native(), status=None)
    cases = re.findall(r"^  (\S.*?)  +(\w+)  +(.*)", text.partition("GPU self-test")[2], re.M)
    if not rig.has_nccl():
        cases = [case for case in cases if case[0] != "NCCL"]
    rig.expect("cases", len(cases), 13 if rig.has_nccl() else 10)
    rig.expect("cases amiss", [f"{name}: {why}" for name, state, why in cases if state != "ok"], [])


def expect_basics(rig):
    report = rig.whole_report()
    rig.expect("kernels", kernels_of(report), {SPIN: 5, SLOW_SPIN: 6})
    times = by_name(report["gpu"]["kernels"], "time_s")
    rig.expect("time of 17 ms of kernels", sum(times.values()), lambda s: 0.017 <= s < 0.02)
    copied = {copy["direction"]: copy["bytes"] for copy in report["gpu"]["copies"]}
    wanted = {"host_to_device": MIB, "device_to_device": MIB // 2, "device_to_host": MIB // 4}
    rig.expect("copies", copied, wanted)


@check(20)
def basics(rig):
    rig.workload(CUDA, "basics")
    expect_basics(rig)


@check(20)
def light_mode(rig):
    rig.workload(CUDA, "basics", options=["--cuda", "kernels"])
    expect_basics(rig)


@check(20)
def newest_cupti(rig):
    rig.workload(CUDA, "basics", options=[] if rig.doubles else ["--cupti-library", NEWEST_CUPTI])
    expect_basics(rig)


@check(20)
def static_runtime(rig):
    told = rig.workload("runtime")
    if rig.doubles:
        rig.workload(CUDA, "basics")  # The real runtime does not start on the doubles.
    rig.expect("the program's result", told["total"], 107)
    rig.expect("kernels", kernels_of(rig.whole_report()), {"count(int*)": 7})
    rig.expect("peak in MiB", rig.read("memory")["ranks"][0]["device"]["peak_bytes"] / MIB, 1)


@check(20)
def halo(rig):
    rig.workload(CUDA, "halo", ranks=2)
    report = rig.whole_report()
    rig.expect("kernels", kernels_of(report), {SPIN: 60, SLOW_SPIN: 30})
    rig.expect("messages", report["messages"]["matched"], 60)
    # A host that stalls a rank adds a true finding, on the code outside the kernels.
    late = [
        [finding["ranks"], SLOW_SPIN in finding["text"]]
        for finding in report["findings"]
        if finding["kind"] == "late_rank" and "the kernel" in finding["text"]
    ]
    rig.expect("ranks late in a kernel, and whether it is the slow one", late, [[[1], True]])
    rig.expect_timeline(SLOW_SPIN, "MemcpyDToH", "MPI_Sendrecv_replace")


@check(15)
def nccl_to_self(rig):
    rig.workload("nccl_workloads", "eager", 0)
    rig.expect("operations", operations_of(rig.whole_report()), {"SendRecv 2048": [3, 3]})


@check(45)
def nccl_pair(rig):
    rig.workload("nccl_workloads", "graph", 50, ranks=2)
    report = rig.whole_report()
    wanted = {"AllReduce 16384": 50, "Broadcast 400": 3, "SendRecv 2048": 6, "AllReduce 64": 20}
    rig.expect("operations", operations_of(report), {key: [n, n] for key, n in wanted.items()})
    nccl = report["nccl"] or {}
    rig.expect("unmatched", nccl.get("unmatched"), 0)
    rig.expect("latest rank", [late["rank"] for late in nccl.get("last_to_arrive", [])][:1], [1])


@check(40)
def nccl_graphs(rig):
    """It holds two things that CUDA does not promise: the order of graphs' ids, and of nodes'."""
    rig.workload("nccl_workloads", "graphs", ranks=2)
    report = rig.whole_report()
    wanted = {f"AllReduce {size}": n for size, n in {4: 1, 64: 2, 256: 3, 1024: 4, 4096: 5}.items()}
    wanted["AllGather 8192"] = 6
    rig.expect("operations", operations_of(report), {key: [n, n] for key, n in wanted.items()})
    rig.expect("unmatched", (report["nccl"] or {}).get("unmatched"), 0)
    (order,) = rig.query(
        "SELECT operation FROM kernels WHERE rank = 0 AND communication = 'NCCL' ORDER BY begin_s"
    )
    rig.expect("the branches' order", order[8:18], 5 * ["ncclAllGather", "ncclAllReduce"])


@check(30)
def capture(rig):
    """tests/e2e/test_gpu_kit.py knows what each holds."""
    tool = PROGRAMS / "libcapture.so"
    env = {"CUDA_INJECTION64_PATH": tool, "NCCL_PROFILER_PLUGIN": tool}
    for name, ranks, *command in (
        ("basics", 1, CUDA, "basics"),
        ("nccl_to_self", 1, "nccl_workloads", "eager", 0),
        ("nccl_pair", 2, "nccl_workloads", "eager", 5),
    ):
        rig.workload(*command, ranks=ranks, options=None, env=env)
        for rank in range(ranks):
            path = (rig.folder / f"capture-{rank}.jsonl").rename(
                rig.folder / f"{name}-{rank}.jsonl"
            )
            rig.expect(
                f"buffers in {path.name}", path.read_text().count('"buffer"'), lambda n: n > 0
            )


@check(25)
def context_releases(rig):
    bare, traced = (rig.workload(CUDA, "retain", options=options) for options in (None, []))
    report = rig.whole_report()
    rig.expect("copies", [copy["count"] for copy in report["gpu"]["copies"]], [2 * 7 * 3000])
    rig.expect("kernels before the last release", kernels_of(report), {SPIN: 20})
    rig.figures |= {"bare": bare, "traced": traced}
    added_us = [told["retained_copy_us"] - told["copy_us"] for told in (bare, traced)]
    # A flush would add tens. On the doubles, tests count the flushes.
    if not rig.doubles:
        rig.expect("us added to a retain and release", added_us[1] - added_us[0], lambda us: us < 3)


@check(20)
def polls(rig):
    made = rig.workload(CUDA, "poll")["polls"]
    gpu = rig.whole_report()["gpu"]
    rig.expect("polls", by_name(gpu["calls"]).get("cuEventQuery"), made)
    rig.expect("waits", gpu["synchronisations"]["count"], 0)
    ((rows,),) = rig.query("SELECT count(*) FROM cuda_calls WHERE name = 'cuEventQuery'")
    rig.expect("records that they fold into", rows, lambda n: n < made / 100)


@check(15)
def memory(rig):
    rig.expect("the refused allocation's result", rig.workload(CUDA, "memory")["refusal"], 2)
    rig.whole_report()
    device = rig.read("memory")["ranks"][0]["device"]
    rig.expect("peak in MiB", device["peak_bytes"] / MIB, 64 + 32 + 2 + 16)
    rig.expect(
        "MiB held at the end", sorted(site["bytes"] / MIB for site in device["live"]), [2, 32]
    )
    rig.expect("failures", device["failures"], 1)


@check(20)
def kill(rig):
    ran_s = rig.workload(CUDA, "queue", status=KILLED)["ran_s"]
    lost_s = ran_s - kernels_of(rig.report()).get(SPIN, 0) / 100
    rig.expect("seconds of kernels lost", round(lost_s, 2), lambda s: 0 <= s < 0.5)


@check(20)
def hung_kernel(rig):
    rig.workload(CUDA, "hang", status=KILLED)
    rig.expect("kernels before it", kernels_of(rig.report()), {SPIN: 20})
    unfinished = rig.read("status")["ranks"][0]["gpu_work"]
    rig.expect("unfinished, with how many queued", by_name(unfinished, "queued"), {SLOW_SPIN: 3})


@check(15)
def pauses(rig):
    rig.workload(CUDA, "pauses")
    report = rig.whole_report()
    rig.expect("kernels", kernels_of(report), {SPIN: 12})
    reasons = [gap["reason"] for gap in report["gpu"]["gaps"]]
    rig.expect("gaps", reasons, ["cudaProfilerStop", "MPI_Pcontrol"])


@check(100)
def many_kernels(rig):
    told = rig.workload(
        CUDA, "soak", 200_000 if rig.doubles else 30_000_000, options=["--limit", "4M"]
    )
    rig.expect("kernels", kernels_of(rig.whole_report()), {SPIN: told["kernels"]})
    rig.expect("growth of GPU memory in MiB", told["grown_bytes"] / MIB, lambda mib: mib < 64)
    rig.expect_no_start_before_launch()
