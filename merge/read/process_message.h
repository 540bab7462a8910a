// Finds out whose trace a file is.
#pragma once

#include <filesystem>
#include <optional>

#include "merge/read/frame_scanner.h"
#include "proto/messages.h"

namespace libprof {

struct TraceStart {
  ProcessInfo process;
  bool damaged_header = false;
};

// From its first frame or, if that is damaged, from its ending or from `spare`, which is the
// message in its heartbeat. Throws an Error.
TraceStart ReadStartOfTrace(const std::filesystem::path& path, const File& file,
                            std::string_view spare);

// Nothing if that fails.
std::optional<ProcessInfo> PeekProcess(const std::filesystem::path& path);

}  // namespace libprof
