// What an MPI function can wait for, by its name.
#pragma once

#include <cstdint>
#include <string_view>

namespace libprof {

enum class Role : uint8_t {
  kOther,
  kSend,
  kSynchronousSend,  // Or its posting. It never completes before its receive is posted.
  kBufferedSend,     // Its request needs no other rank.
  kReceive,
  kSendReceive,
  kProbe,
  kWaitAll,
  kWaitAny,
  kTest,
  kPollingProbe,
  kOtherPoll,
  // Collectives, blocking or not, by whose arrival a rank needs.
  kAllToAll,
  kFromRoot,
  kToRoot,
  kWithSome,
  // Those that need all, and take no number.
  kFreeWindow,
  kFinalize,
  kAbort,
};

Role RoleOf(std::string_view function);

// Less the _c of its form for large counts.
std::string_view PlainName(std::string_view function);

inline bool IsPoll(Role role) { return role >= Role::kTest && role <= Role::kOtherPoll; }
inline bool IsNumberedCollective(Role role) {
  return role >= Role::kAllToAll && role <= Role::kWithSome;
}

}  // namespace libprof
