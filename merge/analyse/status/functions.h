// What an MPI function can wait for, by its name.
#pragma once

#include <cstdint>
#include <string_view>

#include "merge/read/catalog.h"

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

// RoleOf, remembered for each site.
class SiteRoles {
 public:
  explicit SiteRoles(const Catalog& catalog) : catalog_(catalog) {}

  Role At(uint32_t site) {
    if (site >= roles_.size()) roles_.resize(site + 1);
    std::optional<Role>& role = roles_[site];
    if (!role) role = RoleOf(catalog_.FunctionAt(site));
    return *role;
  }

 private:
  const Catalog& catalog_;
  std::vector<std::optional<Role>> roles_;
};

// Those whose calls have Action::kStartup.
inline bool IsStartup(std::string_view function) {
  return function.starts_with("MPI_Init") || function == "MPI_Finalize" ||
         function == "MPI_Session_init" || function == "MPI_Session_finalize";
}

// Less the _c of its form for large counts.
std::string_view PlainName(std::string_view function);

inline bool IsPoll(Role role) { return role >= Role::kTest && role <= Role::kOtherPoll; }
inline bool IsNumberedCollective(Role role) {
  return role >= Role::kAllToAll && role <= Role::kWithSome;
}

}  // namespace libprof
