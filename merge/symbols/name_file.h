// names.json, by which the names that were once resolved stay with a run.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "merge/symbols/source.h"

namespace libprof {

// Frames, with no Source::address, by a hash that identifies their module and by their offset in
// it.
using StoredNames = std::map<std::pair<uint64_t, uint64_t>, std::vector<Source>>;

// Empty if there is no file or, with a warning, if it is damaged. Throws an Error if it is of a
// newer format.
StoredNames LoadNames(const std::filesystem::path& run_folder, std::vector<std::string>& warnings);

// Does nothing where the folder cannot be written to: the names are then resolved again each time.
void SaveNames(const std::filesystem::path& run_folder, const StoredNames& names);

}  // namespace libprof
