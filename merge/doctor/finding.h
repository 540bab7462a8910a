#pragma once

#include <string>

namespace libprof::doctor {

struct Finding {
  enum class State : uint8_t { kGood, kMissing, kFailed, kSkipped };

  std::string subject;
  State state = State::kGood;
  std::string text;  // Lines. Where something is amiss, the last says what to do.
};

}  // namespace libprof::doctor
