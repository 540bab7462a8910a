// A run in other tools' formats. Each replaces what is at `path` once the new one is whole, and
// throws an Error if it cannot.
#pragma once

#include "merge/api/session.h"
#include "merge/model/selection.h"

namespace libprof {

struct Exported {
  uint64_t events = 0;
  std::vector<std::string> warnings;
};

// These hold every event of the selection. OTF2's path is a folder. They run in one process.
Exported WriteSqlite(Session& session, const Selection& selection,
                     const std::filesystem::path& path);
Exported WriteOtf2(Session& session, const Selection& selection, const std::filesystem::path& path);

}  // namespace libprof
