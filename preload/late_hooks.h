// Hooks the imports of every module, from when the process has a trace: those that are loaded then
// at once, and later ones a moment after the loader has finished with them, unless the
// address space is tight.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "preload/imports.h"

namespace libprof {

// One source's part in that.
struct HookProvider {
  struct Candidate {
    std::string module;  // Its path, which is empty for the program.
    std::string name;
    void* target;  // Null until a lazy import is first called.

    // Where it leads, or the loader would bind it to. Null if that is nowhere.
    void* Destination() const;
  };

  // It must not ask the loader anything.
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
