// Hooks the imports of every module once the process has a trace. Modules that are already loaded
// are hooked at once. A later module is hooked a moment after the loader has finished with it,
// unless the address space is tight.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "preload/imports.h"

namespace libprof {

// What a source supplies to have some imports hooked.
struct HookProvider {
  struct Candidate {
    std::string module;  // Its path, which is empty for the program.
    std::string name;
    void* target;  // Null until a lazy import is first called.

    // Where it leads, or the loader would bind it to. Null if that is nowhere.
    void* Destination() const;
  };

  // Whether the source is interested in the import. It runs under the loader's lock, and so must
  // not call dlsym, dlopen or the like.
  bool (*wants)(const Import& import);
  // The wrapper for an import that it wants, or null. Never called by two threads at once.
  void* (*choose)(const Candidate& candidate);
};

// No fork may happen while `fork_mutex` is held, since a child would find the loader locked.
void StartLateHooks(std::vector<const HookProvider*> providers, std::mutex& fork_mutex);

// For the watcher. The work is done by a thread of its own, which may wait long for a load to end.
void PollLateHooks() noexcept;

// At exit, after the watcher has stopped.
void StopLateHooks() noexcept;

}  // namespace libprof
