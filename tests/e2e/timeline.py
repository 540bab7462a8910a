"""A merged file, as the real XProf reads it."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

from xprof.convert import _pywrap_profiler_plugin, raw_to_tool_data
from xprof.protobuf import trace_events_old_pb2

MEMORY_ROWS = ("_counters_", "memory profile")
# In a file with no steps, XProf repeats each stream's kernels by op, on rows that it names so.
REPEATED_ROW = re.compile(r" - from #\d+$")
# What these hold differs from one launch to the next.
SAMPLED_ROW = re.compile(r" (functions|I/O)( |$)")


def tool_data(path, tool, **params):
    data, _ = raw_to_tool_data.xspace_to_tool_data([str(path)], tool, params)
    assert data is not None, f"XProf's {tool} refused {path}"
    return json.loads(data)


def viewer_trace(path):
    """The form of the viewer's data that has the arguments of every event. As JSON it is slow."""
    data, accepted = _pywrap_profiler_plugin.xspace_to_tools_data([str(path)], "trace_viewer", {})
    assert accepted, f"XProf's viewer refused {path}"
    return trace_events_old_pb2.Trace.FromString(data)


def table_rows(table):
    columns = [column["id"] for column in table["cols"]]
    return [dict(zip(columns, (cell["v"] for cell in row["c"]))) for row in table["rows"]]


@dataclass
class Event:
    name: str
    row: str
    rank: int
    begin_us: float
    end_us: float
    args: dict
    plane: str

    def get(self, *names):
        return tuple(self.args.get(name) for name in names)


class Timeline:
    def __init__(self, path):
        self.path = path
        trace = viewer_trace(path)
        planes = sorted(trace.devices.items())
        self.planes = [plane.name for _, plane in planes]
        places = {}
        for plane_id, plane in planes:
            for row_id, row in sorted(plane.resources.items()):
                if row.name not in MEMORY_ROWS and not REPEATED_ROW.search(row.name):
                    # XProf adds rows of its own.
                    named = re.search(r"rank (\d+)", row.name)
                    places[plane_id, row_id] = row.name, int(named[1]) if named else -1, plane.name
        self.rows = [row for row, _, _ in places.values() if not SAMPLED_ROW.search(row)]
        self.events = []
        self.sampled = []
        for e in trace.trace_events:
            if e.duration_ps and (place := places.get((e.device_id, e.resource_id))):
                row, rank, plane = place
                begin_us = e.timestamp_ps / 1e6
                end_us = begin_us + e.duration_ps / 1e6
                args = {k: int(v) if v.isdigit() else v for k, v in e.args.items()}
                events = self.sampled if SAMPLED_ROW.search(row) else self.events
                events.append(Event(e.name, row, rank, begin_us, end_us, args, plane))
        self.events.sort(key=lambda event: (event.rank, event.begin_us, -event.end_us))

    def find(self, name, rank=None):
        return [e for e in self.events if e.name == name and rank in (None, e.rank)]

    def parent(self, mark):
        """The innermost call around a mark."""
        middle = (mark.begin_us + mark.end_us) / 2
        calls = [
            e for e in self.events if e.row == mark.row and e.name.startswith(("MPI_", "gloo:"))
        ]
        return [call for call in calls if call.begin_us <= middle <= call.end_us][-1]

    def flows(self, of_launches):
        ends = defaultdict(dict)
        for event in self.events:
            if "flow" in event.args and ("launch" in event.args) == of_launches:
                flow, direction = divmod(event.args["flow"], 4)
                assert direction not in ends[flow]
                ends[flow][direction] = event
        return ends.values()

    def launches(self):
        """Pairs of a call and the work that its arrow leads to."""
        return [(pair[2], pair[1]) for pair in self.flows(of_launches=True) if 1 in pair]

    def arrows(self):
        """Pairs of a send and a receive. Each must run forwards between ends that agree."""
        pairs = [(pair[2], pair[1]) for pair in self.flows(of_launches=False)]
        for send, receive in pairs:
            assert send.end_us <= receive.begin_us + 1e-6
            assert (send.args["peer"], receive.args["peer"]) == (receive.rank, send.rank)
            assert send.get("tag", "communicator") == receive.get("tag", "communicator")
            truncated = receive.args["bytes"] < send.args["bytes"] and "note" in receive.args
            assert send.args["bytes"] == receive.args["bytes"] or truncated
        return pairs

    def op_stats(self):
        """By name: occurrences and total microseconds."""
        rows = table_rows(tool_data(self.path, "framework_op_stats")[0])
        return {row["operation"]: (row["occurrences"], row["total_time"]) for row in rows}

    def kernel_stats(self):
        return table_rows(tool_data(self.path, "kernel_stats"))
