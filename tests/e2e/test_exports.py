"""The other formats of `prof merge`, each in its real reader."""

import re
import sqlite3
from collections import Counter, defaultdict

import pandas
import pytest
from harness import ROOT, by_name, counts, matrix, simulate, with_doubles
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from timeline import SAMPLED_ROW

PROGRAMS = [
    ("messages", "forms"),
    ("messages", "wildcards"),
    ("collectives", "communicators"),
    ("ranges", "forms"),
]
each_program = pytest.mark.parametrize("program", PROGRAMS, ids="-".join)


def launch(job, program):
    job.launch(2 if program[1] == "forms" else 4, *program)
    return job.report()


def export(job, form, *options):
    return job.folder / job.prof("merge", "--format", form, *options).stdout.split()[-1]


class Perfetto:
    """Slices as (track, name, begin, end, arguments), checked to nest and to be defined."""

    def __init__(self, path):
        trace = Trace.FromString(path.read_bytes())
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size
        self.tracks, self.slices, self.counters = {}, [], defaultdict(list)
        self.flows = defaultdict(dict)
        self.texts, self.open, self.now = defaultdict(dict), defaultdict(list), Counter()
        for packet in trace.packet:
            for table, entries in packet.interned_data.ListFields():
                self.texts[table.name] |= {entry.iid: entry.ListFields()[1][1] for entry in entries}
            if packet.HasField("track_descriptor"):
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            elif packet.HasField("track_event"):
                self.add(packet.timestamp, packet.track_event)
        assert not any(self.open.values())

    def add(self, ns, event):
        track = self.tracks[event.track_uuid]
        assert ns >= self.now[track.uuid] and self.tracks[track.parent_uuid].name
        self.now[track.uuid] = ns
        if event.type == TrackEvent.TYPE_COUNTER:
            self.counters[track.name, track.counter.unit_name].append(event.double_counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            name, begin, arguments = self.open[track.uuid].pop()
            self.slices.append((track.name, name, begin, ns, arguments))
        else:
            arguments = {
                self.texts["debug_annotation_names"][a.name_iid]: a for a in event.debug_annotations
            }
            self.open[track.uuid].append((self.texts["event_names"][event.name_iid], ns, arguments))
            for end, ids in ("from", event.flow_ids), ("to", event.terminating_flow_ids):
                for flow in ids:
                    self.flows[flow][end] = ns


def test_perfetto_has_the_calls_flows_and_counters(any_job):
    report = launch(any_job, ("messages", "wildcards"))
    trace = Perfetto(export(any_job, "perfetto"))
    calls = Counter()
    slices = [own for own in trace.slices if not SAMPLED_ROW.search(own[0])]
    for _, name, _, _, arguments in slices:
        calls[name] += arguments["calls"].uint_value if "calls" in arguments else 1
    assert counts(report).items() <= calls.items()
    assert len(trace.flows) == report["messages"]["matched"]
    assert all(flow["from"] <= flow["to"] for flow in trace.flows.values())
    assert max(trace.counters["memory of rank 3", "MiB"]) > 1
    sends = [arguments for _, name, _, _, arguments in slices if name == "MPI_Send"]
    assert {send["peer"].uint_value for send in sends} == {0}
    assert (
        b"messages.c"
        in trace.texts["debug_annotation_string_values"][sends[0]["source"].string_value_iid]
    )


def test_perfetto_has_more_steps_than_xprof_shows(any_job):
    simulate(any_job, 2, 10_050)
    assert "XProf" in any_job.prof("merge").stderr
    done = any_job.prof("merge", "--format", "perfetto")
    slices = Perfetto(any_job.folder / done.stdout.split()[-1]).slices
    steps = sum(track == "Steps" for track, *_ in slices)
    assert done.stderr == "" and steps == any_job.report()["steps"]["count"] > 10_000


def otf2_records(job, anchor):
    done = job.run("otf2-print", "--warnings-as-errors", "--show-all", anchor)
    assert done.stderr == "" and "INVALID" not in done.stdout
    return re.findall(
        r"^([A-Z_]+) +(\d+) +(\d+) *(.*)$", done.stdout.partition("=== Events")[2], re.M
    )


def entered(records):
    return Counter(re.search('"(.*)"', text)[1] for kind, _, _, text in records if kind == "ENTER")


@each_program
def test_otf2_print_gives_no_warning(any_job, program):
    report = launch(any_job, program)
    export(any_job, "otf2")
    records = otf2_records(any_job, export(any_job, "otf2"))
    kinds, names = Counter(kind for kind, *_ in records), entered(records)
    assert (
        kinds["ENTER"] == kinds["LEAVE"]
        and kinds["MPI_COLLECTIVE_BEGIN"] == kinds["MPI_COLLECTIVE_END"]
    )
    for name, count in counts(report).items():
        assert names[name] == count or name.startswith(("MPI_Test", "MPI_Iprobe", "MPI_Request"))
    assert names["step"] == by_name(report["regions"]).get("step", 0)
    sent, received = Counter(), Counter()
    for kind, location, _, text in records:
        if kind in ("MPI_SEND", "MPI_ISEND"):
            sent[int(location), int(text.split()[1])] += 1
        elif kind in ("MPI_RECV", "MPI_IRECV"):
            received[int(text.split()[1]), int(location)] += 1
    assert sent == received == {pair: count for pair, (count, _) in matrix(report).items()}


def test_otf2_has_each_start_of_a_persistent_collective(any_job):
    any_job.launch(2, "mpi4", "requests")
    records = otf2_records(any_job, export(any_job, "otf2"))
    ends = [text for kind, _, _, text in records if kind == "NON_BLOCKING_COLLECTIVE_COMPLETE"]
    assert (
        len(ends) == Counter(kind for kind, *_ in records)["NON_BLOCKING_COLLECTIVE_REQUEST"] == 4
    )
    assert all("ALLREDUCE" in text and "Sent: 20, Received: 20" in text for text in ends)


@each_program
def test_sqlite_agrees_with_the_report(any_job, program):
    report = launch(any_job, program)
    database = sqlite3.connect(export(any_job, "sqlite"))

    def rows(query):
        return database.execute(query).fetchall()

    assert rows("PRAGMA integrity_check") == [("ok",)] and rows("PRAGMA user_version") == [(1,)]
    assert dict(rows("SELECT name, sum(count) FROM calls GROUP BY name")) == counts(report)
    times = dict(rows("SELECT name, sum(time_s) FROM calls GROUP BY name"))
    assert times == pytest.approx(by_name(report["calls"], "time_s"))
    cells = rows("SELECT sender, receiver, count(*), sum(bytes) FROM messages GROUP BY 1, 2")
    assert {cell[:2]: cell[2:] for cell in cells} == matrix(report)
    assert rows("SELECT count(*) FROM waits") == [(sum(wait["count"] for wait in report["waits"]),)]
    assert rows("SELECT count(*) FROM ranges WHERE NOT is_mark") == [
        (sum(by_name(report["regions"]).values()),)
    ]
    assert rows("SELECT count(DISTINCT rank) FROM samples") == [(report["run"]["ranks"],)]


def test_gpu_work_is_in_every_format_and_the_manuals_queries_run(any_job):
    any_job.launch(2, "gpu", "mpi", "halo", env=with_doubles())
    kernels = by_name(any_job.report()["gpu"]["kernels"])
    assert kernels.items() <= entered(otf2_records(any_job, export(any_job, "otf2"))).items()
    slices = Perfetto(export(any_job, "perfetto")).slices
    assert (
        kernels.items() <= Counter(name for track, name, *_ in slices if "Stream" in track).items()
    )
    path = export(any_job, "sqlite", "-o", "run.sqlite")
    frame = pandas.read_sql("SELECT * FROM kernels WHERE kind = 'kernel'", sqlite3.connect(path))
    assert frame.groupby("name").size().to_dict() == kernels
    manual = (ROOT / "docs/reference/exports.md").read_text()
    queries = re.findall(r'^sqlite3 run.sqlite "(.*?)"', manual, re.M | re.S)
    assert queries and all(any_job.run("sqlite3", path, query).stdout for query in queries)
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1].replace("run.sqlite", str(path)), {})


def test_a_selection_and_a_killed_rank(any_job):
    any_job.launch(2, "solver", "fail", status=None)
    names = entered(otf2_records(any_job, export(any_job, "otf2", "--ranks", "1")))
    assert {name: n for name, n in names.items() if not name.endswith(")")} == {"MPI_Init": 1}
    database = sqlite3.connect(export(any_job, "sqlite", "--ranks", "1"))
    assert database.execute("SELECT DISTINCT rank FROM calls").fetchall() == [(1,)]
    assert database.execute("SELECT complete FROM run").fetchall() == [(0,)]
    assert "did not finish" in str(database.execute("SELECT text FROM warnings").fetchall())
    assert (
        "for the formats"
        in any_job.prof("merge", "--format", "otf2", "--max-events", 500, status=2).stderr
    )
    assert (
        "window" in any_job.prof("merge", "--format", "sqlite", "--window", "900:", status=1).stderr
    )
    (any_job.folder / "traces.otf2").write_text("Score-P")
    assert (
        "did not write it" in any_job.prof("merge", "--format", "otf2", "-o", ".", status=1).stderr
    )
