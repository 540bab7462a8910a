#include "merge/symbols/name_file.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/stored_json.h"
#include "proto/format.h"

namespace libprof {
namespace {

using nlohmann::json;

constexpr uint64_t kNamesVersion = 1;
constexpr uint64_t kMaxBytes = uint64_t{256} << 20;

StoredNames Parse(const std::filesystem::path& path, const std::string& text) {
  const json document = ParseStored(path, text, kNamesVersion);
  StoredNames names;
  for (const json& entry : document.at("addresses")) {
    std::vector<Source> frames;
    for (const json& frame : entry.at("frames")) {
      frames.push_back({frame.at("function"), frame.at("file"), frame.at("line")});
    }
    if (!frames.empty()) names[{entry.at("module"), entry.at("offset")}] = std::move(frames);
  }
  return names;
}

}  // namespace

StoredNames LoadNames(const std::filesystem::path& run_folder, std::vector<std::string>& warnings) {
  const std::filesystem::path path = run_folder / kNamesFile;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return {};
  std::string text;
  try {
    const File file = File::OpenToRead(path);
    file.Read(0, std::min(file.Size(), kMaxBytes), text);
  } catch (const Error& error) {
    warnings.push_back(fmt::format("{}. Sites are named from the binaries alone.", error.what()));
    return {};
  }
  try {
    return Parse(path, text);
  } catch (const json::exception&) {
    warnings.push_back(Show(path) + " is damaged, so sites are named from the binaries again.");
    return {};
  }
}

void SaveNames(const std::filesystem::path& run_folder, const StoredNames& names) {
  json addresses = json::array();
  for (const auto& [key, sources] : names) {
    json frames = json::array();
    for (const Source& source : sources) {
      frames.push_back(
          {{"function", source.function}, {"file", source.file}, {"line", source.line}});
    }
    addresses.push_back(
        {{"module", key.first}, {"offset", key.second}, {"frames", std::move(frames)}});
  }
  try {
    WriteStored(run_folder / kNamesFile, {{"addresses", std::move(addresses)}}, kNamesVersion);
  } catch (const Error&) {
    return;
  }
}

}  // namespace libprof
