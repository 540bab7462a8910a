"""What the frameworks' hooks share. It runs inside the program, in one namespace with them.

Nothing here may change what the program computes, raises or imports. `native` has:

    warn(topic, message)        prints once in the job
    has_trace()                 whether this process has started one
    join(rank, size, meeting)   starts it as that rank of those that meet at that address
    begin_phase(name)           opens a range, and returns the id for end_phase
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

native: Any = globals()["native"]


def is_of_signal_handler(error: Exception) -> bool:
    """Python runs the program's handlers within any code, and gives them the interrupted frame."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        caller, entry = entry.tb_frame, entry.tb_next
        for value in entry.tb_frame.f_locals.values():
            if any(one is caller for one in (value if type(value) is tuple else (value,))):
                return True
    return False


def attempt(hook: Callable[..., Any], *arguments: Any) -> Any:
    """Runs one of our hooks. Its failure is a warning, and gives None."""
    try:
        return hook(*arguments)
    except Exception as error:
        if is_of_signal_handler(error):
            raise
        text = ascii(f"{type(error).__name__}: {error}")[1:200].rstrip("'\"")
        native.warn(
            "hooks",
            f"part of this framework is not traced, since libprof's hook {hook.__name__} does not "
            f"fit its release ({text}). The program runs as it would without libprof.",
        )
        return None


class ImportWatcher:
    """A finder that finds nothing itself. It leaves sys.meta_path once its module has run."""

    def __init__(self, name: str, hook: Callable[[Any], None]) -> None:
        self.name = name
        self.hook = hook
        self.is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name or self.is_asking:
            return None
        self.is_asking = True
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (one.find_spec(name, path, target) for one in finders)), None)
        finally:
            self.is_asking = False
        if spec is not None:
            attempt(self.follow, spec.loader)
        return spec

    def follow(self, loader: Any) -> None:
        execute = loader.exec_module

        # A loader may serve other modules too, as that of a frozen program does.
        def exec_module(module: Any) -> None:
            execute(module)
            if module.__name__ != self.name or self not in sys.meta_path:
                return
            loader.exec_module = execute
            # Another thread may be going through the list, and must not miss a finder.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            attempt(self.hook, module)

        loader.exec_module = exec_module


def after_import(name: str, hook: Callable[[Any], None]) -> None:
    """Calls `hook` with a module that the program has yet to import, if it does."""
    sys.meta_path.insert(0, ImportWatcher(name, hook))
