// Finds runs and their files.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "proto/messages.h"

namespace libprof {

// In a log directory. It has a folder for each run that `prof merge` wrote in another format.
inline constexpr std::string_view kExportsFolder = "exports";

// The folders of the one launch that the RUN arguments mean. An argument is a run's folder or a log
// directory, and none is the default directory. The launch is that of the first folder named, or
// else the newest in the first directory. Throws an Error if an argument holds nothing of it.
std::vector<std::filesystem::path> LocateRun(const std::vector<std::filesystem::path>& arguments);

// Of any one trace in the folder.
std::optional<ProcessInfo> PeekRun(const std::filesystem::path& folder);

// The folders in a log directory's runs/.
std::vector<std::filesystem::path> RunFolders(const std::filesystem::path& log_directory);

// Why a rank could not start its trace, if one has said so.
std::error_code UnwrittenCause(const std::filesystem::path& run_folder);

// The log directory that holds a run. A run that was copied out of one serves as its own.
std::filesystem::path LogDirectoryOf(const std::filesystem::path& run_folder);

bool IsTraceName(const std::filesystem::path& path);

// Sorted by name. A run that is being pruned has none.
std::vector<std::filesystem::path> TraceFiles(const std::filesystem::path& run_folder);

// Of its traces and their segments.
uint64_t TraceBytes(const std::filesystem::path& run_folder);

}  // namespace libprof
