"""Known answers for the rest of the API. See programs/whole_api.c, mpi4.c and spawn.c."""

import pytest
from harness import assert_whole, counts, matrix


def sizes(timeline):
    return [send.args["bytes"] for send, _ in timeline.arrows()]


def launch_mpi4(job, scenario):
    if "no MPI 4" in job.launch_unchanged(2, "mpi4", scenario).stdout:
        pytest.skip("this MPI lacks the functions; probing for them found none")


def test_persistent_requests(job):
    job.launch(2, "whole_api", "persistent")
    assert_whole(job.report(), 9)
    assert sizes(job.timeline()) == [4, 8, 12] * 3


def test_matched_probes(job):
    job.launch(2, "whole_api", "matched")
    assert_whole(job.report(), 3)
    timeline = job.timeline()
    receivers = [timeline.parent(receive).name for _, receive in timeline.arrows()]
    assert (sizes(timeline), receivers) == ([1, 2, 3], ["MPI_Mrecv", "MPI_Wait", "MPI_Recv"])


def test_a_cancelled_send_is_no_message(job):
    cancelled = int(job.launch(1, "whole_api", "cancel-send").stdout)
    assert cancelled or job.mpi != "mpich"
    assert_whole(job.report(), 2 - cancelled)
    assert sizes(job.timeline()) == [1, 2][cancelled:]


def test_neighbourhood_and_nonblocking_collectives_and_names(job):
    job.launch(3, "whole_api", "neighbours")
    timeline = job.timeline()

    def volumes(name):
        return [event.get("bytes", "received_bytes") for event in timeline.find(name)]

    assert volumes("MPI_Neighbor_allgather") == [(4, 8)] * 3
    assert volumes("MPI_Ineighbor_alltoall") == [(24, 0), (0, 12), (0, 12)]
    assert volumes("MPI_Iallreduce") == [(8, 8)] * 3
    assert volumes("MPI_Igatherv") == [(4, 0), (8, 0), (12, 24)]
    assert [wait.get("request", "bytes") for wait in timeline.find("MPI_Wait", 0)] == [
        (1, 24),
        (2, 8),
        (3, 4),
    ]
    assert {e.args["communicator"] for e in timeline.find("MPI_Neighbor_allgather")} == {"<ring>"}


def test_one_sided(job):
    if job.mpi == "intel":
        job.require_support(2, "whole_api", "one-sided")
    job.launch(2, "whole_api", "one-sided")
    assert_whole(job.report(), 0)
    on_window = [e for e in job.timeline().events if e.rank == 0 and e.args.get("window") == "halo"]
    assert [(e.name[4:], *e.get("peer", "bytes")) for e in on_window] == [
        ("Win_set_name", None, None),
        ("Win_fence", None, None),
        ("Put", 1, 8),
        ("Accumulate", 1, 12),
        ("Win_fence", None, None),
        ("Win_lock", 1, None),
        ("Get_accumulate", 1, 16),
        ("Fetch_and_op", 1, 4),
        ("Rget", 1, 20),
        ("Wait", 1, 20),
        ("Win_unlock", 1, None),
        ("Win_free", None, None),
    ]


def test_files_have_their_name_and_the_bytes_that_were_there(job):
    job.launch(2, "whole_api", "files")
    assert len(counts(job.report())) == 9, "none of MPI-IO's own calls"
    timeline = job.timeline()
    on_file = [e for e in timeline.events if e.rank == 1 and e.args.get("file") == "my data.bin"]
    assert [(e.name[4:], e.args.get("bytes")) for e in on_file] == [
        ("File_write_at_all", 32),
        ("File_iwrite_at", 8),
        ("Wait", 8),
        ("File_sync", None),
        ("File_read_at", 40),
        ("File_close", None),
    ]


def test_a_pause_causes_no_false_match(job):
    job.launch(2, "whole_api", "pause")
    report = job.report()
    assert (counts(report)["MPI_Send"], counts(report)["MPI_Recv"]) == (20, 20)
    assert (report["run"]["complete"], report["run"]["lost_events"]) == (True, 0)
    assert report["run"]["warnings"][0].startswith("MPI_Pcontrol left out 20 calls of ranks 0-1")
    assert sizes(job.timeline()) == [*range(1, 6), *range(21, 31)]


def test_large_counts(job):
    launch_mpi4(job, "large")
    timeline = job.timeline()
    assert (sizes(timeline), len(timeline.find("MPI_Send_c"))) == ([12], 1)
    assert [e.get("bytes", "received_bytes") for e in timeline.find("MPI_Allgatherv_c")] == [
        (4, 12),
        (8, 12),
    ]


def test_isendrecv_persistent_collectives_and_partitions(job):
    launch_mpi4(job, "requests")
    assert_whole(job.report(), 6)
    timeline = job.timeline()
    assert sorted(sizes(timeline)) == [4, 4, 8, 8, 24, 24]
    assert [e.args.get("received_bytes") for e in timeline.find("MPI_Start", 0)] == [
        20,
        20,
        None,
        None,
    ]


def test_a_program_that_uses_only_a_session(job):
    launch_mpi4(job, "session")
    report = job.report()
    assert_whole(report, 1)
    assert counts(report)["MPI_Session_init"] == counts(report)["MPI_Session_finalize"] == 2


def test_spawned_worlds_join_the_run(job):
    env = {"OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    if job.mpi != "openmpi":
        job.require_support(2, "spawn", env=env)
    job.launch(2, "spawn", env=env)
    assert len(job.runs()) == 1
    report = job.report()
    assert_whole(report, 4)
    assert matrix(report) == {(1, 3): (1, 4), (3, 0): (1, 8), (1, 4): (1, 4), (4, 0): (1, 8)}
    assert job.timeline().rows[3].endswith(", spawned rank 1)")
