#pragma once

#include "collector/monitor.h"

namespace libprof {

// A thread of this name tells a process's ancestors that it has a trace.
inline constexpr const char* kWatcherName = "libprof-watch";

// Starts the thread that does what no call of the program prompts: it keeps the heartbeat, writes
// the state out for other hosts, polls `monitor` unless it is null, calls `on_beat`, and opens and
// closes the window, after which it calls `on_window`. It runs until StopWatcher, and none
// of them must be destroyed before. If it cannot be started, that is warned of.
void StartWatcher(TraceFile& file, Monitor* monitor, void (*on_beat)(), void (*on_window)());

// At exit, so that a leak checker finds nothing of the thread.
void StopWatcher() noexcept;

}  // namespace libprof
