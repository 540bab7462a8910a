"""Known answers for collectives and communicators. programs/collectives.c gives the scenarios."""

from collections import defaultdict

from harness import assert_whole

# Bytes given and taken by ranks 0, 1 and 2, with rank 1 as the root.
VOLUMES = {
    "MPI_Barrier": [(0, 0)] * 3,
    "MPI_Bcast": [(0, 8), (8, 0), (0, 8)],
    "MPI_Reduce": [(8, 0), (8, 8), (8, 0)],
    "MPI_Allreduce": [(8, 8)] * 3,
    "MPI_Scan": [(8, 8)] * 3,
    "MPI_Exscan": [(8, 0), (8, 8), (8, 8)],
    "MPI_Reduce_scatter_block": [(24, 8)] * 3,
    "MPI_Reduce_scatter": [(24, 4), (24, 8), (24, 12)],
    "MPI_Gather": [(8, 0), (8, 24), (8, 0)],
    "MPI_Gatherv": [(4, 0), (8, 24), (12, 0)],
    "MPI_Scatter": [(0, 8), (24, 8), (0, 8)],
    "MPI_Scatterv": [(0, 4), (24, 8), (0, 12)],
    "MPI_Allgather": [(8, 24)] * 3,
    "MPI_Allgatherv": [(4, 24), (8, 24), (12, 24)],
    "MPI_Alltoall": [(24, 24)] * 3,
    "MPI_Alltoallv": [(24, 12), (24, 24), (24, 36)],
    "MPI_Alltoallw": [(17, 3), (17, 12), (17, 36)],
}


def volumes(timeline):
    found = defaultdict(list)
    for event in timeline.events:
        if "received_bytes" in event.args:
            found[event.name].append(event.get("bytes", "received_bytes"))
    return found


def test_every_blocking_collective(job):
    job.launch_unchanged(3, "collectives", "plain")
    assert_whole(job.report(), 0)
    timeline = job.timeline()
    assert volumes(timeline) == VOLUMES
    rooted = {event.name for event in timeline.events if event.args.get("root") == 1}
    assert rooted == {
        f"MPI_{name}" for name in ("Bcast", "Reduce", "Gather", "Gatherv", "Scatter", "Scatterv")
    }


def test_in_place_with_null_and_junk_arguments(job):
    job.launch_unchanged(3, "collectives", "in-place")
    found = volumes(job.timeline())
    assert found.pop("MPI_Alltoallv") == found.pop("MPI_Alltoallw") == [(24, 24)] * 3
    assert len(found) == 8
    assert found == {name: VOLUMES[name] for name in found}


def test_every_way_to_make_a_communicator(job):
    job.launch(4, "collectives", "communicators")
    expected = {
        (1, 0, 3, "4 ranks, from MPI_Comm_dup"),
        (2, 0, 3, "4 ranks, from MPI_Comm_dup_with_info"),
        (3, 0, 3, "4 ranks, from MPI_Comm_idup"),
        (4, 2, 0, "2 ranks, from MPI_Comm_split"),
        (4, 3, 1, "2 ranks, from MPI_Comm_split"),
        (5, 1, 3, "3 ranks, from MPI_Comm_split"),
        (6, 3, 0, "4 ranks, from MPI_Comm_split_type"),
        (7, 2, 1, "2 ranks, from MPI_Comm_create"),
        (8, 2, 1, "2 ranks, from MPI_Comm_create_group"),
        (9, 0, 3, "4 ranks, from MPI_Cart_create"),
        (10, 0, 1, "2 ranks, from MPI_Cart_sub"),
        (10, 2, 3, "2 ranks, from MPI_Cart_sub"),
        (11, 0, 1, "2 ranks, from MPI_Graph_create"),
        (12, 0, 3, "4 ranks, from MPI_Dist_graph_create"),
        (13, 0, 3, "4 ranks, from MPI_Dist_graph_create_adjacent"),
    }
    assert_whole(job.report(), len(expected))
    arrows = job.timeline().arrows()
    assert {
        (send.args["bytes"], send.rank, receive.rank, send.args["communicator"][10:-1])
        for send, receive in arrows
    } == expected
    assert len({send.args["communicator"] for send, _ in arrows}) == len(expected)


def test_intercommunicators(job):
    job.launch(4, "collectives", "inter")
    assert_whole(job.report(), 2)
    timeline = job.timeline()
    assert [(send.rank, receive.rank) for send, receive in timeline.arrows()] == [(0, 3), (1, 0)]
    assert volumes(timeline) == {
        "MPI_Gather": [(0, 24), (8, 0), (8, 0), (8, 0)],
        "MPI_Bcast": [(0, 8), (0, 0), (8, 0), (0, 0)],
    }
    roots = [event.args["root"] for event in timeline.find("MPI_Bcast")]
    assert roots == [2, "MPI_PROC_NULL", 2, "MPI_PROC_NULL"]
