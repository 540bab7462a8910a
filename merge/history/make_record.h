#pragma once

#include <functional>

#include "merge/api/session.h"
#include "merge/history/record.h"
#include "merge/model/run.h"

namespace libprof {

// What a process knows of its run.
Record RecordOfProcess(const ProcessInfo& process);

// Analyses the run, unless it is still running.
Record MakeRecord(Session& session);

// For one that was stored by a release which gave figures for what it had not seen.
void UpdateEarlierRecord(Record& record);

}  // namespace libprof
