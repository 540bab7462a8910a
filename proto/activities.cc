#include "proto/activities.h"

namespace libprof {

std::string UuidText(std::string_view uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = uuid.empty() ? "" : "GPU-";
  for (size_t at = 0; at < uuid.size(); ++at) {
    if (at >= 4 && at <= 10 && at % 2 == 0) text += '-';
    const auto byte = static_cast<uint8_t>(uuid[at]);
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return text;
}

}  // namespace libprof
