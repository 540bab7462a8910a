#include "merge/base/stored_json.h"

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"

namespace libprof {

nlohmann::json ParseStored(const std::filesystem::path& path, const std::string& text,
                           uint64_t known_version) {
  nlohmann::json document = nlohmann::json::parse(text);
  if (const auto version = document.at("format_version").get<uint64_t>(); version > known_version) {
    throw Error(
        fmt::format("{} is of format version {}, and this prof reads up to {}.\nUse a newer prof.",
                    Show(path), version, known_version));
  }
  return document;
}

void WriteStored(const std::filesystem::path& path, nlohmann::json document, uint64_t version) {
  document["format_version"] = version;
  File file = File::CreateTemporary(path.parent_path(), "Make it writable, or work on a copy.");
  file.Write(0, document.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  file.Publish(path);
}

}  // namespace libprof
