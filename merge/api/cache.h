#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace libprof {

// Results that are kept beside a run, in hidden files that may be deleted at any time. An entry is
// used only by the user and the build of prof that stored it, and only while the traces are as they
// were. Nothing here fails: what cannot be read or written is worked out again.
class Cache {
 public:
  // Holds nothing.
  Cache() = default;
  // It looks at the traces now, so it must be made before they are read.
  explicit Cache(const std::vector<std::filesystem::path>& folders);

  // `variant` is whatever else the entry depends on.
  std::optional<std::string> Load(std::string_view name, std::string_view variant = "") const;
  void Store(std::string_view name, std::string_view variant, std::string_view bytes) const;

  bool is_on() const { return !folder_.empty(); }

 private:
  std::filesystem::path PathOf(std::string_view name) const;
  std::string HeaderOf(std::string_view variant, std::string_view bytes) const;

  std::filesystem::path folder_;
  uint64_t key_ = 0;
};

}  // namespace libprof
