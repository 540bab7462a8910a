#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "collector/shape_cache.h"
#include "proto/format.h"

namespace libprof {

// The call sites of one chunk, each tied to the module that holds it. Modules are looked up afresh
// for every chunk, since libraries come and go.
class SiteTable {
 public:
  // The longest module path that is kept whole.
  static constexpr size_t kMaxPathBytes = kMaxNameBytes;

  void Clear() noexcept;

  bool Contains(const Function& function, uintptr_t return_address) const noexcept {
    return sites_.contains({&function, return_address});
  }

  // The site's id. If it is new, appends its definition, and its module's, to `definitions`.
  uint32_t Intern(const Function& function, uintptr_t return_address, std::string& definitions);

 private:
  struct Module {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    uintptr_t load_bias = 0;
  };
  using Key = std::pair<const Function*, uintptr_t>;
  struct KeyHash {
    size_t operator()(const Key& key) const noexcept {
      return key.second * 0x9e3779b97f4a7c15 >> 32;
    }
  };

  uint32_t InternModule(uintptr_t address, std::string& definitions);

  tsl::robin_map<Key, uint32_t, KeyHash> sites_;
  std::vector<Module> modules_;
};

}  // namespace libprof
