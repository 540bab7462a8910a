#include "proto/tags.h"

#include <vector>

namespace libprof {
namespace {

bool NeedsEscape(char letter) { return letter == ',' || letter == '\\'; }

}  // namespace

std::optional<Tags::value_type> ParseTag(std::string_view text) {
  const size_t sign = text.find('=');
  if (sign == 0 || sign == std::string_view::npos) return std::nullopt;
  return Tags::value_type(text.substr(0, sign), text.substr(sign + 1));
}

std::optional<Tags> ParseTags(std::string_view text) {
  if (text.size() > kMaxTagsBytes) return std::nullopt;
  std::vector<std::string> parts(1);
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ',') {
      parts.emplace_back();
      continue;
    }
    if (text[at] == '\\' && at + 1 < text.size() && NeedsEscape(text[at + 1])) ++at;
    parts.back() += text[at];
  }
  Tags tags;
  for (const std::string& part : parts) {
    if (part.empty()) continue;
    const std::optional<Tags::value_type> tag = ParseTag(part);
    if (!tag) return std::nullopt;
    tags[tag->first] = tag->second;
  }
  return tags;
}

std::string JoinTags(const Tags& tags) {
  std::string text;
  const auto add = [&](const std::string& part, char after) {
    for (const char letter : part) {
      if (NeedsEscape(letter)) text += '\\';
      text += letter;
    }
    text += after;
  };
  for (const auto& [key, value] : tags) {
    add(key, '=');
    add(value, ',');
  }
  return text.substr(0, text.size() - 1);
}

}  // namespace libprof
