// Sizes, times and lists of ranks, as users write them in settings and options.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace libprof {

// 4096, 1.5M, 2GiB: every unit is a power of 1,024.
std::optional<uint64_t> ParseBytes(std::string_view text);

// 1.5, 90s, 20m, 2h, 3d.
std::optional<int64_t> ParseNs(std::string_view text);

// A whole number within those bounds.
std::optional<uint32_t> ParseNumber(std::string_view text, uint32_t least, uint32_t most);

class RankList {
 public:
  // All ranks.
  RankList() = default;
  // 0-3,8
  static std::optional<RankList> Parse(std::string_view text);

  bool IsAll() const { return ranges_.empty(); }
  bool Has(uint32_t rank) const;
  // How many of a job's ranks it has.
  uint32_t CountBelow(uint32_t size) const;

 private:
  std::vector<std::pair<uint32_t, uint32_t>> ranges_;  // Inclusive, ascending and apart.
};

}  // namespace libprof
