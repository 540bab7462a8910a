// A run as tables, for SQLite and for Python. docs/reference/exports.md describes them.
#pragma once

#include "merge/export/exports.h"
#include "merge/export/table_sink.h"

namespace libprof {

// It makes only the passes that the sink's tables need, in one process.
Exported WriteTables(Session& session, const Selection& selection, TableSink& sink);

}  // namespace libprof
