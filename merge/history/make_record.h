#pragma once

#include <functional>

#include "merge/history/record.h"
#include "merge/read/run.h"

namespace libprof {

// What a process knows of its run.
Record RecordOfProcess(const ProcessInfo& process);

// Analyses the run, unless it is still running. Its clocks must have been aligned.
Record MakeRecord(const Run& run, const std::function<void(double)>& on_progress = {});

}  // namespace libprof
