// Suggestions for mistyped words.
#pragma once

#include <algorithm>
#include <cctype>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace libprof {

// Letters added, removed or changed. Case is ignored.
inline size_t EditDistance(std::string_view from, std::string_view to) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed = diagonal + (lower(letter) == lower(to[i - 1]) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

// Nothing unless one is within two edits, or is a longer or shorter form of the word.
inline std::optional<std::string> Nearest(std::string_view word,
                                          std::span<const std::string> known) {
  std::optional<std::string> nearest;
  size_t least = std::string::npos;
  for (const std::string& other : known) {
    const size_t distance = EditDistance(word, other);
    const bool related = word.starts_with(other) || other.starts_with(word);
    if (distance < least && (related || (distance <= 2 && distance < word.size()))) {
      nearest = other;
      least = distance;
    }
  }
  return nearest;
}

}  // namespace libprof
