"""A merged file, as the real XProf reads it."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

from xprof.convert import raw_to_tool_data

MEMORY_ROWS = ("_counters_", "memory profile")


def tool_data(path, tool, **params):
    data, _ = raw_to_tool_data.xspace_to_tool_data([str(path)], tool, params)
    assert data is not None, f"XProf's {tool} refused {path}"
    return json.loads(data)


def row_names(events):
    """By plane and row id, in the order shown."""

    def described(kind, key):
        return {(e["pid"], e["tid"]): e["args"][key] for e in events if e.get("name") == kind}

    order = described("thread_sort_index", "sort_index")
    names = described("thread_name", "name")
    return {row: names[row] for row in sorted(names, key=lambda row: (row[0], order[row]))}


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
        # Only this form of the viewer's data has the arguments of every event.
        raw = tool_data(path, "trace_viewer")["traceEvents"]
        rows = row_names(raw)
        self.rows = [row for row in rows.values() if row not in MEMORY_ROWS]
        planes = {e["pid"]: e["args"]["name"] for e in raw if e.get("name") == "process_name"}
        self.planes = list(planes.values())
        # XProf adds rows of its own.
        named = {key: re.search(r"rank (\d+)", row) for key, row in rows.items()}
        ranks = {key: int(match[1]) if match else -1 for key, match in named.items()}
        self.events = [
            Event(
                e["name"],
                rows[e["pid"], e["tid"]],
                ranks[e["pid"], e["tid"]],
                e["ts"],
                e["ts"] + e["dur"],
                {k: int(v) if v.isdigit() else v for k, v in e.get("args", {}).items()},
                planes[e["pid"]],
            )
            for e in raw
            if e.get("ph") == "X" and rows[e["pid"], e["tid"]] not in MEMORY_ROWS
        ]
        self.events.sort(key=lambda event: (event.rank, event.begin_us, -event.end_us))

    def find(self, name, rank=None):
        return [e for e in self.events if e.name == name and rank in (None, e.rank)]

    def parent(self, mark):
        """The innermost MPI call around a mark."""
        middle = (mark.begin_us + mark.end_us) / 2
        calls = [e for e in self.events if e.row == mark.row and e.name.startswith("MPI_")]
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
