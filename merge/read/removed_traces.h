// Runs that have only their summary left, after `prof runs --prune` or the user removed the traces.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace libprof {

inline constexpr uint64_t kMaxSummaryBytes = uint64_t{64} << 20;

// It is in a run's folder from the first removal until the last. Meanwhile readers must take the
// traces that are still there as removed.
inline constexpr std::string_view kPruningFile = ".pruning";
bool IsBeingPruned(const std::filesystem::path& run_folder);

// When the run began, by its summary. Nothing if it has no summary that says so.
std::optional<uint64_t> StartInSummary(const std::filesystem::path& run_folder);

// Throws an Error that says what still works, if the folder is that of such a run.
void RefuseIfTracesRemoved(const std::filesystem::path& folder);

}  // namespace libprof
