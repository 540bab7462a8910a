"""Learns from PyTorch what its C++ does not tell: who is in each group, and when it compiles."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from common import after_import, attempt, native


def meeting_place(store: Any) -> str:
    """Where the ranks met. It tells their job from others."""
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    if hasattr(store, "port"):
        return f"{store.host}:{store.port}"
    return ascii(getattr(store, "path", ""))


def add_group(c10d: Any, name: str, group: Any) -> None:
    is_default = not c10d.is_initialized()
    rank, size = group.rank(), group.size()
    if is_default and not native.join(rank, size, meeting_place(group.get_group_store())):
        return
    if is_default:
        native.start_world(rank, size)
    # The calls of the MPI backend are traced as MPI's, and several devices may share a backend.
    seen = {"mpi"}
    for device in group._device_types if fits and native.has_trace() else ():
        # `native.add_group` takes the backend that was asked for last.
        backend = group._get_backend(device)
        if backend.name() in seen:
            continue
        seen.add(backend.name())
        members = getattr(getattr(backend, "options", None), "global_ranks_in_group", [])
        is_hooked = native.add_group(
            "nccl" if backend.name().startswith("nccl") else backend.name(),
            name,
            group.group_desc,
            rank,
            size,
            is_default,
            "".join(f"{member} " for member in members),
        )
        if not is_hooked:
            raise LookupError(f"the backend {backend.name()} cannot be hooked")


def watch_groups(c10d: Any) -> None:
    register = c10d._register_process_group
    unregister_all = c10d._unregister_all_process_groups

    def _register_process_group(name: str, group: Any) -> None:
        register(name, group)
        attempt(add_group, c10d, name, group)

    def _unregister_all_process_groups() -> None:
        unregister_all()
        native.end_world()

    c10d._register_process_group = _register_process_group
    c10d._unregister_all_process_groups = _unregister_all_process_groups


def watch_compiler(callback: Any) -> None:
    """The handler's own lists are not used, since `torch._dynamo.reset` empties them."""
    handler = callback.callback_handler
    start, end = handler.run_start_callbacks, handler.run_end_callbacks

    def run_start_callbacks(*arguments: Any) -> None:
        native.begin_compiling()
        start(*arguments)

    def run_end_callbacks(*arguments: Any) -> None:
        native.end_compiling()
        end(*arguments)

    handler.run_start_callbacks = run_start_callbacks
    handler.run_end_callbacks = run_end_callbacks


def watch_safetensors(module: Any) -> None:
    """Hugging Face's libraries save their weights with this, and not with `torch.save`."""
    serialize = module.serialize_file

    def serialize_file(*arguments: Any, **keywords: Any) -> Any:
        native.begin_saving()
        try:
            return serialize(*arguments, **keywords)
        finally:
            native.end_saving()

    module.serialize_file = serialize_file


torch = sys.modules["torch"]
fits = native.hook(str(torch.__version__), os.fsencode(os.path.dirname(torch.__file__ or "")))
after_import("torch.distributed.distributed_c10d", watch_groups)
if fits:
    after_import("torch._dynamo.callback", watch_compiler)
    after_import("safetensors.torch", watch_safetensors)
