"""A merged file, as the real XProf reads it."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

from xprof.convert import raw_to_tool_data


def tool_data(path, tool, **params):
    data, _ = raw_to_tool_data.xspace_to_tool_data([str(path)], tool, params)
    assert data is not None, f"XProf's {tool} refused {path}"
    return json.loads(data)


def row_names(events):
    """By thread id, in the order shown."""
    order = {
        e["tid"]: e["args"]["sort_index"] for e in events if e.get("name") == "thread_sort_index"
    }
    names = {e["tid"]: e["args"]["name"] for e in events if e.get("name") == "thread_name"}
    return {tid: names[tid] for tid in sorted(names, key=order.get)}


@dataclass
class Event:
    name: str
    row: str
    rank: int
    begin_us: float
    end_us: float
    args: dict

    def get(self, *names):
        return tuple(self.args.get(name) for name in names)


class Timeline:
    def __init__(self, path):
        self.path = path
        # Only this form of the viewer's data has the arguments of every event.
        raw = tool_data(path, "trace_viewer")["traceEvents"]
        rows = row_names(raw)
        self.rows = list(rows.values())
        ranks = {tid: int(re.match(r"rank (\d+)", row)[1]) for tid, row in rows.items()}
        self.events = [
            Event(
                e["name"],
                rows[e["tid"]],
                ranks[e["tid"]],
                e["ts"],
                e["ts"] + e["dur"],
                {k: int(v) if v.isdigit() else v for k, v in e.get("args", {}).items()},
            )
            for e in raw
            if e.get("ph") == "X"
        ]
        self.events.sort(key=lambda event: (event.rank, event.begin_us, -event.end_us))

    def find(self, name, rank=None):
        return [e for e in self.events if e.name == name and rank in (None, e.rank)]

    def parent(self, mark):
        """The innermost MPI call around a mark."""
        middle = (mark.begin_us + mark.end_us) / 2
        calls = [e for e in self.events if e.row == mark.row and e.name.startswith("MPI_")]
        return [call for call in calls if call.begin_us <= middle <= call.end_us][-1]

    def arrows(self):
        """Pairs of a send and a receive. Each must run forwards between ends that agree."""
        ends = defaultdict(dict)
        for event in self.events:
            if "flow" in event.args:
                flow, direction = divmod(event.args["flow"], 4)
                assert direction not in ends[flow]
                ends[flow][direction] = event
        pairs = [(pair[2], pair[1]) for pair in ends.values()]
        for send, receive in pairs:
            assert send.end_us <= receive.begin_us + 1e-6
            assert (send.args["peer"], receive.args["peer"]) == (receive.rank, send.rank)
            assert send.get("tag", "communicator") == receive.get("tag", "communicator")
            truncated = receive.args["bytes"] < send.args["bytes"] and "note" in receive.args
            assert send.args["bytes"] == receive.args["bytes"] or truncated
        return pairs

    def op_stats(self):
        """By name: occurrences and total microseconds."""
        table = tool_data(self.path, "framework_op_stats")[0]
        columns = [column["id"] for column in table["cols"]]
        rows = [dict(zip(columns, (cell["v"] for cell in row["c"]))) for row in table["rows"]]
        return {row["operation"]: (row["occurrences"], row["total_time"]) for row in rows}
