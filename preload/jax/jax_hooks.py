"""Learns from JAX a process's rank, its steps, when it compiles, and what its pools hold."""

from __future__ import annotations

import _thread
import atexit
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from common import after_import, attempt, native

# By thread: how deep it is in the compiler, whose stages nest, and the range of the outermost.
compiling: dict[int, tuple[int, int]] = {}
steps: dict[int, int] = {}  # By the id of the annotation.
has_looked_for_gpus = False


def watch_ranks(distributed: Any) -> None:
    def join(state: Any) -> None:
        native.join(state.process_id, state.num_processes, state.coordinator_address)

    start = distributed.State.initialize

    def initialize(self: Any, *arguments: Any, **keywords: Any) -> None:
        start(self, *arguments, **keywords)
        attempt(join, self)

    distributed.State.initialize = initialize


def counters_of(gpu: Any) -> tuple[int, ...] | None:
    """In the order that `native.report_pool` takes. One that the allocator lacks is -1."""
    stats = gpu.memory_stats()
    if not stats or "bytes_in_use" not in stats:
        return None
    keys = ("bytes_in_use", "pool_bytes", "peak_bytes_in_use", "bytes_limit")
    return (gpu.local_hardware_id, *(stats.get(key, -1) for key in keys))


def list_pools() -> list[tuple[int, ...]]:
    """It starts no backend, and keeps none: a program may clear them, to free their pools."""
    backends = list(sys.modules["jax._src.xla_bridge"]._backends.values())
    return list(filter(None, (counters_of(gpu) for one in backends for gpu in one.local_devices())))


def read_pools(refused_bytes: int = 0) -> None:
    # The error does not say which GPU it was, so the fullest is taken.
    for at, counters in enumerate(sorted(list_pools(), key=lambda pool: -pool[1])):
        native.report_pool(*counters, refused_bytes if at == 0 else 0)


def poll_pools() -> None:
    """The main thread runs this between two of the program's instructions."""
    attempt(read_pools)


def end_pools() -> None:
    """JAX tells of a refusal only by its exception, which is seen if it has ended the program."""
    native.poll_with(None)
    error = str(getattr(sys, "last_value", ""))
    refusal = re.search(r"RESOURCE_EXHAUSTED.*?allocate ([\d.]+) ?([KMGT]?)(?:i?B|bytes)", error)
    unit = 1024 ** " KMGT".index(refusal[2] or " ") if refusal else 0
    read_pools(int(float(refusal[1]) * unit) if refusal else 0)


def look_for_gpus() -> None:
    if list_pools():
        atexit.register(attempt, end_pools)
        native.poll_with(poll_pools)


def begin_stage(event: str, *_: Any, **__: Any) -> None:
    if event.startswith("/jax/core/compile/"):
        depth, phase = compiling.get(_thread.get_ident(), (0, 0))
        compiling[_thread.get_ident()] = depth + 1, phase or native.begin_phase("compilation")


def end_stage(event: str, *_: Any, **__: Any) -> None:
    global has_looked_for_gpus
    if not event.startswith("/jax/core/compile/") or _thread.get_ident() not in compiling:
        return
    depth, phase = compiling.pop(_thread.get_ident())
    if depth > 1:
        compiling[_thread.get_ident()] = depth - 1, phase
    else:
        native.end_phase(phase)
    if event.endswith("backend_compile_duration") and not has_looked_for_gpus:
        has_looked_for_gpus = True
        attempt(look_for_gpus)


def watch_compiler(monitoring: Any) -> None:
    monitoring.register_scalar_listener(begin_stage)
    monitoring.register_event_duration_secs_listener(end_stage)


def watch_steps(profiler: Any) -> None:
    annotation = profiler.StepTraceAnnotation
    enter, leave = annotation.__enter__, annotation.__exit__

    def __enter__(self: Any) -> Any:
        steps[id(self)] = native.begin_phase("training step")
        return enter(self)

    def __exit__(self: Any, *arguments: Any) -> Any:
        if id(self) in steps:
            native.end_phase(steps.pop(id(self)))
        return leave(self, *arguments)

    annotation.__enter__, annotation.__exit__ = __enter__, __exit__


native.name_release(str(getattr(sys.modules.get("jaxlib.version"), "__version__", "")))
after_import("jax._src.distributed", watch_ranks)
after_import("jax._src.monitoring", watch_compiler)
after_import("jax._src.profiler", watch_steps)
