#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

namespace libprof {

// Parses the `text` of a file that prof or its package has stored with a run. Throws an Error if
// its `format_version` is above `known_version`, and json's exceptions for damage.
nlohmann::json ParseStored(const std::filesystem::path& path, const std::string& text,
                           uint64_t known_version);

// Stores `document` as being of that format version. The file is replaced in one step. Throws an
// Error if it cannot be written.
void WriteStored(const std::filesystem::path& path, nlohmann::json document, uint64_t version);

}  // namespace libprof
