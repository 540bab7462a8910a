"""libprof in Python: read a run as pandas frames, and mark and narrow the trace of a script.

Importing it starts nothing, and loads neither pandas nor JAX. See docs/reference/python.md.
"""

from ._errors import Error, TraceWarning
from ._jax import Compilation, CompiledFunction, compile_jax
from ._region import Region, region
from ._run import Run, runs
from ._run import open as open
from ._trace import CurrentRun, current_run, pause, resume

# Without `open`, which `from libprof import *` would put over Python's own.
__all__ = [
    "Compilation",
    "CompiledFunction",
    "CurrentRun",
    "Error",
    "Region",
    "Run",
    "TraceWarning",
    "compile_jax",
    "current_run",
    "pause",
    "region",
    "resume",
    "runs",
]
